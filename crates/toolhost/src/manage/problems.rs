//! What is not working in a project. `toolhost list`, `toolhost check` and the console all show this.

use std::collections::BTreeMap;

use serde::Serialize;
use toolhost_core::{Catalog, LoadProblem};
use toolhost_policy::{FileKind, Store};

use crate::Host;

/// What is not working, and the calls that are refused because of it. Made by [`Host::problems`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Problems {
    /// Errors first.
    pub problems: Vec<Problem>,
    /// One for each reason.
    pub refusals: Vec<Refusal>,
}

/// One file, server or store that is not working as it was meant to.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Problem {
    /// What went wrong.
    pub kind: ProblemKind,
    /// A file as it is shown to people, or `server:NAME`.
    pub source: String,
    /// The cause, with the line and a code frame where they are known.
    pub message: String,
    /// Calls of the file's tools run the version before the broken save.
    pub serves_last_good: bool,
    /// The stem of a tool file that offers no tool because of this.
    pub missing_tool: Option<String>,
}

/// The kinds of [`Problem`].
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ProblemKind {
    /// A tool file, hook, configuration or server did not load.
    Load,
    /// The stored answers cannot be read.
    Store,
    /// The audit log cannot be written.
    Audit,
    /// Configuration or code is not in force until `toolhost trust`.
    Trust,
    /// A file or rule has no effect, probably by mistake.
    Unused,
}

impl ProblemKind {
    /// Whether this kind is an error. The other kinds may be intentional, so they are warnings.
    pub fn is_error(self) -> bool {
        matches!(self, Self::Load | Self::Store | Self::Audit)
    }
}

/// Tools whose calls are refused whatever their rules say.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Refusal {
    /// Sorted by name.
    pub tools: Vec<String>,
    /// What a call is told.
    pub reason: String,
    /// Which calls and why, on one line.
    pub summary: String,
}

impl Host {
    /// What is not working, among what has loaded so far. Await [`Host::list_complete`] first to include everything.
    pub fn problems(&self) -> Problems {
        let (engine, project) = (&self.engine, self.engine.project());
        let catalog = engine.catalog();
        let refusals = self.refusals(&catalog);
        let problem = |kind, LoadProblem { source, message }| {
            let tools: Vec<_> = catalog.tools.iter().filter(|tool| tool.source == source).collect();
            let is_refused = |name| refusals.iter().any(|refusal| refusal.tools.contains(name));
            Problem {
                serves_last_good: engine.serves_last_good(&source) && !tools.iter().all(|tool| is_refused(&tool.name)),
                missing_tool: tools.is_empty().then(|| self.tool_file_stem(&source)).flatten(),
                kind,
                source,
                message,
            }
        };

        let store_error = Store::new(project).answers().err();
        let store = store_error.as_ref().and_then(|error| error.path()).map(|path| project.display_path(path));
        let errors = catalog.errors.iter().map(|error| {
            let is_store = store.as_ref() == Some(&error.source);
            problem(if is_store { ProblemKind::Store } else { ProblemKind::Load }, error.clone())
        });
        let audit = engine.check_audit_log().err().map(|error| {
            let source = project.display_path(&project.audit_log());
            problem(ProblemKind::Audit, LoadProblem { source, message: error.to_string() })
        });
        let policy = engine.policy();
        let waiting = policy.waiting_for_trust().chunk_by(|a, b| a.file == b.file).map(|items| {
            let message = items.iter().map(|item| item.summary.as_str()).collect::<Vec<_>>().join("\n");
            problem(ProblemKind::Trust, LoadProblem { source: project.display_path(&items[0].file), message })
        });
        let unused = engine.lints().into_iter().map(|found| problem(ProblemKind::Unused, found));
        let problems = errors.chain(audit).chain(waiting).chain(unused).collect();
        Problems { problems, refusals }
    }

    fn refusals(&self, catalog: &Catalog) -> Vec<Refusal> {
        let audit = self.engine.check_audit_log().err().map(|error| error.refusal());
        let mut by_reason = BTreeMap::<String, Vec<String>>::new();
        for tool in catalog.visible() {
            if let Some(reason) = audit.clone().or_else(|| self.engine.block_reason(&tool.name)) {
                by_reason.entry(reason).or_default().push(tool.name.clone());
            }
        }
        let refusal = |(reason, tools): (String, Vec<String>)| {
            let which = match tools.len() == catalog.visible().count() {
                true => "every call is refused".into(),
                false => format!("calls of {} are refused", tools.join(", ")),
            };
            let cause = reason.lines().next().unwrap_or_default();
            Refusal { summary: format!("{which} ({cause})"), tools, reason }
        };
        by_reason.into_iter().map(refusal).collect()
    }

    fn tool_file_stem(&self, source: &str) -> Option<String> {
        let project = self.engine.project();
        let folders = project.folders().into_iter().filter(|folder| folder.kind == FileKind::Tool);
        let mut files = folders.flat_map(|folder| folder.files().unwrap_or_default());
        Some(files.find(|file| project.display_path(file) == source)?.file_stem()?.to_string_lossy().into_owned())
    }
}
