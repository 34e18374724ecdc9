//! One snapshot of configuration, trust and stored answers, and the questions that it answers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::capabilities::{Capabilities, SandboxInfo};
use crate::config::{Config, Problem, Settings};
use crate::need::{Grants, Need};
use crate::packages;
use crate::project::{FileKind, Folder, Format, LOADED_EXTENSIONS, Project, Scope, Source};
use crate::rules::{
    Action, CallAction, CallRule, Callee, Condition, Ruling, Subject, asked_matches, decide, mounted_name,
};
use crate::store::{Answers, StoredFor, Target, Withheld, read_part};
use crate::text::printable_line;
use crate::trust::{Trust, TrustItem};
use crate::worktrees::Worktrees;

/// An immutable snapshot. Load it again when one of `Project::policy_files` or [`Policy::other_files`] changes.
#[derive(Debug)]
pub struct Policy {
    project: Arc<Project>,
    folders: Vec<Folder>,
    settings: Settings,
    answers: Answers,
    trust: Trust,
}

impl Policy {
    /// Reads everything. A file that cannot be understood may have held a denial or a hook, so it refuses calls.
    pub fn load(project: &Arc<Project>) -> Policy {
        let mut settings = Settings::new(project);
        let (grants_file, trust_file) = (project.dirs.grants_file(), project.dirs.trust_file());
        let worktrees = Worktrees::of(project);
        let answers = read_part(&grants_file, &worktrees).unwrap_or_else(|error| {
            settings.refusal = Some(error.to_string());
            settings.problems.push(Problem { source: grants_file, message: error.to_string() });
            Answers::default()
        });
        let trusted = read_part(&trust_file, &worktrees).unwrap_or_else(|error| {
            settings.problems.push(Problem { source: trust_file, message: error.to_string() });
            Default::default()
        });
        let mut trust = Trust::new(trusted, worktrees);
        settings.load(project, &mut trust);
        trust.admit_files(project, &answers);
        let folders = project.folders_with(&settings.tool_folders);
        for item in packages::trust_items(project, &folders) {
            trust.admit(item);
        }
        Policy { project: project.clone(), folders, settings, answers, trust }
    }

    /// The project that this is about.
    pub fn project(&self) -> &Arc<Project> {
        &self.project
    }

    /// Every folder that code is loaded from, existing or not: tools, strongest first, then hooks, plugins and
    /// extensions.
    pub fn folders(&self) -> &[Folder] {
        &self.folders
    }

    /// What it depends on besides `Project::policy_files`: configured folders, package settings, the scripts that
    /// command hooks run, and hooks that wait for trust.
    pub fn other_files(&self) -> Vec<PathBuf> {
        let named: Vec<_> = self.settings.tool_folders.iter().map(|folder| folder.path.clone()).collect();
        let of_packages = packages::settings_files(&self.project, &self.folders);
        [&named[..], &of_packages, &self.settings.scripts, &self.trust.waiting_code].concat()
    }

    /// What is wrong with the files.
    pub fn problems(&self) -> &[Problem] {
        &self.settings.problems
    }

    /// Whether one of the problems is such that calls are refused.
    pub fn is_broken(&self) -> bool {
        self.settings.refusal.is_some()
    }

    /// The settings in force.
    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    /// Whether `tool` may be called, before its arguments are known.
    pub fn call_rule(&self, source: &Source, tool: &str) -> CallRule {
        self.rule(source, tool, Subject::AnyCall)
    }

    /// Whether `tool` may be called with these arguments.
    pub fn call_rule_for(&self, source: &Source, tool: &str, arguments: &Value) -> CallRule {
        self.rule(source, tool, Subject::Call(arguments))
    }

