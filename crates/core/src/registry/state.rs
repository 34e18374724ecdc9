//! Everything that a call needs to know, as of one moment. A call keeps the state that it started with.

use std::path::PathBuf;
use std::sync::Arc;

use rapidhash::RapidHashMap;
use toolhost_files::{Fingerprint, Observation};
use toolhost_policy::{CallRule, FileKind, Policy, Source, nearest};

use super::WaitMode;
use crate::catalog::{Catalog, Permission, ToolInfo};
use crate::external::Runner;
use crate::schema::SchemaCheck;
use crate::unit::{FileDescription, Unit};

/// An immutable snapshot of the tools, hooks and policy.
pub struct State {
    pub policy: Arc<Policy>,
    pub catalog: Arc<Catalog>,
    pub tools: RapidHashMap<String, Arc<Tool>>,
    /// In the order that they run.
    pub hooks: Vec<Hook>,
    /// Why no call may run: a hook that would guard it did not load.
    pub broken_hook: Option<String>,
    pub units: Vec<Arc<Unit>>,
    /// Every local module of any tool or hook, and the paths that decide where their imports lead.
    pub all_code: Arc<[PathBuf]>,
    pub(super) files: Vec<FileStatus>,
    pub(super) has_starting_servers: bool,
    pub(super) has_loading_files: bool,
}

pub(super) struct FileStatus {
    pub path: PathBuf,
    pub source: Source,
    pub kind: FileKind,
    pub is_loading: bool,
    pub is_slow: bool,
    pub is_first_load: bool,
    pub problem: Option<String>,
}

/// A loaded tool, with all that the pipeline needs to check and run it.
pub struct Tool {
    pub info: Arc<ToolInfo>,
    pub source: Source,
    pub unit: Arc<Unit>,
    pub implementation: Implementation,
    pub rule: CallRule,
    /// Why calls are refused whatever the rule says.
    pub block_reason: Option<String>,
    /// Set where the sandbox has no parser for the schema.
    pub input_check: Option<SchemaCheck>,
    pub output_check: Option<SchemaCheck>,
    /// A notice for each result while the last good version of a broken file is serving, or another file defines the
    /// same name.
    pub file_notice: Option<String>,
    /// A notice for each result while a granted variable is not set.
    pub variable_notice: Option<String>,
    /// The newest attempt to load its file, which is not the one that runs after a broken save.
    pub(super) latest: Option<Arc<FileDescription>>,
}

/// What runs when a tool is called: an export of a file, or a Rust or mounted tool.
pub enum Implementation {
    File {
        file: Arc<FileDescription>,
        entry: String,
    },
    /// `definition` is a hash that an approval of a mounted tool is bound to.
    External {
        runner: Arc<dyn Runner>,
        definition: Option<String>,
    },
}

pub struct Hook {
    pub file: Arc<FileDescription>,
    pub unit: Arc<Unit>,
    pub label: String,
}

impl FileStatus {
    /// Guesses from the file's name whether it would define `tool`, for a file that has not loaded.
    pub fn would_define(&self, tool: &str) -> bool {
        let plain = |text: &str| text.to_lowercase().replace('-', "_");
        let (stem, tool) = (plain(&self.path.file_stem().unwrap_or_default().to_string_lossy()), plain(tool));
        tool.strip_prefix(&stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    }
}

impl Tool {
    /// The hash that an approval of a mounted tool is bound to.
    pub fn definition(&self) -> Option<&str> {
        if let Implementation::External { definition, .. } = &self.implementation {
            definition.as_deref()
        } else {
            None
        }
    }

    /// Whether it runs an earlier version of its file, because of a broken save. A file that failed for want of a
    /// permission asks for it instead.
    pub fn is_outdated(&self) -> bool {
        let Implementation::File { file, .. } = &self.implementation else { return false };
        self.latest.as_ref().is_some_and(|latest| !Arc::ptr_eq(file, latest)) && self.unit.refused_at_load().is_empty()
    }

