//! `toolhost install`: adds this project's server to a client's configuration.

mod edit;

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::{Map, Value, json};
use toolhost::manage::Project;
use toolhost::text::{parse_jsonc, shell_quote};

use crate::cli::Global;
use crate::exit::Usage;
use crate::output;

/// Clients start servers with few variables, and without these a server would look for grants in other folders.
const FOLDER_VARIABLES: [&str; 4] = ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"];

#[derive(clap::Args)]
pub struct Args {
    /// The client
    #[arg(ignore_case = true)]
    client: Client,
    /// Print the entry, and change no file
    #[arg(long)]
    print: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Codex,
    Gemini,
    Opencode,
}

impl Client {
    /// The project's own file where the client reads one, else the user's.
    fn file(self, project: &Project) -> PathBuf {
        let (root, home) = (project.root(), project.home());
        match self {
            Self::ClaudeCode => root.join(".mcp.json"),
            Self::Cursor => root.join(".cursor/mcp.json"),
            Self::Vscode => root.join(".vscode/mcp.json"),
            Self::Gemini => root.join(".gemini/settings.json"),
            Self::Opencode => {
                let strongest_first = [".opencode/opencode.jsonc", ".opencode/opencode.json", "opencode.jsonc"];
                root.join(strongest_first.into_iter().find(|file| root.join(file).exists()).unwrap_or("opencode.json"))
            }
            Self::Codex => folder_variable("CODEX_HOME").map_or(home.join(".codex"), PathBuf::from).join("config.toml"),
            Self::ClaudeDesktop => match cfg!(target_os = "macos") {
                true => home.join("Library/Application Support/Claude/claude_desktop_config.json"),
                false => project.config_folder().with_file_name("Claude").join("claude_desktop_config.json"),
            },
        }
    }

    /// Such a client has one configuration for all projects, and lists a server's tools only when it starts.
    fn is_global(self) -> bool {
        matches!(self, Self::ClaudeDesktop | Self::Codex)
    }

    fn entry(self, words: &[String]) -> Map<String, Value> {
        let env: Map<_, _> =
            FOLDER_VARIABLES.iter().filter_map(|name| Some(((*name).into(), folder_variable(name)?.into()))).collect();
        let (command, args) = (json!(words[0]), json!(words[1..]));
        let (mut fields, env_key) = match self {
            Self::Opencode => (vec![("type", json!("local")), ("command", json!(words))], "environment"),
            Self::ClaudeCode | Self::Vscode => {
                (vec![("type", json!("stdio")), ("command", command), ("args", args)], "env")
            }
            _ => (vec![("command", command), ("args", args)], "env"),
        };
        fields.extend((!env.is_empty()).then(|| (env_key, env.into())));
        fields.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }

    /// `text` with the entry in it, and the entry that was there before.
    fn edit(self, text: &str, entry: &Map<String, Value>) -> anyhow::Result<edit::Edited> {
        match self {
            Self::Codex => edit::toml(text, "mcp_servers", entry),
            Self::Vscode => edit::json(text, &["servers"], entry),
            Self::Opencode if uses_opencode_2_layout(text) => edit::json(text, &["mcp", "servers"], entry),
            Self::Opencode => edit::json(text, &["mcp"], entry),
            _ => edit::json(text, &["mcpServers"], entry),
        }
    }
}

/// opencode 2 reads either layout, and opencode 1 only its own.
fn uses_opencode_2_layout(text: &str) -> bool {
    let config: Value = parse_jsonc(text).unwrap_or_default();
    config["mcp"]["servers"].as_object().is_some_and(|servers| servers.values().all(Value::is_object))
}

fn folder_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|folder| Path::new(folder).is_absolute())
}

pub fn run(global: &Global, Args { client, print }: Args) -> anyhow::Result<()> {
    let project = global.project()?;
    // Spelling this root out would let every tool read the whole home folder.
    if project.fell_back_to_home() {
        return Err(Usage::new("this is not a project's folder; run this inside one, or give --root").into());
    }
    let words = command_line(&project, client)?;
    let entry = client.entry(&words);
    if print {
        return Ok(output::print(&client.edit("", &entry)?.text)?);
    }

    let file = client.file(&project);
    let (shown, target) = (project.display_path(&file), project.resolve(&file));
    let unchanged = |why: String| {
        Usage::new(format!("{shown} was not changed: {why}. Fix that, or add the entry that `--print` shows"))
    };
    if !client.is_global() && !target.starts_with(project.worktree()) {
        return Err(unchanged(format!("it is a link to {}, outside the project", target.display())).into());
    }
    let before = match fs::read_to_string(&target) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            return Err(unchanged("it is not UTF-8 text".into()).into());
        }
        read => read.with_context(|| format!("cannot read {shown}"))?,
    };
    let edited = client.edit(&before, &entry).map_err(|error| unchanged(error.to_string()))?;
    if edited.text == before {
        output::tell(&format!("{shown} already has this project's server."));
        return Ok(());
    }
    replace(&target, &edited.text).with_context(|| format!("cannot write {shown}"))?;

    let command: Vec<_> = words.iter().map(|word| shell_quote(word)).collect();
    output::tell(&format!("Added `toolhost` to {shown}:\n  {}", command.join(" ")));
    if let Some(replaced) = edited.replaced {
        output::tell(&format!("It replaces:\n  {replaced}"));
    }
    let has_opencode_tools =
        ["tools", "tool"].iter().any(|folder| project.root().join(".opencode").join(folder).is_dir());
    if client == Client::Opencode && has_opencode_tools {
        output::tell(
            "note: opencode 1 also runs the files in .opencode/tools itself, with no sandbox; move them to .toolhost/tools",
        );
    }
    output::tell("Restart the client to connect.");
    Ok(())
}

/// Every path is spelled out, since clients start servers in any folder and with a bare `PATH`.
fn command_line(project: &Project, client: Client) -> anyhow::Result<Vec<String>> {
    let own = std::env::current_exe()?.canonicalize()?;
    // A package manager's link outlives the versioned file that it points to.
    let links = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join("toolhost"))
        .collect::<Vec<_>>();
    let program = links.into_iter().find(|link| link.is_absolute() && project.resolve(link) == own).unwrap_or(own);
    let text = |path: &Path| {
        let usable = path.to_str().filter(|text| !["${", "{env:", "{file:"].iter().any(|form| text.contains(form)));
        usable.map(str::to_owned).ok_or_else(|| {
            Usage::new(format!("a client would misread the path {}; rename that folder", path.display()))
        })
    };
    let mut words = vec![text(&program)?, "serve".into(), "--root".into(), text(project.root())?];
    if let Some(folder) = project.tool_folder() {
        words.extend(["--tools".into(), text(folder)?]);
    }
    words.extend(client.is_global().then(|| "--search".into()));
    Ok(words)
}

/// In one step, so that a crash or a full disk leaves the old file, and with the old file's permissions.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o644)).tempfile_in(folder)?;
    if let Ok(old) = file.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}
