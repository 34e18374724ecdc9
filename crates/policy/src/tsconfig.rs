//! The few options of the nearest `tsconfig.json` that count, which the loader and the type check must agree on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::parse_jsonc;

/// Ends a cycle of `extends`.
const MOST_EXTENDS: usize = 8;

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
}

/// The options of the nearest file and of those that it extends, each with its folder. A file that does not parse is
/// the project's own concern, and sets nothing.
fn in_force(folder: &Path, read: impl Fn(&Path) -> Option<String>) -> Vec<(PathBuf, CompilerOptions)> {
    let load = |file: PathBuf| {
        let config: TsConfig = parse_jsonc(&read(&file)?).unwrap_or_default();
        Some((file.parent()?.to_owned(), config))
    };
    let nearest = folder.ancestors().find_map(|folder| load(folder.join("tsconfig.json")));
    let chain = std::iter::successors(nearest, |(folder, config)| {
        let parent = config.extends.as_str().filter(|parent| parent.starts_with('.'))?;
        load(folder.join(parent.trim_end_matches(".json")).with_added_extension("json"))
    });
    chain.take(MOST_EXTENDS).map(|(folder, config)| (folder, config.compiler_options)).collect()
}

/// Which kind of decorators a project writes.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Decorators {
    Standard,
    Experimental { with_metadata: bool },
}

impl Decorators {
    /// The kind in force in `folder`.
    pub fn find(folder: &Path, read: impl Fn(&Path) -> Option<String>) -> Self {
        let chain = in_force(folder, read);
        let is_on = |flag: fn(&CompilerOptions) -> Option<bool>| {
            chain.iter().find_map(|(_, options)| flag(options)) == Some(true)
        };
        match is_on(|options| options.experimental_decorators) {
            true => Self::Experimental { with_metadata: is_on(|options| options.emit_decorator_metadata) },
            false => Self::Standard,
        }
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
    /// Those in force in `folder`.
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
