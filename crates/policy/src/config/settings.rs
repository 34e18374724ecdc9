//! Reads every configuration file, lowest precedence first, and merges them into [`Settings`].

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value;

use super::merge::merge;
use super::reader::{Reader, read_text};
use super::{CommandHook, Config, Problem, Server, Setting, kition, opencode, own};
use crate::jsonc::Document;
use crate::names::looks_secret;
use crate::need::Need;
use crate::paths::resolve_beneath;
use crate::project::{ConfigFile, Folder, Format, Project, Scope};
use crate::rules::{Layer, Selector};
use crate::trust::Trust;

/// A capability that a file gives to some tools.
#[derive(Debug)]
pub(crate) struct ConfiguredGrant {
    pub tools: Selector,
    pub need: Need,
    pub scope: Scope,
    pub origin: String,
}

/// A need that a file says some code goes on without.
#[derive(Debug)]
pub(crate) struct ConfiguredWaiver {
    /// A file's stem, or a server's name.
    pub name: String,
    pub need: Need,
    pub scope: Scope,
    pub origin: String,
}

/// The merged result of all configuration files.
#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub config: Config,
    pub tool_folders: Vec<Folder>,
    pub layers: Vec<Layer>,
    pub grants: Vec<ConfiguredGrant>,
    pub waivers: Vec<ConfiguredWaiver>,
    /// By server, the grants that running its command needs. They come with trusting the server.
    pub server_grants: HashMap<String, Vec<Need>>,
    pub server_scopes: HashMap<String, Scope>,
    /// The tools whose allow rules wait for trust.
    pub waiting_allows: Vec<Selector>,
    pub waiting_hooks: Vec<CommandHook>,
    /// The scripts that command hooks run with full access. Those of servers are in `server_scripts`.
    pub scripts: Vec<PathBuf>,
    pub server_scripts: Vec<PathBuf>,
    /// Files that hold credentials, resolved.
    pub sensitive: Vec<PathBuf>,
    pub problems: Vec<Problem>,
    /// Why all calls are refused: the first broken file that may have held a denial or a hook.
    pub refusal: Option<String>,
    pub(super) switched_off: HashMap<String, Server>,
}

impl Settings {
    pub fn new(project: &Project) -> Self {
        let vault = (!project.fell_back_to_home).then(|| project.root.clone());
        Self { config: Config { vault, ..Config::default() }, ..Self::default() }
    }

    pub fn load(&mut self, project: &Project, trust: &mut Trust) {
        for file in project.config_files() {
            match self.read(project, &file) {
                Ok(settings) if settings.is_empty() => {}
                Ok(settings) => merge(self, project, &file, trust, settings),
                Err(message) => {
                    if file.format != Format::KitionServers {
                        self.refusal.get_or_insert(format!("{}: {message}", project.display_path(&file.path)));
                    }
                    self.sensitive.push(resolve_beneath(&project.root, &file.path));
                    self.problems.push(Problem { source: file.path, message });
                }
            }
        }
        self.config.providers.sort_by_key(|provider| std::cmp::Reverse(provider.prefix.as_str().len()));
    }

    fn read(&mut self, project: &Project, file: &ConfigFile) -> Result<Vec<Setting>, String> {
        let Some(text) = read_text(&file.path).map_err(|cause| format!("cannot be read: {cause}"))? else {
            return Ok(Vec::new());
        };
        let document = Document::parse(&text).map_err(|error| error.to_string())?;
        if !document.value.is_object() {
            return Err(document.error(&[], "expected an object").to_string());
        }
        if holds_credentials(&document.value, false) {
            self.sensitive.push(resolve_beneath(&project.root, &file.path));
        }
        let mut reader =
            Reader { project, file, document: &document, settings: Vec::new(), variables: Default::default() };
        let outcome = match file.format {
            Format::Toolhost => own::read(&mut reader),
            Format::Opencode => opencode::read(&mut reader),
            Format::KitionPermissions => kition::read_permissions(&mut reader),
            Format::KitionHooks => kition::read_hooks(&mut reader),
            Format::KitionServers => kition::read_servers(&mut reader),
        };
        self.config.variables.extend(reader.variables.take());
        outcome.map(|()| reader.settings).map_err(|error| error.to_string())
    }
}

/// Whether a credential is written out in the file, and not taken from a variable or secret.
fn holds_credentials(value: &Value, is_credential: bool) -> bool {
    match value {
        Value::String(text) => {
            is_credential
                && !matches!(text.as_str(), "" | "allow" | "ask" | "deny")
                && !["{env:", "{file:", "secret:"].iter().any(|form| text.contains(form))
        }
        Value::Array(items) => items.iter().any(|item| holds_credentials(item, false)),
        Value::Object(fields) => fields.iter().any(|(key, field)| match field {
            Value::Object(headers) if key == "headers" => headers.values().any(|value| holds_credentials(value, true)),
            _ => holds_credentials(field, field.is_string() && looks_secret(key)),
        }),
        _ => false,
    }
}
