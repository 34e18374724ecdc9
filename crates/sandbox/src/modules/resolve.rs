//! Resolves an import specifier to a URL, as leniently as Bun. Every path that is tried is recorded, because a file
//! created there later would change the result.

use std::path::{Path, PathBuf};

use deno_core::url::Url;
use deno_error::JsErrorBox;
use toolhost_files::{Follow, Observation};

use super::{State, builtin, formats, is_in_package, resolution_paths, tsconfig};
use crate::process_state;

const EXTENSIONS: [&str; 9] = ["ts", "tsx", "mts", "js", "mjs", "jsx", "cts", "cjs", "json"];

pub fn resolve(state: &State, specifier: &str, referrer: &str) -> Result<Url, JsErrorBox> {
    if let Some(url) = builtin::ours(specifier) {
        return Ok(url);
    }
    let is_path = specifier.starts_with(['.', '/']);
    let importer = Url::parse(referrer).ok().and_then(|url| url.to_file_path().ok().filter(|_| url.scheme() == "file"));
    if let Some(url) = builtin::node(specifier, importer.is_some()) {
        return Ok(url);
    }
    if let Ok(url) = Url::parse(specifier) {
        return match (url.scheme(), url.to_file_path()) {
            ("file", Ok(path)) => {
                Ok(find_file(state, &path).map(|found| with_query(found, url.query())).unwrap_or(url))
            }
            ("node" | "ext" | "data" | "format" | "unresolved", _) => Ok(url),
            _ => Err(JsErrorBox::generic(format!(
                "cannot import `{specifier}`: only files and packages can be imported. List a package in the \
                 package.json beside the tool folder, and import it by its bare name"
            ))),
        };
    }
    let Some(importer) = importer else {
        // Between built-in modules.
        let url = if is_path {
            Url::parse(referrer).and_then(|base| base.join(specifier)).ok()
        } else {
            builtin::zod(specifier, None)
        };
        return url.ok_or_else(|| JsErrorBox::generic(format!("cannot find `{specifier}`")));
    };

    // A symlinked tool file looks beside the real file first, then beside the link.
    let listed = state.listed_at.borrow().get(&importer).cloned();
    let importers = || [Some(&importer), listed.as_ref()].into_iter().flatten();
    if is_path {
        let find = |path: &str| importers().find_map(|file| find_file(state, &file.parent()?.join(path)));
        let found = find(specifier)
            .or_else(|| specifier.split_once('?').and_then(|(path, query)| Some(with_query(find(path)?, Some(query)))));
        return found.ok_or_else(|| JsErrorBox::generic(format!("cannot find `{specifier}`: there is no such file")));
    }
    if let Some(url) = find_mapped(state, &importer, specifier) {
        return Ok(url);
    }
    let name = package_name(specifier);
    // So that a helper elsewhere in the project, or a `file:` package, can use what was installed for the tools.
    let tool_folders = state.tool_folders.borrow();
    let among_tools = tool_folders.iter().filter(|_| !is_in_package(&importer)).map(|folder| folder.join("index.js"));
    let installed = importers().cloned().chain(among_tools).find_map(|file| {
        let folder = find_package(&file, name)?;
        Some((file, folder))
    });
    if let Some(url) = builtin::zod(specifier, installed.as_ref().map(|(_, folder)| folder.as_path())) {
        return Ok(url);
    }
    if let Some(url) = formats::module(specifier, installed.is_some()) {
        return Ok(url);
    }
    let resolved = find_by_manifest(state, installed.as_ref().map_or(&importer, |(file, _)| file), specifier);
    // Node wants a file inside a package spelled out in full, unless `exports` maps it.
    if let (Err(error), Some((_, folder))) = (&resolved, &installed)
        && ["[ERR_MODULE_NOT_FOUND]", "[ERR_UNSUPPORTED_DIR_IMPORT]"]
            .iter()
            .any(|code| error.to_string().contains(code))
        && let Some(url) = find_file(state, &folder.join(specifier[name.len()..].trim_start_matches('/')))
    {
        return Ok(url);
    }
    resolved.map_err(|error| match installed {
        None if !specifier.starts_with('#') => {
            process_state::note(|manifest| manifest.missing_packages.push(name.into()));
            JsErrorBox::generic(format!(
                "cannot find the package `{name}`; add it to `dependencies` in the package.json beside the tool \
                 folder, or run `npm install` if the project lists it"
            ))
        }
        _ => error,
    })
}