    pub(super) fn is_unedited(&self) -> bool {
        let is_code = |seen: &&Observation| matches!(seen.seen, Fingerprint::Content(Some(_)));
        self.latest.iter().flat_map(|file| &file.manifest.observed).filter(is_code).all(Observation::is_current)
    }
}

impl State {
    pub(super) fn empty(policy: &Arc<Policy>) -> Self {
        Self {
            policy: policy.clone(),
            catalog: Arc::default(),
            tools: RapidHashMap::default(),
            hooks: Vec::new(),
            broken_hook: None,
            units: Vec::new(),
            all_code: Arc::default(),
            files: Vec::new(),
            has_starting_servers: false,
            has_loading_files: false,
        }
    }

    fn loading(&self) -> impl Iterator<Item = &FileStatus> {
        self.files.iter().take_while(|_| self.has_loading_files).filter(|file| file.is_loading)
    }

    pub(super) fn is_settled(&self, mode: WaitMode) -> bool {
        match mode {
            WaitMode::Brief => self.loading().all(|file| file.is_slow),
            WaitMode::Full => !self.has_loading_files && !self.has_starting_servers,
        }
    }

    /// Whether a call of `name` can start. It waits for all hooks. It also waits for its own file, and for files on
    /// their first load, which might override the tool, unless those are slow.
    pub(super) fn is_ready_for(&self, name: &str) -> bool {
        let Some(tool) = self.tools.get(name) else { return self.is_settled(WaitMode::Full) };
        self.loading().all(|file| {
            let is_own = tool.unit.members.iter().any(|member| member.source == file.source);
            file.kind == FileKind::Tool && (file.is_slow || !(is_own || file.is_first_load))
        })
    }

    /// The units that may be running.
    pub fn usable_units(&self) -> impl Iterator<Item = &Arc<Unit>> {
        let is_denied =
            |name: &String| self.tools.get(name).is_some_and(|tool| tool.info.permission == Permission::Deny);
        self.units.iter().filter(move |unit| {
            self.hooks.iter().any(|hook| Arc::ptr_eq(&hook.unit, unit))
                || !unit.members.iter().flat_map(|member| &member.tools).all(is_denied)
        })
    }

    pub fn sources(&self) -> Vec<(Source, Vec<String>)> {
        let members = self.units.iter().flat_map(|unit| &unit.members);
        let broken = self.files.iter().filter(|file| !members.clone().any(|member| member.source == file.source));
        let broken: Vec<_> = broken.map(|file| (file.source.clone(), Vec::new())).collect();
        members.map(|member| (member.source.clone(), member.tools.clone())).chain(broken).collect()
    }

    /// The load error of the file that would have had this tool.
    pub fn load_problem_for(&self, name: &str) -> Option<String> {
        let file = self.files.iter().find(|file| file.problem.is_some() && file.would_define(name))?;
        Some(format!("{} did not load: {}", self.policy.project().display_path(&file.path), file.problem.as_ref()?))
    }

    fn server_problem_for(&self, name: &str) -> Option<String> {
        self.catalog.errors.iter().find_map(|error| {
            let server = error.source.strip_prefix("server:")?;
            let own_name = name.strip_prefix(&toolhost_policy::mounted_name(server, ""))?;
            // If the server has other tools, the error applies only to the tool that it names.
            let is_up = self.catalog.tools.iter().any(|tool| tool.source == error.source);
            let is_about_it = !is_up || error.message.contains(&format!("`{own_name}`"));
            is_about_it.then(|| format!("The server `{server}` cannot offer it: {}", error.message))
        })
    }

    pub fn unknown_tool(&self, name: &str) -> String {
        let problem = self.load_problem_for(name).or_else(|| self.server_problem_for(name));
        let names = || self.catalog.visible().map(|tool| tool.name.as_str());
        // A server's documentation, and a file's export, name a tool without its prefix.
        let prefixed = names().find(|known| known.strip_suffix(name).is_some_and(|prefix| prefix.ends_with('_')));
        let hint = match (problem, prefixed.or_else(|| nearest(name, names()))) {
            (Some(problem), _) => problem,
            (None, Some(near)) => format!("Did you mean `{near}`?"),
            (None, None) => "`toolhost list` shows the tools, and the files that did not load.".into(),
        };
        let is_waiting = !self.policy.waiting_for_trust().is_empty();
        let trust = if is_waiting { "\nPart of this project's configuration waits for `toolhost trust`." } else { "" };
        format!("there is no tool named `{name}`. {hint}{trust}")
    }
}
