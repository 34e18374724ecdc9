//! `paths` and `baseUrl` from the nearest `tsconfig.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toolhost_files::Observation;

use crate::world;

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

/// Where `specifier` may be, best first.
pub fn candidates(importer: &Path, specifier: &str) -> Vec<PathBuf> {
    let mut next = importer.ancestors().skip(1).find_map(|folder| read(folder.join("tsconfig.json")));
    let (mut base_url, mut paths) = (None, None);
    for _ in 0..MOST_EXTENDS {
        let Some((folder, config)) = next else { break };
        base_url = base_url.or(config.compiler_options.base_url.map(|base| folder.join(base)));
        paths = paths.or(config.compiler_options.paths.map(|paths| (folder.clone(), paths)));
        let parent = config.extends.as_str().filter(|parent| parent.starts_with('.'));
        next =
            parent.and_then(|parent| read(folder.join(parent.trim_end_matches(".json")).with_added_extension("json")));
    }

    let mut found = Vec::new();
    if let Some((folder, paths)) = &paths {
        let matches = paths.iter().filter_map(|(pattern, targets)| match pattern.split_once('*') {
            Some((start, end)) => Some((specifier.strip_prefix(start)?.strip_suffix(end)?, targets)),
            None => (pattern == specifier).then_some(("", targets)),
        });
        if let Some((wildcard, targets)) = matches.min_by_key(|(wildcard, _)| wildcard.len()) {
            found.extend(
                targets.iter().map(|target| base_url.as_ref().unwrap_or(folder).join(target.replace('*', wildcard))),
            );
        }
    }
    found.extend(base_url.map(|base| base.join(specifier)));
    found
}

/// One that does not parse is the project's own concern, and maps nothing.
fn read(file: PathBuf) -> Option<(PathBuf, TsConfig)> {
    world::observe(Observation::content, &file);
    let text = std::fs::read_to_string(&file).ok()?;
    Some((file.parent()?.into(), toolhost_policy::parse_jsonc(&text).unwrap_or_default()))
}
