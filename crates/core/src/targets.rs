//! Resolves the name given to `toolhost allow`, `deny` or `revoke` to a tool, a file or a server.

use toolhost_policy::{FileKind, Source, Target, shell_quote};

use crate::registry::State;

/// Put before a name, this picks the tool of that name and never a file or a server.
const TOOL_PREFIX: &str = "tool:";
const SERVER_PREFIX: &str = "server:";

/// A name that matches nothing, or more than one thing.
#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error("{0}")]
    Unknown(String),
    #[error("`{name}` could mean more than one thing; name the one you mean:{}", .meanings.concat())]
    Ambiguous { name: String, meanings: Vec<String> },
}

/// A tool, file or server that a name matches.
pub struct Candidate {
    pub target: Target,
    kind: &'static str,
    /// A name that matches only this candidate.
    full_name: String,
}

impl TargetError {
    pub(crate) fn ambiguous(name: &str, found: &[Candidate]) -> Self {
        let meanings = found.iter().map(|one| format!("\n  {} (the {})", shell_quote(&one.full_name), one.kind));
        Self::Ambiguous { name: name.into(), meanings: meanings.collect() }
    }
}

/// `name` without its `tool:` prefix.
pub fn bare(name: &str) -> &str {
    name.strip_prefix(TOOL_PREFIX).unwrap_or(name)
}

/// Everything that `name` matches, the likeliest first. Never empty.
pub fn named(name: &str, state: &State) -> Result<Vec<Candidate>, TargetError> {
    if name == "*" {
        return Ok(vec![Candidate { target: Target::Folder, kind: "project's tools", full_name: name.into() }]);
    }
    let (project, mut found) = (state.policy.project(), Vec::new());
    let whole = |source| Target::Tool { source, name: Target::WHOLE_SOURCE.into() };
    if let Some(tool) = state.tools.get(bare(name)) {
        let target = Target::Tool { source: tool.source.clone(), name: bare(name).into() };
        found.push(Candidate { target, kind: "tool", full_name: format!("{TOOL_PREFIX}{}", bare(name)) });
    }
    // Search the folders and not the loaded files, since a hook that waits for trust or was denied is not loaded.
    for folder in state.policy.folders() {
        let is_named = |path: &std::path::PathBuf| {
            project.name_of(path) == name || path.ends_with(name) || project.display_path(path) == name
        };
        let kind = match folder.kind {
            // A tool or tool file that already matched overrides files of the same name in lower-precedence folders.
            FileKind::Tool if found.iter().any(|known| known.kind.starts_with("tool")) => continue,
            FileKind::Tool => "tool file",
            other => other.name(),
        };
        found.extend(folder.files().unwrap_or_default().into_iter().find(is_named).map(|path| Candidate {
            full_name: project.display_path(&path),
            target: whole(Source::File { path, scope: folder.scope }),
            kind,
        }));
    }
    let server = name.strip_prefix(SERVER_PREFIX).unwrap_or(name);
    if state.policy.config().servers.contains_key(server) {
        let target = whole(Source::Server(server.into()));
        found.push(Candidate { target, kind: "server", full_name: format!("{SERVER_PREFIX}{server}") });
    }
    if found.is_empty() { Err(TargetError::Unknown(state.unknown_tool(bare(name)))) } else { Ok(found) }
}
