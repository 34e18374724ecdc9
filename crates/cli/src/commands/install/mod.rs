//! `toolhost install`: adds this project's server to a client's configuration.

mod client;
pub mod edit;
mod grants;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use toolhost::Host;
use toolhost::manage::Project;
use toolhost::text::shell_quote;

pub use self::client::Client;
use self::client::Launch;
use crate::cli::Global;
use crate::config_file::ConfigFile;
use crate::exit::Usage;
use crate::output;

/// Time for a person to answer prompts. It is added to a call's time limit, which is paused during a prompt.
const PROMPT_ALLOWANCE: Duration = Duration::from_secs(10 * 60);
const REMEDY: &str = "Fix that, or add the entry that `--print` shows";
/// How long to wait for package installs and mounted servers. One that hangs should not keep the entry from being
/// written.
const WAIT_FOR_TOOLS: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    /// The client
    #[arg(ignore_case = true)]
    client: Client,
    /// Print the entry, and change no file
    #[arg(long)]
    print: bool,
    /// Also allow every tool that has no rule yet, with what its code seems to need
    #[arg(long, conflicts_with = "print")]
    allow: bool,
}

/// Does what `toolhost install CLIENT` does.
pub async fn into_client(global: &Global, client: Client) -> anyhow::Result<()> {
    run(global, Args { client, print: false, allow: false }).await
}

/// Adds an entry that names no root to the person's own file, so that their servers reach the client in every project.
pub fn into_user_file(host: &Host, client: Client) -> anyhow::Result<()> {
    let project = host.project();
    let words = [own_path(&project)?, "serve".into()].into_iter().chain(client_flags(client)).collect();
    let launch =
        Launch { words, variables: host.permissions().variables(), timeout: host.call_timeout() + PROMPT_ALLOWANCE };
    write_entry(&ConfigFile::new(&project, &client.user_file(&project), REMEDY), client, &launch)
}

pub async fn run(global: &Global, Args { client, print, allow }: Args) -> anyhow::Result<()> {
    let project = global.project()?;
    // Passing the home folder as `--root` would let every tool read all of it.
    if project.fell_back_to_home() {
        return Err(Usage::new("this is not a project's folder; run this inside one, or give --root").into());
    }
    let words = command_line(&project, client, global.root.is_some())?;
    let host = global.host()?;
    let permissions = host.permissions();
    if tokio::time::timeout(WAIT_FOR_TOOLS, host.list_complete()).await.is_err() {
        output::tell(
            "note: some tools are still loading, so their needs are unknown; run this again once they are listed",
        );
    }
    let holders = permissions.list();
    let launch = Launch { words, variables: permissions.variables(), timeout: host.call_timeout() + PROMPT_ALLOWANCE };
    if print {
        return Ok(output::print(&with_entry(client, &launch, "")?.text)?);
    }

    let file = ConfigFile::new(&project, &client.file(&project), REMEDY);
    if !client.is_global() {
        file.check_is_within(project.worktree())?;
    }
    write_entry(&file, client, &launch)?;
    notes(&project, client, &launch).iter().for_each(|note| output::tell(&format!("note: {note}")));
    if allow || !client.can_prompt() {
        grants::offer(permissions, &holders, allow).await?;
    }
    if !client.can_prompt() {
        let watch = project.command("toolhost approve --watch");
        output::tell(&format!("To answer this client's questions as they come, keep this running: {watch}"));
    }
    Ok(())
}

fn with_entry(client: Client, launch: &Launch, text: &str) -> anyhow::Result<edit::Edited> {
    let (keys, entry) = (client.servers_key(text), client.entry(launch, text));
    if client == Client::Codex { edit::toml(text, keys[0], &entry) } else { edit::json(text, keys, &entry) }
}

fn write_entry(file: &ConfigFile, client: Client, launch: &Launch) -> anyhow::Result<()> {
    let before = file.read()?;
    let edited = with_entry(client, launch, &before).map_err(|error| file.unchanged(error))?;
    if edited.text == before {
        output::tell(&format!("{} already has this project's server.", file.shown));
        return Ok(());
    }
    file.replace(&edited.text)?;
    let command: Vec<_> = launch.words.iter().map(|word| shell_quote(word)).collect();
    output::tell(&format!("Added `toolhost` to {}:\n  {}", file.shown, command.join(" ")));
    if let Some(replaced) = edited.replaced {
        output::tell(&format!("It replaces:\n  {replaced}"));
    }
    output::tell("Restart the client to connect.");
    Ok(())
}

