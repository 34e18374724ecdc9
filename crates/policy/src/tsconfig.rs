//! The few options of the nearest `tsconfig.json` that count, which the loader and the type check must agree on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::parse_jsonc;

/// The most files read for one `extends` chain, which also ends a cycle.
const MAX_FILES: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TsConfig {
    extends: serde_json::Value,
    compiler_options: CompilerOptions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CompilerOptions {
    base_url: Option<PathBuf>,
    paths: Option<BTreeMap<String, Vec<String>>>,
    experimental_decorators: Option<bool>,
    emit_decorator_metadata: Option<bool>,
    use_define_for_class_fields: Option<bool>,
    jsx: Option<String>,
    jsx_factory: Option<String>,
    jsx_fragment_factory: Option<String>,
    jsx_import_source: Option<String>,
}

/// The options of the nearest file and of those that it extends, strongest first, each with its folder. A file that
/// does not parse is the project's own concern, and sets nothing.
fn in_force(folder: &Path, read: impl Fn(&Path) -> Option<String>) -> Vec<(PathBuf, CompilerOptions)> {
    let load = |file: PathBuf| {
        let config: TsConfig = parse_jsonc(&read(&file)?).unwrap_or_default();
        Some((file.parent()?.to_owned(), config))
    };
    let nearest = folder.ancestors().find_map(|folder| load(folder.join("tsconfig.json")));
    let (mut chain, mut pending) = (Vec::new(), Vec::from_iter(nearest));
    while let Some((folder, config)) = pending.pop_if(|_| chain.len() < MAX_FILES) {
        let parents = config.extends.as_array().map_or(std::slice::from_ref(&config.extends), Vec::as_slice);
        let parents = parents.iter().filter_map(serde_json::Value::as_str);
        pending.extend(parents.filter_map(|parent| places_of(parent, &folder).into_iter().find_map(load)));
        chain.push((folder, config.compiler_options));
    }
    chain
}

/// Where the file may be that `extends` names: by a path, or in a package.
fn places_of(parent: &str, folder: &Path) -> Vec<PathBuf> {
    let file = |path: &Path| path.join(parent.trim_end_matches(".json")).with_added_extension("json");
    if parent.starts_with(['.', '/']) {
        return vec![file(folder)];
    }
    let packages = folder.ancestors().map(|above| above.join("node_modules"));
    packages.flat_map(|packages| [file(&packages), packages.join(parent).join("tsconfig.json")]).collect()
}

/// Which kind of decorators a project writes.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum Decorators {
    #[default]
    Standard,
    Experimental {
        with_metadata: bool,
    },
}

/// What JSX compiles to.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Jsx {
    /// Calls to `factory`, with `fragment` for `<>`.
    Classic { factory: String, fragment: String },
    /// Imports from this package.
    Automatic { import_source: String },
}

/// The options that change what compiled code does. As in Bun, `target` is not among them.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Transforms {
    pub decorators: Decorators,
    /// `useDefineForClassFields` is off.
    pub assigns_fields: bool,
    /// `None` where the project does not say.
    pub jsx: Option<Jsx>,
}

impl Transforms {
    /// Reads the options that apply in `folder`.
    pub fn find(folder: &Path, read: impl Fn(&Path) -> Option<String>) -> Self {
        let chain = in_force(folder, read);
        let flag = |get: fn(&CompilerOptions) -> Option<bool>| chain.iter().find_map(|(_, options)| get(options));
        let text =
            |get: fn(&CompilerOptions) -> &Option<String>| chain.iter().find_map(|(_, options)| get(options).clone());
        let decorators = match flag(|options| options.experimental_decorators) {
            Some(true) => Decorators::Experimental {
                with_metadata: flag(|options| options.emit_decorator_metadata) == Some(true),
            },
            _ => Decorators::Standard,
        };
        let jsx = match text(|options| &options.jsx).map(|mode| mode.to_ascii_lowercase()).as_deref() {
            Some("react") => Some(Jsx::Classic {
                factory: text(|options| &options.jsx_factory).unwrap_or("React.createElement".into()),
                fragment: text(|options| &options.jsx_fragment_factory).unwrap_or("React.Fragment".into()),
            }),
            _ => text(|options| &options.jsx_import_source).map(|import_source| Jsx::Automatic { import_source }),
        };
        Self { decorators, assigns_fields: flag(|options| options.use_define_for_class_fields) == Some(false), jsx }
    }
}

/// A project's own names for its modules.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ImportPaths {
    pub base_url: Option<PathBuf>,
    /// Absolute targets by pattern. Both may hold one `*`.
    pub paths: BTreeMap<String, Vec<PathBuf>>,
}

impl ImportPaths {
    /// Reads the options that apply in `folder`.
    pub fn find(folder: &Path, read: impl Fn(&Path) -> Option<String>) -> Self {
        let (mut base_url, mut paths) = (None, None);
        for (folder, options) in in_force(folder, read) {
            base_url = base_url.or(options.base_url.map(|base| folder.join(base)));
            paths = paths.or(options.paths.map(|paths| (folder, paths)));
        }
        let (folder, paths) = paths.unwrap_or_default();
        let base = base_url.as_ref().unwrap_or(&folder);
        let absolute = |targets: Vec<String>| targets.iter().map(|target| base.join(target)).collect();
        let paths = paths.into_iter().map(|(pattern, targets)| (pattern, absolute(targets))).collect();
        Self { base_url, paths }
    }

    /// Where `specifier` may be, best first.
    pub fn candidates(&self, specifier: &str) -> Vec<PathBuf> {
        let matches = self.paths.iter().filter_map(|(pattern, targets)| match pattern.split_once('*') {
            Some((start, end)) => Some((specifier.strip_prefix(start)?.strip_suffix(end)?, targets)),
            None => (pattern == specifier).then_some(("", targets)),
        });
        let best = matches.min_by_key(|(wildcard, _)| wildcard.len());
        let mapped = best.into_iter().flat_map(|(wildcard, targets)| {
            targets.iter().map(move |target| target.to_string_lossy().replace('*', wildcard).into())
        });
        mapped.chain(self.base_url.as_ref().map(|base| base.join(specifier))).collect()
    }
}
