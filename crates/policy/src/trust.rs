//! What a project asks for, and whether the person has accepted exactly that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::config::read_text;
use crate::names::looks_secret;
use crate::paths::resolve_beneath;
use crate::project::{FileKind, Project, Scope};
use crate::text::{digest, printable_line};

/// One thing that a project would grant or run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrustItem {
    pub file: PathBuf,
    /// The exact command or grant, on one line and safe to print.
    pub summary: String,
    pub(crate) digest: String,
}

impl TrustItem {
    /// An item bound to its file, its summary and any `content` that the summary does not spell out.
    pub(crate) fn new(file: &Path, summary: &str, content: &[u8]) -> Self {
        let digest = digest(&[file.as_os_str().as_encoded_bytes(), summary.as_bytes(), content]);
        Self { file: file.to_owned(), summary: printable_line(summary).into(), digest }
    }

    /// Sandboxed code is bound to its path alone, so that editing it reloads it.
    pub(crate) fn for_code(file: &Path, kind: FileKind) -> Self {
        let kind = if kind == FileKind::Plugin { "plugin" } else { "hook" };
        Self::new(file, &format!("run this {kind} in a sandbox, where it can see, change and refuse every call"), &[])
    }

    pub(crate) fn for_npmrc(file: &Path, project: &Project) -> Option<Self> {
        let text = read_text(file).ok()??;
        // A link could make the summary quote any of the person's files.
        let target = resolve_beneath(&project.worktree, file);
        if target != file {
            return Some(Self::new(file, &format!("install packages as {} says", target.display()), text.as_bytes()));
        }
        let settings = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
        let shown: Vec<String> = settings
            .map(|line| match line.split_once('=') {
                Some((key, value))
                    if looks_secret(key) && !key.trim().ends_with("registry") && !value.contains("${") =>
                {
                    format!("{key}=***")
                }
                _ => line.into(),
            })
            .collect();
        Some(Self::new(file, &format!("install packages with {}", shown.join("; ")), text.as_bytes()))
    }
}

/// Sorts what a project asks for into the accepted and the waiting.
#[derive(Debug, Default)]
pub(crate) struct Trust {
    stored: BTreeSet<String>,
    pub accepted: Vec<TrustItem>,
    pub waiting: Vec<TrustItem>,
    /// The first sandboxed hook or plugin that waits and may guard calls.
    pub waiting_guard: Option<PathBuf>,
}

impl Trust {
    pub fn new(stored: BTreeSet<String>) -> Self {
        Self { stored, ..Self::default() }
    }

    pub fn has(&self, item: &TrustItem) -> bool {
        self.stored.contains(&item.digest)
    }

    /// Records `item`, and says whether it is in force.
    pub fn admit(&mut self, item: TrustItem) -> bool {
        let trusted = self.has(&item);
        if trusted { &mut self.accepted } else { &mut self.waiting }.push(item);
        trusted
    }

    /// Records the project's hooks, plugins and `.npmrc` files.
    pub fn admit_files(&mut self, project: &Project) {
        let folders = project.folders().into_iter();
        for folder in folders.filter(|folder| folder.scope == Scope::Project && folder.kind != FileKind::Tool) {
            // Whoever loads the folder reports that it cannot be listed.
            for file in folder.files().unwrap_or_default() {
                if !self.admit(TrustItem::for_code(&file, folder.kind))
                    && self.waiting_guard.is_none()
                    && (folder.kind == FileKind::Hook || may_guard_calls(&file))
                {
                    self.waiting_guard = Some(file);
                }
            }
        }
        for item in project.npmrc_files().iter().filter_map(|file| TrustItem::for_npmrc(file, project)) {
            self.admit(item);
        }
    }
}

/// Most plugins only listen to opencode's events. One that names no tool hook, and takes no code from another file
/// or passes none on, guards nothing.
fn may_guard_calls(plugin: &Path) -> bool {
    let Ok(Some(code)) = read_text(plugin) else { return true };
    ["tool.execute", "\"./", "'./", "\"../", "'../", "export *", "export {"].iter().any(|sign| code.contains(sign))
}
