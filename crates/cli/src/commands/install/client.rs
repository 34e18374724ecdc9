//! What each client needs in its configuration, and where that is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value, json};
use toolhost::manage::Project;
use toolhost::text::parse_jsonc;

/// Without these, a server would look for grants in other folders.
const FOLDER_VARIABLES: [&str; 4] = ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"];
/// How the keychain and desktop notices are reached.
const DESKTOP_VARIABLES: [&str; 2] = ["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"];
#[rustfmt::skip]
const NETWORK_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE", "SSL_CERT_DIR",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Codex,
    Gemini,
    Opencode,
}

/// How to launch the server, independent of any client's format.
pub struct Launch {
    /// The program and its arguments.
    pub words: Vec<String>,
    /// The variables that the project's tools and configuration use.
    pub variables: BTreeSet<String>,
    /// The longest that a call may take.
    pub timeout: Duration,
}

impl Client {
    /// The project's own file where the client reads one, else the user's.
    pub fn file(self, project: &Project) -> PathBuf {
        let root = project.root();
        match self {
            Self::ClaudeCode => root.join(".mcp.json"),
            Self::Cursor => root.join(".cursor/mcp.json"),
            Self::Vscode => root.join(".vscode/mcp.json"),
            Self::Gemini => root.join(".gemini/settings.json"),
            Self::Codex => root.join(".codex/config.toml"),
            Self::Opencode => {
                let strongest_first = [".opencode/opencode.jsonc", ".opencode/opencode.json", "opencode.jsonc"];
                root.join(strongest_first.into_iter().find(|file| root.join(file).exists()).unwrap_or("opencode.json"))
            }
            Self::ClaudeDesktop => match cfg!(target_os = "macos") {
                true => project.home().join("Library/Application Support/Claude/claude_desktop_config.json"),
                false => project.config_folder().with_file_name("Claude").join("claude_desktop_config.json"),
            },
        }
    }

    /// The file in which the person keeps the servers of all their projects.
    pub fn user_file(self, project: &Project) -> PathBuf {
        let (home, config) = (project.home(), project.config_folder());
        match self {
            Self::ClaudeCode => home.join(".claude.json"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::Vscode if cfg!(target_os = "macos") => home.join("Library/Application Support/Code/User/mcp.json"),
            Self::Vscode => config.with_file_name("Code").join("User/mcp.json"),
            Self::Gemini => home.join(".gemini/settings.json"),
            Self::Codex => {
                std::env::var_os("CODEX_HOME").map_or(home.join(".codex"), PathBuf::from).join("config.toml")
            }
            Self::Opencode => config.with_file_name("opencode").join("opencode.json"),
            Self::ClaudeDesktop => self.file(project),
        }
    }

    /// Where the servers are in the client's file, whose content is `text`.
    pub fn servers_key(self, text: &str) -> &'static [&'static str] {
        match self {
            Self::Codex => &["mcp_servers"],
            Self::Vscode => &["servers"],
            Self::Opencode if uses_opencode_2_layout(text) => &["mcp", "servers"],
            Self::Opencode => &["mcp"],
            _ => &["mcpServers"],
        }
    }

    /// Whether the client has one file for all projects. Any other client's file may be committed.
    pub fn is_global(self) -> bool {
        self == Self::ClaudeDesktop
    }

    /// Whether the client lists a server's tools only when it starts.
    pub fn ignores_list_changes(self) -> bool {
        matches!(self, Self::ClaudeDesktop | Self::Codex)
    }

    /// Whether the client supports elicitation, and so can show a permission prompt.
    pub fn can_prompt(self) -> bool {
        !matches!(self, Self::ClaudeDesktop | Self::Gemini | Self::Opencode)
    }

    /// The placeholder that the client expands to the project's folder. Other clients start their servers inside the
    /// project.
    pub fn root_placeholder(self) -> Option<&'static str> {
        matches!(self, Self::Cursor | Self::Vscode).then_some("${workspaceFolder}")
    }

    /// Whether the client forwards an unset variable as an empty one.
    pub fn sends_unset_as_empty(self) -> bool {
        matches!(self, Self::Cursor | Self::Vscode | Self::Gemini)
    }

    /// The entry for a file whose content is `text`.
    pub fn entry(self, Launch { words, variables, timeout }: &Launch, text: &str) -> Map<String, Value> {
        let (command, args, timeout_ms) = (&words[0], &words[1..], timeout.as_millis() as u64);
        let names = |also: &[&[&'static str]]| -> Vec<&str> {
            variables
                .iter()
                .map(String::as_str)
                .chain(also.concat().into_iter().filter(|name| !variables.contains(*name)))
                .collect()
        };
        // Null removes any machine-specific folder variables that an existing entry holds.
        let env = |names: Vec<&str>, prefix: &str| -> Map<_, _> {
            let forwarded = names.into_iter().map(|name| (name.into(), format!("${{{prefix}{name}}}").into()));
            FOLDER_VARIABLES.map(|name| (name.into(), Value::Null)).into_iter().chain(forwarded).collect()
        };
        let entry = match self {
            // Claude Code and opencode pass on their whole environment. Claude Code needs no timeout, as it waits for
            // hours.
            Self::ClaudeCode => json!({ "type": "stdio", "command": command, "args": args, "env": env(vec![], "") }),
            Self::Opencode => {
                let timeout = match uses_opencode_2_layout(text) {
                    true => json!({ "catalog": timeout_ms, "execution": timeout_ms }),
                    false => json!(timeout_ms),
                };
                json!({ "type": "local", "command": words, "timeout": timeout, "environment": env(vec![], "") })
            }
            Self::Cursor => json!({ "command": command, "args": args, "env": env(names(&[]), "env:") }),
            Self::Vscode => {
                json!({ "type": "stdio", "command": command, "args": args, "env": env(names(&[]), "env:") })
            }
            Self::Gemini => {
                let env = env(names(&[&NETWORK_VARIABLES]), "");
                json!({ "command": command, "args": args, "timeout": timeout_ms, "env": env })
            }
            Self::Codex => {
                let names = names(&[&FOLDER_VARIABLES, &DESKTOP_VARIABLES, &NETWORK_VARIABLES]);
                json!({ "command": command, "args": args, "tool_timeout_sec": timeout.as_secs(), "env_vars": names })
            }
            Self::ClaudeDesktop => {
                let folder = |name| std::env::var(name).ok().filter(|folder| Path::new(folder).is_absolute());
                let env: Map<_, _> =
                    FOLDER_VARIABLES.iter().filter_map(|name| Some(((*name).into(), folder(name)?.into()))).collect();
                json!({ "command": command, "args": args, "env": env })
            }
        };
        entry.as_object().cloned().unwrap_or_default()
    }
}

/// Whether the file already uses opencode 2's layout. opencode 2 reads either, but early versions of opencode 1 read
/// only their own.
fn uses_opencode_2_layout(text: &str) -> bool {
    let config: Value = parse_jsonc(text).unwrap_or_default();
    config["mcp"]["servers"].as_object().is_some_and(|servers| servers.values().all(Value::is_object))
}
