//! What a project asks for, and whether the person has accepted exactly that.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::config::read_text;
use crate::names::looks_secret;
use crate::paths::{resolve_beneath, resolve_path};
use crate::project::{FileKind, Project};
use crate::store::Answers;
use crate::text::{digest, printable_line};
use crate::worktrees::{Worktrees, moved};

/// One thing that a project would grant or run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrustItem {
    pub file: PathBuf,
    /// The exact command or grant, on one line and safe to print.
    pub summary: String,
    /// Identifies the item in the trust store. After `Trust::admit`, it is the same in every worktree of a repository.
    pub(crate) digest: String,
    digest_input: DigestInput,
}

/// What an item's digest was made from, besides its file.
#[derive(Clone, PartialEq, Eq)]
struct DigestInput {
    summary: String,
    content: Vec<u8>,
}

/// Omits the fields, because the content may hold a token.
impl fmt::Debug for DigestInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DigestInput").finish_non_exhaustive()
    }
}

impl TrustItem {
    /// An item bound to its file, its summary and any `content` that the summary does not spell out.
    pub(crate) fn new(file: &Path, summary: &str, content: &[u8]) -> Self {
        let digest = digest(&[file.as_os_str().as_encoded_bytes(), summary.as_bytes(), content]);
        let digest_input = DigestInput { summary: summary.into(), content: content.into() };
        Self { file: file.to_owned(), summary: printable_line(summary).into(), digest, digest_input }
    }

    /// The digest that this item would have in the main worktree. `None` in the main worktree itself, or if the item
    /// has no equivalent there.
    fn digest_in_main(&self, worktrees: &Worktrees) -> Option<String> {
        let DigestInput { summary, content } = &self.digest_input;
        if worktrees.current == worktrees.main() || !self.file.starts_with(&worktrees.current) {
            return None;
        }
        // Content is either where a path leads, or a file's text, which is the same in every worktree.
        let content = match str::from_utf8(content) {
            Ok(path) if path.starts_with('/') => worktrees.as_in_main(path)?.into_bytes(),
            _ => content.clone(),
        };
        let file = moved(&self.file, &worktrees.current, worktrees.main());
        Some(Self::new(&file, &worktrees.as_in_main(summary)?, &content).digest)
    }

    /// The item for a sandboxed hook or plugin. It covers the path and not the content, so that an edit reloads the
    /// file without new trust.
    pub(crate) fn for_code(file: &Path, kind: FileKind) -> Self {
        let kind = kind.name();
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
#[derive(Debug)]
pub(crate) struct Trust {
    stored: BTreeSet<String>,
    worktrees: Worktrees,
    pub accepted: Vec<TrustItem>,
    pub waiting: Vec<TrustItem>,
    /// The first sandboxed hook or plugin that waits and may guard calls.
    pub waiting_guard: Option<PathBuf>,
    /// The hook and plugin files that wait for trust. They are watched, since an edit may make one guard calls.
    pub waiting_code: Vec<PathBuf>,
}

impl Trust {
    pub fn new(stored: BTreeSet<String>, worktrees: Worktrees) -> Self {
        let (accepted, waiting, waiting_guard, waiting_code) = Default::default();
        Self { stored, worktrees, accepted, waiting, waiting_guard, waiting_code }
    }

    pub fn has(&self, item: &TrustItem) -> bool {
        self.stored.contains(&item.digest)
            || item.digest_in_main(&self.worktrees).is_some_and(|digest| self.stored.contains(&digest))
    }

    /// Records `item`, and says whether it is in force.
    pub fn admit(&mut self, mut item: TrustItem) -> bool {
        let trusted = self.has(&item);
        item.digest = item.digest_in_main(&self.worktrees).unwrap_or(item.digest);
        if trusted { &mut self.accepted } else { &mut self.waiting }.push(item);
        trusted
    }

    /// Records the project's hooks and plugins.
    pub fn admit_files(&mut self, project: &Project, answers: &Answers) {
        for folder in project.folders_needing_trust() {
            // The code that loads the folder reports that it cannot be listed.
            for file in folder.files().unwrap_or_default() {
                if !answers.switches_off(&file) && !self.admit(TrustItem::for_code(&file, folder.kind)) {
                    if self.waiting_guard.is_none() && may_guard_calls(&file, folder.kind) {
                        self.waiting_guard = Some(file.clone());
                    }
                    self.waiting_code.push(file);
                }
            }
        }
    }
}

/// Whether a file that is not running might have refused calls. Most plugins only listen to opencode's events, so
/// one counts only if it, or a local file that it imports, names a tool hook.
pub fn may_guard_calls(file: &Path, kind: FileKind) -> bool {
    const MAX_FILES: usize = 50;
    if matches!(kind, FileKind::Tool | FileKind::Hook) {
        return kind == FileKind::Hook;
    }
    let (mut files, mut next) = (vec![resolve_path(file)], 0);
    while let Some(file) = files.get(next).cloned() {
        let Ok(Some(code)) = read_text(&file) else { return true };
        if may_hold_a_hook(&code) || files.len() > MAX_FILES {
            return true;
        }
        for quoted in code.split(['"', '\'']).filter(|text| text.starts_with("./") || text.starts_with("../")) {
            let stem = file.with_file_name(quoted.trim_end_matches(".js").trim_end_matches(".ts"));
            let spellings = [stem.with_added_extension("ts"), stem.with_added_extension("js"), stem.join("index.ts")];
            let found = spellings.iter().filter_map(|path| path.canonicalize().ok());
            files.extend(found.filter(|path| !files.contains(path)).collect::<Vec<_>>());
        }
        next += 1;
    }
    false
}

/// Whether `code` names a tool hook of any format, or passes on a package's exports, which may hold one.
fn may_hold_a_hook(code: &str) -> bool {
    static HOOK_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let hooks = r"tool\.execute|execute\.(before|after)|(tool|permission)\.hook|(before|after|pre|post)_?tool";
        let reexport = r#"export\s*(\*|\{[^}]*\})\s*from\s*["'][^.]"#;
        Regex::new(&format!(r#"(?i){hooks}|["'`]tool_(call|result)["'`]|{reexport}"#)).expect("a valid pattern")
    });
    HOOK_PATTERN.is_match(code)
}
