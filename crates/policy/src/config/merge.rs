//! Merges one file's settings into the effective configuration.
//!
//! Invariant: nothing in a project widens access until the person has trusted exactly that.

use std::path::{Path, PathBuf};

use super::reader::read_text;
use super::settings::{ConfiguredGrant, ConfiguredWaiver, Settings};
use super::{CommandHook, Limit, LocalServer, Problem, Server, ServerKind, Setting, summary};
use crate::capabilities::never_grantable;
use crate::names::is_sensitive_name;
use crate::need::Need;
use crate::paths::{absolute, normalize, resolve_beneath};
use crate::project::{ConfigFile, FileKind, Folder, Format, Project, Scope};
use crate::rules::{Action, Condition, Layer, Rule, Selector};
use crate::template::{Template, Variable};
use crate::text::printable_line;
use crate::trust::{Trust, TrustItem};

const FULL_ACCESS: &str = "with full access";

/// Applies the settings of `file` on top of those from files of lower precedence.
pub(super) fn merge(
    into: &mut Settings,
    project: &Project,
    file: &ConfigFile,
    trust: &mut Trust,
    settings: Vec<Setting>,
) {
    let shown = project.display_path(&file.path);
    let mut merge = Merge { into, project, file, shown, trust, rules: Vec::new(), hooks: 0 };
    settings.into_iter().for_each(|setting| merge.apply(setting));
    let Merge { into, shown, rules, .. } = merge;
    into.layers.push(Layer { file: shown, format: file.format, scope: file.scope, rules });
}

/// The state of merging one file.
struct Merge<'a> {
    into: &'a mut Settings,
    project: &'a Project,
    file: &'a ConfigFile,
    shown: String,
    trust: &'a mut Trust,
    rules: Vec<Rule>,
    hooks: usize,
}