    /// What the rules say when a tool calls opencode's `context.ask`. The strictest pattern decides.
    pub fn ask_rule(&self, source: &Source, permission: &str, patterns: &[String]) -> CallRule {
        let callee = self.callee(source, permission);
        let stored = self.answers.of(source).and_then(|answers| answers.questions.get(permission));
        let judge = |text: &str| match decide(&self.settings.layers, callee, Subject::Asked(text), &self.project) {
            Some(ruling) => describe(ruling),
            None if stored.into_iter().flatten().any(|pattern| asked_matches(pattern, text)) => {
                (CallAction::Allow, "you allowed it".into())
            }
            None => (CallAction::AskOnce, "no rule".into()),
        };
        let strictest = patterns.iter().map(|text| judge(text)).max_by_key(|(action, _)| *action);
        let (action, reason) = strictest.unwrap_or_else(|| judge("*"));
        CallRule { action, reason, by_arguments: false, stored: None }
    }

    fn rule(&self, source: &Source, tool: &str, subject: Subject<'_>) -> CallRule {
        let callee = self.callee(source, tool);
        let layers = &self.settings.layers;
        let ((action, mut reason), stored) =
            match (decide(layers, callee, subject, &self.project), self.stored_call(source, tool)) {
                (ruling, Some((action, reason, stored))) if ruling.is_none_or(|ruling| action > ruling.action) => {
                    ((action.into(), reason.to_owned()), Some(stored))
                }
                (Some(ruling), _) => (describe(ruling), None),
                (None, _) => ((CallAction::AskOnce, "no rule, and not allowed yet".into()), None),
            };
        if action != CallAction::Allow
            && self.settings.waiting_allows.iter().any(|tools| tools.selects(tool, callee.server))
        {
            reason += "; an allow rule waits for `toolhost trust`";
        }
        let mut rules = layers.iter().flat_map(|layer| layer.rules_for(callee));
        let by_arguments = rules.any(|rule| matches!(rule.when, Condition::Arguments { .. }));
        CallRule { action, reason, by_arguments, stored }
    }

    fn stored_call(&self, source: &Source, tool: &str) -> Option<(Action, &'static str, StoredFor)> {
        let own = |name: &str, stored| Some((*self.answers.of(source)?.calls.get(name)?, stored));
        let own = own(tool, StoredFor::Tool).or_else(|| own(Target::WHOLE_SOURCE, StoredFor::Source));
        match (own, self.answers.folder_call) {
            (Some((Action::Allow, stored)), _) => Some((Action::Allow, "you allowed it", stored)),
            (Some((action, stored)), _) => Some((action, "you denied it", stored)),
            (None, Some(Action::Deny)) => Some((Action::Deny, "you denied '*'", StoredFor::Folder)),
            (None, Some(action)) if self.is_in_tool_folders(source) => {
                Some((action, "you allowed '*'", StoredFor::Folder))
            }
            (None, _) => None,
        }
    }

    /// The rules in the project's own configuration that match none of `tools`, each as its file and the name that it
    /// gives. `tools` are names with their servers. A wildcard may be meant for later tools, so it is never reported.
    pub fn rules_matching_none(&self, tools: &[(&str, Option<&str>)]) -> Vec<(&str, &str)> {
        let layers = self.settings.layers.iter();
        let own = layers.filter(|layer| layer.scope == Scope::Project && layer.format == Format::Toolhost);
        own.flat_map(|layer| layer.rules.iter().map(move |rule| (layer, &rule.tools)))
            .filter(|(_, named)| {
                named.exactness().0 && !tools.iter().any(|(tool, server)| named.selects(tool, *server))
            })
            .map(|(layer, named)| (layer.file.as_str(), named.written.as_str()))
            .collect()
    }

    /// The file with this stem that has stored answers. The file need not exist any more.
    pub fn answered_file(&self, stem: &str) -> Option<Source> {
        let mut files = self.folders.iter().flat_map(|folder| {
            let path = |extension| folder.path.join(format!("{stem}.{extension}"));
            LOADED_EXTENSIONS.map(|extension| Source::File { path: path(extension), scope: folder.scope })
        });
        files.find(|source| self.answers.of(source).is_some())
    }

    /// Whether `'*'` covers `source`: the project's own tools and plugins, and no hook, global tool or server.
    pub fn is_in_tool_folders(&self, source: &Source) -> bool {
        matches!(source, Source::File { path, scope: Scope::Project }
            if self.folder_of(path).is_none_or(|folder| folder.kind != FileKind::Hook))
    }

