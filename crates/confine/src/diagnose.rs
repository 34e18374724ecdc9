//! Guessing, from a failed program's last words, which grant it lacked.

use std::path::Path;

use toolhost_policy::{Capabilities, Endpoint, Need, Verdict, resolve_path};

use crate::profile::DATA;

const MAX_GUESSES: usize = 4;
const MAX_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 2048;

const UNWRITABLE: [&str; 3] = ["read-only file system", "erofs", "resource busy"];
/// A closed file is covered by a device, which is what git complains of.
const REFUSED: [&str; 5] =
    ["permission denied", "eacces", "operation not permitted", "unsupported file type", "only add regular files"];
/// What is not granted is absent from a program's view.
const ABSENT: [&str; 7] =
    ["no such file", "enoent", "not found", "cannot find", "cannot open", "does not exist", "directory nonexistent"];
const UNRESOLVED: [&str; 4] =
    ["eai_again", "could not resolve host", "could not translate host name", "getaddrinfo enotfound"];

/// The grants whose lack most likely made a confined program fail, judged by the end of its standard error.
///
/// The text is the program's own, so these are suggestions for a person, never grounds to allow anything.
pub fn likely_blocked(stderr_tail: &str, capabilities: &Capabilities, cwd: &Path) -> Vec<Need> {
    let mut needs: Vec<Need> = Vec::new();
    for line in stderr_tail.lines().rev().take(MAX_LINES).filter(|line| line.len() <= MAX_LINE_BYTES) {
        let need = guess(line, cwd).find(|need| capabilities.check(need) == Verdict::Ask);
        needs.extend(need.filter(|need| !needs.iter().any(|known| known.covers(need))).map(|need| widen(need, cwd)));
    }
    needs.dedup();
    needs.truncate(MAX_GUESSES);
    needs
}

fn guess<'a>(line: &'a str, cwd: &'a Path) -> impl Iterator<Item = Need> + 'a {
    let lower = line.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let (unwritable, refused, absent) = (says(&UNWRITABLE), says(&REFUSED), says(&ABSENT));
    let unresolved = says(&UNRESOLVED);
    let creating = says(&["create", "mkdir", "touch"]);
    subjects(line).filter_map(move |(subject, quoted)| {
        if unresolved {
            return Endpoint::parse(subject).ok().filter(|host| host.host.contains('.')).map(Need::Net);
        }
        let path = resolve_path(&cwd.join(subject));
        let is_system = DATA.system.read.iter().any(|system| path.starts_with(system));
        if is_system || path.starts_with("/proc") || path.starts_with("/dev") {
            return None;
        }
        let could_be_made = path.parent().is_some_and(Path::is_dir) && (quoted || subject.contains(['/', '.']));
        match path.exists() {
            exists if unwritable && (exists || could_be_made) => Some(Need::Write(path)),
            false if absent && creating && could_be_made => Some(Need::Write(path)),
            true if absent || refused => Some(Need::Read(path)),
            _ => None,
        }
    })
}

/// What a line might be about: quoted text first, then words, the last first.
fn subjects(line: &str) -> impl Iterator<Item = (&str, bool)> {
    let quoted = line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2).map(|text| (text, true));
    let words = line.split_whitespace().rev().map(|word| word.trim_matches([':', ',', '(', ')', '\'', '"', '`']));
    let words = words.map(|word| (word.strip_suffix('.').unwrap_or(word), false));
    quoted.chain(words).filter(|(text, _)| !text.is_empty())
}

/// A lock file inside `.git` is only the first thing that git would write.
fn widen(need: Need, cwd: &Path) -> Need {
    match need {
        Need::Write(path) if path.extension().is_some_and(|extension| extension == "lock") => {
            let Some(git) = path.ancestors().find(|folder| folder.ends_with(".git")) else { return Need::Write(path) };
            // A linked worktree or a submodule keeps its data elsewhere, and a grant on the worktree opens that.
            let is_worktree = |folder: &&Path| git.parent() == Some(folder) || folder.join(".git").is_file();
            Need::Write(cwd.ancestors().find(is_worktree).unwrap_or(&path).to_owned())
        }
        need => need,
    }
}