impl Merge<'_> {
    fn apply(&mut self, setting: Setting) {
        match setting {
            Setting::Rule(rule) if rule.action != Action::Allow || self.admit(&rule.to_string(), &[]) => {
                self.rules.push(rule)
            }
            Setting::Rule(rule) => {
                self.into.waiting_allows.push(rule.tools.clone());
                if self.file.format == Format::Opencode && matches!(rule.when, Condition::Always) {
                    self.rules.push(Rule { when: Condition::Exempt, ..rule });
                }
            }
            Setting::Grant { tools, need, written } => self.grant(tools, need, &written),
            Setting::Waiver { name, need, written } => self.waiver(name, need, &written),
            Setting::Vault { path, written } => self.vault(path, &written),
            Setting::ToolFolder { path, written } => self.tool_folder(path, &written),
            Setting::Limit(limit, value) => self.limit(limit, value),
            Setting::Provider { provider, written } => {
                if self.admit(&summary::provider(&provider, &written), &[]) {
                    self.into.config.providers.retain(|known| known.name != provider.name);
                    // Of two with the same prefix, the stronger file's comes first.
                    self.into.config.providers.insert(0, *provider);
                }
            }
            Setting::Server { name, server, enabled } => self.server(name, *server, enabled),
            Setting::Switch { name, enabled: false } => {
                if let Some(server) = self.into.config.servers.shift_remove(&name) {
                    self.into.switched_off.insert(name, server);
                }
            }
            Setting::Switch { name, enabled: true } => {
                if let Some(server) = self.into.switched_off.remove(&name) {
                    self.server(name, server, true);
                }
            }
            Setting::Hook(hook) => self.hook(hook),
            Setting::Skipped(message) => self.report(message),
        }
    }

    /// Whether a setting that widens access may take effect. The user's own always may, and a project's needs trust.
    fn admit(&mut self, summary: &str, content: &[u8]) -> bool {
        self.file.scope == Scope::User || self.trust.admit(TrustItem::new(&self.file.path, summary, content))
    }

    /// Like `admit`, but the person's own relative path also needs trust where the project's links lead it outside.
    fn admit_path(&mut self, summary: &str, written: &str, path: &Path) -> bool {
        let Project { root, dirs, .. } = self.project;
        let is_led_out = normalize(&absolute(written, root, &dirs.home)).starts_with(root)
            && Template::parse(written).is_literal()
            && !path.starts_with(root);
        let item = TrustItem::new(&self.file.path, summary, path.as_os_str().as_encoded_bytes());
        self.file.scope == Scope::User && !is_led_out || self.trust.admit(item)
    }

    fn report(&mut self, message: String) {
        self.into.problems.push(Problem { source: self.file.path.clone(), message: printable_line(&message).into() });
    }

    /// Adds a waiver. A project's waiver needs trust, since a hook that goes on without its deny list would let
    /// everything through.
    fn waiver(&mut self, name: String, need: Need, written: &str) {
        if self.admit(&format!("have `{name}` go on without being able to {}", in_words(&need, written)), &[]) {
            let origin = printable_line(&format!("{} says that it goes on without", self.shown)).into();
            self.into.waivers.push(ConfiguredWaiver { name, need, scope: self.file.scope, origin });
        }
    }

    fn grant(&mut self, tools: Selector, need: Need, written: &str) {
        let what = in_words(&need, written);
        if let Some(why) = never_grantable(&need, self.project) {
            return self.report(format!("`{}` cannot {what}: {why}", tools.written));
        }
        let summary = format!("let `{}` {what}", tools.written);
        let admitted = match &need {
            Need::Read(path) | Need::Write(path) => self.admit_path(&summary, written, path),
            _ => self.admit(&summary, &[]),
        };
        if admitted {
            let origin = printable_line(&format!("`{}` in {}", tools.written, self.shown)).into();
            self.into.grants.push(ConfiguredGrant { tools, need, scope: self.file.scope, origin });
        }
    }

    fn vault(&mut self, path: PathBuf, written: &str) {
        let Project { root, fell_back_to_home, .. } = self.project;
        let shown = if written.contains('$') { written.into() } else { path.to_string_lossy() };
        let summary = format!("use {shown} as the vault, which every tool may read");
        let admitted = match *fell_back_to_home {
            false => path.starts_with(root) || self.admit_path(&summary, written, &path),
            true => written.starts_with(['/', '~', '$']) && self.admit(&summary, &[]),
        };
        // Falling back to another vault would put notes in the wrong place.
        self.into.config.vault = admitted.then_some(path);
    }

    fn tool_folder(&mut self, path: PathBuf, written: &str) {
        // A relative path starts at the project's root, so the folder has project scope even when the user's own file
        // names it.
        let scope = if written.starts_with(['/', '~', '$']) { self.file.scope } else { Scope::Project };
        let shown = if written.contains('$') { written.into() } else { path.to_string_lossy() };
        let is_inside = path.starts_with(&self.project.root) && !self.project.fell_back_to_home;
        if !is_inside && !self.admit_path(&format!("load the tools in {shown}"), written, &path) {
            return;
        }
        if scope == self.file.scope && !path.is_dir() {
            self.report(format!("`tools` names {written}, which is not a folder"));
        }
        self.into.tool_folders.push(Folder { path, kind: FileKind::Tool, scope });
    }

    fn limit(&mut self, limit: Limit, value: u64) {
        let mut limits = self.into.config.limits;
        let (name, before) = match limit {
            Limit::TimeoutMs => ("timeoutMs", std::mem::replace(&mut limits.timeout_ms, value)),
            Limit::MemoryMb => ("memoryMb", std::mem::replace(&mut limits.memory_mb, value)),
            Limit::ProgramMemoryMb => ("programMemoryMb", std::mem::replace(&mut limits.program_memory_mb, value)),
            Limit::TempMb => ("tempMb", std::mem::replace(&mut limits.temp_mb, value)),
            Limit::OutputLines => ("outputLines", std::mem::replace(&mut limits.output_lines, value as usize) as u64),
            Limit::OutputBytes => ("outputBytes", std::mem::replace(&mut limits.output_bytes, value as usize) as u64),
        };
        if value <= before || self.admit(&format!("raise the limit {name} to {value}"), &[]) {
            self.into.config.limits = limits;
        }
    }

    fn server(&mut self, name: String, server: Server, enabled: bool) {
        let mut files = String::new();
        for file in server.templates().flat_map(Template::files) {
            // The name as written may be a link to something else.
            let file = resolve_beneath(&self.project.root, file);
            files += &format!(", with the text of {}", file.display());
            self.into.sensitive.push(file);
        }
        let summary = |rights| summary::server(&name, &server, self.project, rights) + &files;
        // The digest always uses the "full access" wording, so trust stored for that wording also covers a confined
        // server. A server marked `unconfined` has different content, and so needs trust of its own.
        let (rights, content) = match &server.kind {
            ServerKind::Local(local) if local.is_unconfined => (FULL_ACCESS, "unconfined"),
            ServerKind::Local(local) if local.package.is_some() => ("in a sandbox, after installing it", ""),
            ServerKind::Local(local) if local.is_package_runner() => {
                ("confined, with access to package registries", "")
            }
            _ => ("confined", ""),
        };
        let mut item = TrustItem::new(&self.file.path, &summary(FULL_ACCESS), content.as_bytes());
        item.summary = printable_line(&summary(rights)).into();
        if !enabled {
            self.into.config.servers.shift_remove(&name);
            self.into.switched_off.insert(name, server);
        } else if self.file.scope == Scope::User || self.trust.admit(item) {
            let grants = if let ServerKind::Local(local) = &server.kind { self.command_of(local) } else { Vec::new() };
            self.into.server_grants.insert(name.clone(), grants);
            self.into.server_scopes.insert(name.clone(), self.file.scope);
            self.into.config.servers.insert(name, server);
        }
    }

    /// Marks a server's scripts as protected from writes, and returns the grants that running its command needs.
    fn command_of(&mut self, server: &LocalServer) -> Vec<Need> {
        let mut variables = |variable: Variable<'_>| match variable {
            Variable::Env(name) => Ok(std::env::var(name).ok()),
            Variable::Secret(_) => Ok(None),
        };
        let words = [&server.command].into_iter().chain(&server.args);
        let words: Vec<_> = words.map(|word| word.render(&mut variables).unwrap_or_default()).collect();
        let scripts = scripts_among(&words, &server.cwd, self.project);
        self.into.server_scripts.extend(scripts.iter().cloned());
        if server.package.is_some() || server.is_unconfined {
            return Vec::new();
        }
        // Links are not followed, since a clone could aim one at any of the person's files.
        let outside = scripts.into_iter().filter(|script| !is_sensitive_name(script));
        let outside =
            outside.filter(|script| self.project.fell_back_to_home || !script.starts_with(&self.project.root));
        let registries = if server.is_package_runner() { crate::registries(self.project) } else { Vec::new() };
        // Profiles are matched by bare name, so grant that too. Clients often give the full path, since they start
        // servers with a short PATH.
        let name = words[0].rsplit('/').next().filter(|name| *name != words[0] && server.is_package_runner());
        let programs = name.into_iter().chain([words[0].as_str()]).map(|program| Need::Run(program.into()));
        programs.chain(outside.map(Need::Read)).chain(registries).collect()
    }

    fn hook(&mut self, hook: CommandHook) {
        let words = shlex::split(&hook.command.replace([';', '&', '|', '(', ')'], " ")).unwrap_or_default();
        let scripts = scripts_among(&words, &self.project.root, self.project);
        // Trusting `./check.sh` must not trust whatever a later pull puts in it.
        let own = scripts
            .iter()
            .filter(|script| self.file.scope == Scope::Project && script.starts_with(&self.project.worktree));
        let content: Vec<_> = own.map(|script| read_text(script).ok().flatten()).collect();
        self.into.scripts.extend(scripts);
        if self.admit(&summary::hook(&hook), format!("{content:?}").as_bytes()) {
            self.into.config.command_hooks.insert(self.hooks, hook);
            self.hooks += 1;
        } else {
            self.into.waiting_hooks.push(hook);
        }
    }
}

/// Describes `need` for a message. If it was written with a variable, shows it as written, since the value could be a
/// secret.
fn in_words(need: &Need, written: &str) -> String {
    if written.contains('$') { format!("have the {} permission {written}", need.kind()) } else { need.to_string() }
}

/// The words of a command that name a script: the program itself, or a file with a script's extension.
fn scripts_among(words: &[String], cwd: &Path, project: &Project) -> Vec<PathBuf> {
    const EXTENSIONS: [&str; 12] = ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php"];
    let names_script = |(index, word): &(usize, &String)| {
        *index == 0 && word.contains('/')
            || word.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension))
    };
    let scripts = words.iter().enumerate().filter(names_script);
    scripts.map(|(_, word)| normalize(&absolute(word, cwd, &project.dirs.home))).collect()
}
