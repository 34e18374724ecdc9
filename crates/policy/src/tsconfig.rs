//! `paths` and `baseUrl` from the nearest `tsconfig.json`, which the loader and the type check must agree on.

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
}

/// A project's own names for its modules.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ImportPaths {
    pub base_url: Option<PathBuf>,
    /// Absolute targets by pattern. Both may hold one `*`.
    pub paths: BTreeMap<String, Vec<PathBuf>>,
}

impl ImportPaths {
    /// Those in force in `folder`. A file that does not parse is the project's own concern, and maps nothing.
    pub fn find(folder: &Path, read: impl Fn(&Path) -> Option<String>) -> Self {
        let load = |file: PathBuf| {
            let config: TsConfig = parse_jsonc(&read(&file)?).unwrap_or_default();
            Some((file.parent()?.to_owned(), config))
        };
        let mut next = folder.ancestors().find_map(|folder| load(folder.join("tsconfig.json")));
        let (mut base_url, mut paths) = (None, None);
        for _ in 0..MOST_EXTENDS {
            let Some((folder, config)) = next else { break };
            base_url = base_url.or(config.compiler_options.base_url.map(|base| folder.join(base)));
            paths = paths.or(config.compiler_options.paths.map(|paths| (folder.clone(), paths)));
            let parent = config.extends.as_str().filter(|parent| parent.starts_with('.'));
            next = parent
                .and_then(|parent| load(folder.join(parent.trim_end_matches(".json")).with_added_extension("json")));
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