/// Where an import or a `require` that has not run yet would lead, unless that is a package or built in.
pub fn look_ahead(state: &State, specifier: &str, referrer: &Url) -> Option<Url> {
    let importer = referrer.to_file_path().ok()?;
    if specifier.starts_with('.') {
        let written = deno_path_util::normalize_path(importer.parent()?.join(specifier).into());
        if !written.is_file() {
            // `require` tries `.js` before the TypeScript extensions.
            resolution_paths::note(&written.with_added_extension("js"));
        }
        return resolve(state, specifier, referrer.as_str()).ok();
    }
    if specifier.starts_with('/') || specifier.contains(':') || builtin::cannot_be_replaced(specifier) {
        return None;
    }
    package_scope(&importer).for_each(|manifest| resolution_paths::note(&manifest));
    find_mapped(state, &importer, specifier)
        .or_else(|| find_by_manifest(state, &importer, Some(specifier).filter(|name| name.starts_with('#'))?).ok())
}

/// Resolves through the import paths of a `tsconfig.json`. zod is skipped, or nearly every tool would depend on that
/// file.
fn find_mapped(state: &State, importer: &Path, specifier: &str) -> Option<Url> {
    if is_in_package(importer) || package_name(specifier) == "zod" {
        return None;
    }
    tsconfig::candidates(importer, specifier).iter().find_map(|path| find_file(state, path))
}

/// Resolves by Node's rules, through `package.json`.
fn find_by_manifest(state: &State, importer: &Path, specifier: &str) -> Result<Url, JsErrorBox> {
    package_scope(importer).for_each(|manifest| resolution_paths::note(&manifest));
    if specifier.starts_with('#') {
        package_scope(importer).for_each(|manifest| process_state::observe(Observation::content, &manifest));
    }
    // In a TypeScript project, `imports` names the `.js` files that a build would make, or omits the extension.
    let source_file = || find_file(state, &state.packages.missed_file(specifier, importer)?);
    state
        .packages
        .resolve(specifier, importer)
        .or_else(|error| specifier.starts_with('#').then(source_file).flatten().ok_or(error))
}

/// The nearest `package.json` of a local file, and each path where a nearer one could appear. Empty unless a file is
/// being described. That `package.json` maps `#names`, and its own `name` takes precedence over an installed package.
fn package_scope(importer: &Path) -> impl Iterator<Item = PathBuf> {
    let mut is_wanted = process_state::is_describing() && !is_in_package(importer);
    importer.ancestors().skip(1).map_while(move |folder| {
        let manifest = is_wanted.then(|| folder.join("package.json"))?;
        is_wanted = !manifest.is_file();
        Some(manifest)
    })
}

/// A query makes a fresh instance of a module, which is how tools reload one.
fn with_query(mut url: Url, query: Option<&str>) -> Url {
    url.set_query(query);
    url
}

fn package_name(specifier: &str) -> &str {
    let segments = if specifier.starts_with('@') { 2 } else { 1 };
    specifier.match_indices('/').nth(segments - 1).map_or(specifier, |(end, _)| &specifier[..end])
}

fn find_package(importer: &Path, name: &str) -> Option<PathBuf> {
    importer.ancestors().skip(1).map(|folder| folder.join("node_modules").join(name)).find(|folder| {
        // Only local importers are tracked: a package's dependencies cannot change unless its own files do.
        if !is_in_package(importer) {
            let manifest = folder.join("package.json");
            process_state::observe(Observation::stamp, &manifest);
            // A workspace's package is a link to a folder of the project.
            resolution_paths::note(&manifest);
        }
        folder.is_dir()
    })
}

fn find_file(state: &State, path: &Path) -> Option<Url> {
    let is_folder = [&b"/"[..], b"/.", b"/.."].iter().any(|end| path.as_os_str().as_encoded_bytes().ends_with(end));
    let path = deno_path_util::normalize_path(path.into());
    let typescript_twins: &[&str] = match path.extension().and_then(|extension| extension.to_str()) {
        Some("js" | "jsx") => &["ts", "tsx"],
        Some("mjs") => &["mts"],
        Some("cjs") => &["cts"],
        _ => &[],
    };
    let candidates = || {
        std::iter::once(path.to_path_buf())
            .chain(typescript_twins.iter().map(|extension| path.with_extension(extension)))
            .chain(EXTENSIONS.iter().map(|extension| path.with_added_extension(extension)))
            .filter(|_| !is_folder)
            .chain(EXTENSIONS.iter().map(|extension| path.join("index").with_extension(extension)))
    };
    // A pinned module wins even if it has since been deleted.
    let pinned = state.pinned.borrow();
    let found = candidates().find(|candidate| pinned.contains_key(candidate)).or_else(|| {
        let candidate = candidates().find(|candidate| {
            let is_file = candidate.is_file();
            if !is_file && !is_in_package(candidate) {
                process_state::observe(Observation::kind, candidate);
                resolution_paths::note(candidate);
            }
            is_file
        })?;
        let real = toolhost_files::resolve(&candidate, Follow::Yes).ok()?;
        if real != candidate {
            process_state::observe(Observation::target, &candidate);
            resolution_paths::note(&candidate);
        }
        Some(real)
    })?;
    Url::from_file_path(found).ok()
}