    /// Whether the project supplies `source`, so that the project's configuration can apply to it.
    pub fn is_project_source(&self, source: &Source) -> bool {
        self.callee(source, "").scope == Scope::Project
    }

    fn folder_of(&self, file: &Path) -> Option<&Folder> {
        self.folders.iter().find(|folder| folder.holds(file))
    }

    fn callee<'a>(&self, source: &'a Source, name: &'a str) -> Callee<'a> {
        match source {
            Source::File { scope, .. } => Callee { name, server: None, scope: *scope },
            Source::Native(_) => Callee { name, server: None, scope: Scope::User },
            Source::Server(server) => {
                let scope = self.settings.server_scopes.get(server).copied().unwrap_or(Scope::Project);
                Callee { name, server: Some(server), scope }
            }
        }
    }

    /// The stored and configured grants of a source with these tools. A file without tools is matched by its stem.
    pub fn grants(&self, source: &Source, tools: &[String]) -> Grants {
        self.grants_with_origin(source, tools).map(|(need, ..)| need.clone()).collect()
    }

    /// The stored and configured grants of every source, loaded or not.
    pub fn all_grants(&self) -> impl Iterator<Item = &Need> {
        self.answers.all_grants().chain(self.settings.grants.iter().map(|grant| &grant.need))
    }

    /// Each of [`grants`](Self::grants), with where it came from.
    pub fn explain(&self, source: &Source, tools: &[String]) -> Vec<(Need, String, Option<StoredFor>)> {
        self.grants_with_origin(source, tools)
            .map(|(need, origin, stored)| (need.clone(), origin.to_owned(), stored))
            .collect()
    }

