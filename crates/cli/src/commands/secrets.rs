//! `toolhost secrets`. A value never comes from an argument, where shell history and `ps` would show it.

use std::io::{IsTerminal, Read};

use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};
use toolhost::manage::Secrets;

use crate::exit::Usage;
use crate::{input, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a secret, read from a hidden prompt or from standard input
    Set {
        /// Its key, such as jira.api_token
        key: String,
        /// Keep it in the owner-only file even where there is a keychain
        #[arg(long)]
        file: bool,
        /// Caught here, since clap's own error would print it.
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Vec<String>,
    },
    /// List the keys and where each is kept, never the values
    List,
    /// Forget a secret
    Remove {
        /// Its key
        key: String,
    },
}

pub fn run(command: Command) -> anyhow::Result<()> {
    let secrets = Secrets::of_user();
    match command {
        Command::Set { value, .. } if !value.is_empty() => Err(Usage::new(
            "a value is not taken as an argument, where others can see it. Type it at the prompt, or pipe it in",
        )
        .into()),
        Command::Set { key, file, .. } => set(&secrets, &key, file),
        Command::List => {
            let rows: Vec<_> = secrets.list()?.into_iter().map(|(key, place)| [key, place]).collect();
            if rows.is_empty() {
                output::tell("No secret is set. Set one with `toolhost secrets set KEY`.");
                return Ok(());
            }
            Ok(output::print(&output::table(&rows))?)
        }
        Command::Remove { key } => {
            if !secrets.remove(&key)? {
                return Err(Usage::new(format!(
                    "no secret is stored as `{key}`; `toolhost secrets list` shows the keys"
                ))
                .into());
            }
            output::tell(&format!("Removed {key}."));
            note_variable(&key);
            Ok(())
        }
    }
}

fn set(secrets: &Secrets, key: &str, in_file: bool) -> anyhow::Result<()> {
    Secrets::check_key(key)?;
    let value = read_value(key)?;
    let place = if in_file { secrets.set_in_file(key, &value) } else { secrets.set(key, &value) }?;
    output::tell(&format!("Stored {key} in {place}."));
    let least = Secrets::LEAST_MASKED_BYTES;
    if value.trim().len() < least {
        output::tell(&format!("note: a value shorter than {least} bytes cannot be masked in output"));
    }
    note_variable(key);
    Ok(())
}

pub fn read_value(key: &str) -> anyhow::Result<String> {
    if std::io::stdin().is_terminal() {
        let line = rpassword::prompt_password(format!("Value for {key} (hidden): "))?;
        if discard_rest_of_paste()? {
            let remedy = format!("toolhost secrets set {key} < FILE");
            return Err(
                Usage::new(format!("the prompt takes one line, so nothing was stored. For more: {remedy}")).into()
            );
        }
        return Ok(line);
    }
    let text = input::text(Secrets::MAX_BYTES, "encode a binary secret, as with base64")?;
    // The line end that `echo` or an editor adds is not part of a token. A key file of several lines stays as it is.
    let line = text.trim_end_matches(['\r', '\n']);
    Ok(if line.contains('\n') { &*text } else { line }.to_owned())
}

/// Discards pasted input after the first line, and returns whether there was any. The shell would otherwise run it and
/// keep it in its history.
fn discard_rest_of_paste() -> std::io::Result<bool> {
    let mut keyboard = std::io::stdin();
    let usual = tcgetattr(&keyboard)?;
    let mut brief = usual.clone();
    brief.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
    // Make a read end after a tenth of a second without input.
    (brief.special_codes[SpecialCodeIndex::VMIN], brief.special_codes[SpecialCodeIndex::VTIME]) = (0, 1);
    tcsetattr(&keyboard, OptionalActions::Now, &brief)?;
    let mut rest = Vec::new();
    let read = keyboard.read_to_end(&mut rest);
    tcsetattr(&keyboard, OptionalActions::Now, &usual)?;
    read.map(|_| !rest.trim_ascii().is_empty())
}

fn note_variable(key: &str) {
    let variable = Secrets::variable(key);
    if std::env::var_os(&variable).is_some_and(|value| !value.is_empty()) {
        output::tell(&format!("note: {variable} is set here, and is used before any stored value"));
    }
}
