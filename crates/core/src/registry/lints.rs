//! Finds files and rules that are probably mistakes, because they have no effect. This runs only when a person asks.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use toolhost_policy::{CallAction, FileKind, Folder, Source, nearest, resolve_path};

use super::State;
use crate::catalog::LoadProblem;

const CODE: [&str; 8] = ["ts", "mts", "cts", "tsx", "js", "mjs", "cjs", "jsx"];
const NO_TOOL: &str = "it exports no tool; put `export default` before the definition";
const MISPLACED: &str = "it is not loaded; a tool is a .ts, .mts, .js or .mjs file directly in .toolhost/tools";

impl State {
    /// The likely mistakes. None is an error, since each could be intended.
    pub fn lints(&self) -> Vec<LoadProblem> {
        let project = self.policy.project();
        let modules = self.units.iter().flat_map(|unit| unit.files()).flat_map(|file| &file.manifest.modules);
        let used: HashSet<_> = modules.map(|module| resolve_path(&module.path)).collect();
        let is_unused = |path: &Path| !used.contains(&resolve_path(path));

        let loaded = self.files.iter().filter(|file| file.problem.is_none() && !file.is_loading);
        let idle = loaded.filter(|file| is_unused(&file.path)).filter_map(|file| match file.kind {
            _ if self.policy.call_rule(&file.source, stem(&file.path)).action == CallAction::Deny => None,
            FileKind::Tool if seems_to_define_a_tool(&file.path) => Some((file.path.clone(), NO_TOOL)),
            _ => None,
        });
        let folders = self.policy.folders();
        let misplaced = near_misses(project.root.join(".toolhost"))
            .filter(|path| !is_loaded_from(folders, path) && is_unused(path) && seems_to_define_a_tool(path));
        let files = idle.chain(misplaced.map(|path| (path, MISPLACED)));
        let files =
            files.map(|(path, message)| LoadProblem { source: project.display_path(&path), message: message.into() });
        files.chain(self.rules_for_no_tool()).collect()
    }

    /// A misspelt `deny` or `ask` leaves its tool unguarded.
    fn rules_for_no_tool(&self) -> Vec<LoadProblem> {
        // A rule may be for a tool in a file or server that has not loaded.
        if !self.catalog.errors.is_empty() || !self.policy.waiting_for_trust().is_empty() {
            return Vec::new();
        }
        let tools = self.tools.iter().map(|(name, tool)| match &tool.source {
            Source::Server(server) => (name.as_str(), Some(server.as_str())),
            _ => (name.as_str(), None),
        });
        let project = self.policy.project();
        let hooks = self
            .files
            .iter()
            .filter(|file| file.kind != FileKind::Tool)
            .map(|file| (project.name_of(&file.path), None));
        let names: Vec<_> = tools.chain(hooks).collect();
        let describe = |(file, written): (&str, &str)| {
            let near = nearest(written, names.iter().map(|(name, _)| *name));
            let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
            LoadProblem { source: file.into(), message: format!("the rule for `{written}` matches no tool{hint}") }
        };
        self.policy.rules_matching_none(&names).into_iter().map(describe).collect()
    }
}

fn stem(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

fn is_loaded_from(folders: &[Folder], path: &Path) -> bool {
    folders.iter().any(|folder| path.parent() == Some(&folder.path))
        && path.file_name().is_some_and(|name| Folder::loads(&name.to_string_lossy()))
}

/// The code where people put a tool by mistake: beside the tool folder, in `tool`, and in or just beneath `tools`.
fn near_misses(marker: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = |folder: PathBuf| {
        let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths
    };
    let folders = [marker.clone(), marker.join("tool"), marker.join("tools")];
    folders.into_iter().chain(entries(marker.join("tools"))).flat_map(entries).filter(|path| {
        path.extension().is_some_and(|extension| CODE.iter().any(|known| extension.eq_ignore_ascii_case(known)))
            && Folder::loads(&format!("{}.ts", stem(path)))
    })
}

fn seems_to_define_a_tool(path: &Path) -> bool {
    const MAX_BYTES: u64 = 1 << 20;
    path.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_BYTES)
        && std::fs::read_to_string(path).is_ok_and(|code| code.contains("defineTool({") || code.contains(" tool({"))
}