    fn grants_with_origin<'a>(
        &'a self,
        source: &'a Source,
        tools: &'a [String],
    ) -> impl Iterator<Item = (&'a Need, &'a str, Option<StoredFor>)> {
        let stem = match source {
            Source::File { path, .. } => Some(self.project.name_of(path)),
            Source::Native(name) | Source::Server(name) => Some(name.as_str()),
        };
        let server = if let Source::Server(name) = source { Some(name) } else { None };
        // A server needs its grants before it has listed a tool, so its name and its prefix count as names.
        let stem = stem.filter(|_| tools.is_empty() || server.is_some());
        let prefix = server.map(|name| mounted_name(name, ""));
        let configured = self.settings.grants.iter().filter(move |grant| {
            let names = tools.iter().map(String::as_str).chain(stem).chain(prefix.as_deref());
            let mut callees = names.map(|name| self.callee(source, name));
            callees.any(|callee| callee.inherits_from(grant.scope) && grant.tools.selects(callee.name, callee.server))
        });
        let for_command = server.and_then(|name| self.settings.server_grants.get(name));
        let own = self.answers.of(source).into_iter().flat_map(|answers| &answers.grants);
        let folder = self.answers.folder_grants.iter().filter(|_| self.is_in_tool_folders(source));
        (own.map(|need| (need, "you allowed it", Some(StoredFor::Source))))
            .chain(folder.map(|need| (need, "you allowed it for '*'", Some(StoredFor::Folder))))
            .chain(configured.map(|grant| (&grant.need, grant.origin.as_str(), None)))
            .chain(for_command.into_iter().flatten().map(|need| (need, "its command", None)))
    }

    /// Each need of `source` that the user has permanently waived or refused.
    pub fn withheld(&self, source: &Source) -> impl Iterator<Item = (&Need, Withheld, StoredFor)> {
        let own = self.answers.of(source).into_iter().flat_map(|answers| &answers.withheld);
        // As with `deny '*'`, a need withheld from `'*'` applies to every source, although a grant to `'*'` covers only
        // the project's tools and plugins.
        (own.map(|(need, how)| (need, *how, StoredFor::Source)))
            .chain(self.answers.folder_withheld.iter().map(|(need, how)| (need, *how, StoredFor::Folder)))
    }

    /// The needs that `source` goes on without, by the user's answer or by configuration.
    pub fn waivers(&self, source: &Source) -> Grants {
        let chosen = self.withheld(source).filter(|(_, how, _)| *how == Withheld::Waived).map(|(need, ..)| need);
        chosen.chain(self.configured_waivers(source).map(|(need, _)| need)).cloned().collect()
    }

    /// The waivers that configuration gives `source`, each with its origin. The user's own grant of the same need
    /// overrides one.
    pub fn configured_waivers(&self, source: &Source) -> impl Iterator<Item = (&Need, &str)> {
        let is_lifted = |need| self.answers.of(source).is_some_and(|own| own.grants.contains(need));
        let waivers = self.settings.waivers.iter().filter(move |waiver| {
            waiver.scope == self.callee(source, "").scope
                && waiver.name == self.name_of(source)
                && !is_lifted(&waiver.need)
        });
        waivers.map(|waiver| (&waiver.need, waiver.origin.as_str()))
    }

    /// What configuration calls `source` as a whole.
    pub fn name_of<'a>(&self, source: &'a Source) -> &'a str {
        match source {
            Source::File { path, .. } => self.project.name_of(path),
            Source::Native(name) | Source::Server(name) => name,
        }
    }

    /// Whether the user has permanently refused `need`, and so is not asked again.
    pub fn is_refused(&self, source: &Source, need: &Need) -> bool {
        self.withheld(source).any(|(no, how, _)| how == Withheld::Refused && no.forbids(need))
    }

    /// What code with these grants may do.
    pub fn capabilities(&self, grants: Grants, sandbox_info: &SandboxInfo) -> Capabilities {
        Capabilities::new(&self.project, &self.folders, &self.settings, grants, sandbox_info)
    }

    /// What the project asks for and has not been given.
    pub fn waiting_for_trust(&self) -> &[TrustItem] {
        &self.trust.waiting
    }

    /// What the project asks for and has been given.
    pub fn trusted(&self) -> &[TrustItem] {
        &self.trust.accepted
    }

    /// Whether a hook, plugin or `.npmrc` may be used. The person's own may, unless they switched it off.
    pub fn is_trusted_file(&self, path: &Path) -> bool {
        let dirs = &self.project.dirs;
        match self.folder_of(path) {
            Some(_) if self.answers.switches_off(path) => false,
            Some(folder) if folder.scope == Scope::User => true,
            _ if path.ends_with(".npmrc") => {
                path.parent().is_some_and(|up| up == dirs.home || up == dirs.config || up == dirs.opencode())
                    || TrustItem::for_npmrc(path, &self.project).is_some_and(|item| self.trust.has(&item))
            }
            folder => folder.is_some_and(|folder| self.trust.has(&TrustItem::for_code(path, folder.kind))),
        }
    }

    /// Why calls of `tool` are refused: a file is broken, or a hook that would guard it waits for trust.
    pub fn refusal_reason(&self, tool: &str) -> Option<String> {
        if let Some(cause) = &self.settings.refusal {
            return Some(format!("calls are refused until this is fixed: {cause}"));
        }
        let command = || self.settings.waiting_hooks.iter().find(|hook| hook.matches(tool)).map(|hook| &hook.source);
        let file = self.project.display_path(self.trust.waiting_guard.as_ref().or_else(command)?);
        let (file, command) = (printable_line(&file), self.project.command("toolhost trust"));
        Some(format!("a hook in {file} guards this call and waits for trust; a person can review it with `{command}`"))
    }

    /// Whether a mounted tool's definition differs from the one that was approved.
    pub fn definition_changed(&self, source: &Source, tool: &str, definition_hash: &str) -> bool {
        self.pinned_definition(source, tool).is_some_and(|pinned| pinned != definition_hash)
    }

    /// The hash of a mounted tool's definition when it was approved.
    pub fn pinned_definition(&self, source: &Source, tool: &str) -> Option<&str> {
        self.answers.of(source)?.definitions.get(tool).map(String::as_str)
    }
}

fn describe(ruling: Ruling<'_>) -> (CallAction, String) {
    let exceptions = if ruling.action == ruling.rule.action { "" } else { ", with exceptions" };
    let reason = format!("{} says to {}{exceptions}", ruling.layer.file, ruling.rule);
    (ruling.action.into(), printable_line(&reason).into())
}
