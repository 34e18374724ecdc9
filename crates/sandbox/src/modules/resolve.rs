//! From an import's text to a URL, as leniently as Bun. Every place looked at is noted, since a file that appears there
//! later changes the answer.

use std::path::{Path, PathBuf};

use deno_core::url::Url;
use deno_error::JsErrorBox;
use toolhost_files::{Follow, Observation};
use toolhost_protocol::Flavor;

use super::{State, builtin, is_in_package, tsconfig};
use crate::world;

const EXTENSIONS: [&str; 9] = ["ts", "tsx", "mts", "js", "mjs", "jsx", "cts", "cjs", "json"];

pub fn resolve(state: &State, specifier: &str, referrer: &str) -> Result<Url, JsErrorBox> {
    if let Some(url) = builtin::ours(specifier) {
        return Ok(url);
    }
    let is_path = specifier.starts_with(['.', '/']);
    let importer = Url::parse(referrer).ok().and_then(|url| url.to_file_path().ok().filter(|_| url.scheme() == "file"));
    if deno_runtime::deno_node::is_builtin_node_module(specifier.trim_start_matches("node:")) {
        world::note(|manifest| manifest.flavor = Flavor::Full);
        return Url::parse(&format!("node:{}", specifier.trim_start_matches("node:"))).map_err(JsErrorBox::from_err);
    }
    if let Ok(url) = Url::parse(specifier) {
        return match (url.scheme(), url.to_file_path()) {
            ("file", Ok(path)) => Ok(find_file(state, &path).unwrap_or(url)),
            ("node" | "ext" | "unresolved", _) => Ok(url),
            _ => Err(JsErrorBox::generic(format!(
                "cannot import `{specifier}`: only files and packages can be imported"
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
        let found = importers().find_map(|file| find_file(state, &file.parent()?.join(specifier)));
        return found.ok_or_else(|| JsErrorBox::generic(format!("cannot find `{specifier}`: there is no such file")));
    }
    if !is_in_package(&importer)
        && let Some(url) = tsconfig::candidates(&importer, specifier).iter().find_map(|path| find_file(state, path))
    {
        return Ok(url);
    }
    let name = package_name(specifier);
    let installed = importers().find_map(|file| Some((file, find_package(file, name)?)));
    if let Some(url) = builtin::zod(specifier, installed.as_ref().map(|(_, folder)| folder.as_path())) {
        return Ok(url);
    }
    let resolved = state.packages.resolve(specifier, installed.as_ref().map_or(&importer, |(file, _)| file));
    resolved.map_err(|error| match installed {
        None if !specifier.starts_with('#') => {
            world::note(|manifest| manifest.missing_packages.push(name.into()));
            JsErrorBox::generic(format!(
                "cannot find the package `{name}`; add it to `dependencies` in the package.json beside the tool folder"
            ))
        }
        _ => error,
    })
}

fn package_name(specifier: &str) -> &str {
    let segments = if specifier.starts_with('@') { 2 } else { 1 };
    specifier.match_indices('/').nth(segments - 1).map_or(specifier, |(end, _)| &specifier[..end])
}

fn find_package(importer: &Path, name: &str) -> Option<PathBuf> {
    importer.ancestors().skip(1).map(|folder| folder.join("node_modules").join(name)).find(|folder| {
        // Other packages cannot change without their own files doing so.
        if !is_in_package(importer) {
            world::observe(Observation::stamp, &folder.join("package.json"));
        }
        folder.is_dir()
    })
}

fn find_file(state: &State, path: &Path) -> Option<Url> {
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
            .chain(EXTENSIONS.iter().map(|extension| path.join("index").with_extension(extension)))
    };
    // A pinned module wins even if it has since been deleted.
    let pinned = state.pinned.borrow();
    let found = candidates().find(|candidate| pinned.contains_key(candidate)).or_else(|| {
        let candidate = candidates().find(|candidate| {
            let is_file = candidate.is_file();
            if !is_file && !is_in_package(candidate) {
                world::observe(Observation::kind, candidate);
            }
            is_file
        })?;
        let real = toolhost_files::resolve(&candidate, Follow::Yes).ok()?;
        if real != candidate {
            world::observe(Observation::target, &candidate);
        }
        Some(real)
    })?;
    Url::from_file_path(found).ok()
}