/// Notes on what the user must still do, because the entry cannot arrange it.
fn notes(project: &Project, client: Client, launch: &Launch) -> Vec<String> {
    let mut notes = Vec::new();
    if !client.is_global() && on_path().next().is_none() {
        notes.push("the entry finds `toolhost` on PATH, so that it can be committed, and it is not on yours".into());
    }
    let has_tools = |folder: &&str| project.root().join(".opencode").join(folder).is_dir();
    match client {
        Client::Opencode if ["tools", "tool"].iter().any(has_tools) => notes.push(
            "opencode 1 also runs the files in .opencode/tools itself, with no sandbox; move them to .toolhost/tools"
                .into(),
        ),
        Client::Codex => {
            notes.push("Codex reads this file once you have trusted the project in Codex".into());
            let global = client.user_file(project);
            if std::fs::read_to_string(&global).is_ok_and(|text| edit::toml_has_entry(&text, "mcp_servers")) {
                let shown = project.display_path(&global);
                notes.push(format!("{shown} also has a `toolhost` entry, which serves every other project; remove it"));
            }
        }
        Client::Gemini => {
            let has_dollar = |name: &&String| std::env::var(name).is_ok_and(|value| value.contains('$'));
            notes.extend(launch.variables.iter().filter(has_dollar).map(|name| {
                format!(
                    "Gemini CLI expands the `$` in the value of {name}; store that value with `toolhost secrets set`"
                )
            }));
        }
        Client::ClaudeDesktop if !launch.variables.is_empty() => {
            let names = Vec::from_iter(launch.variables.iter().map(String::as_str)).join(", ");
            notes.push(format!(
                "this client cannot forward variables; add those that you use to the entry's `env`: {names}"
            ));
        }
        _ => {}
    }
    notes
}

/// Each `toolhost` on PATH.
fn on_path() -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().map(|folder| folder.join("toolhost")).filter(|file| file.is_absolute() && file.is_file())
}

/// The command that starts the server. A project's file may be committed, so it gets no machine-specific path. A global
/// file gets absolute paths, since that client starts servers in any folder and with a minimal `PATH`.
fn command_line(project: &Project, client: Client, is_root_given: bool) -> anyhow::Result<Vec<String>> {
    let (program, root) = match client.root_placeholder() {
        _ if client.is_global() => (own_path(project)?, Some(path_text(project.root())?)),
        Some(placeholder) => ("toolhost".into(), Some(placeholder.into())),
        // Without `.toolhost`, the search for the project's root would pass this folder by.
        None if is_root_given && !project.root().join(".toolhost").is_dir() => ("toolhost".into(), Some(".".into())),
        None => ("toolhost".into(), None),
    };
    let mut words = vec![program, "serve".into()];
    words.extend(root.iter().flat_map(|root| ["--root".into(), root.clone()]));
    if let Some(folder) = project.tool_folder() {
        let folder = match project.portable_path(folder) {
            Some(relative) => Path::new(root.as_deref().unwrap_or_default()).join(path_text(&relative)?),
            None => path_text(folder)?.into(),
        };
        words.extend(["--tools".into(), folder.display().to_string()]);
    }
    words.extend(client_flags(client));
    Ok(words)
}

fn client_flags(client: Client) -> Vec<String> {
    let mut flags = Vec::new();
    if client == Client::Opencode || client.sends_unset_as_empty() {
        flags
            .extend(client.to_possible_value().iter().flat_map(|value| ["--client", value.get_name()]).map(Into::into));
    }
    flags.extend(client.ignores_list_changes().then(|| "--search".into()));
    flags
}

fn own_path(project: &Project) -> anyhow::Result<String> {
    let own = std::env::current_exe()?.canonicalize()?;
    // A package manager's link outlives the versioned file that it points to.
    Ok(path_text(&on_path().find(|link| project.resolve(link) == own).unwrap_or(own))?)
}

fn path_text(path: &Path) -> Result<String, Usage> {
    let usable = path.to_str().filter(|text| !["${", "{env:", "{file:"].iter().any(|form| text.contains(form)));
    usable
        .map(str::to_owned)
        .ok_or_else(|| Usage::new(format!("a client would misread the path {}; rename that folder", path.display())))
}
