//! Guessing, from a failed program's last words, which grant it lacked.

use std::path::{Path, PathBuf};

use toolhost_policy::{Capabilities, Endpoint, Need, Verdict, resolve_path, scratch_folder};

use crate::plan::search;
use crate::profile::DATA;

/// A checkout can leave many files behind, and a grant for some of them helps nobody.
const MAX_GUESSES: usize = 32;
const MAX_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 2048;

const UNWRITABLE: [&str; 3] = ["read-only file system", "erofs", "resource busy"];
/// Where a closed file is covered only by a device, that is what git complains of.
const REFUSED: [&str; 5] =
    ["permission denied", "eacces", "operation not permitted", "unsupported file type", "only add regular files"];
/// What is not granted is absent from a program's view.
const ABSENT: [&str; 7] =
    ["no such file", "enoent", "not found", "cannot find", "cannot open", "does not exist", "directory nonexistent"];
const REMOVING: [&str; 7] =
    ["cannot remove", "cannot move", "cannot rename", "cannot delete", "unable to unlink", ", rmdir '", ", unlink '"];
const UNRESOLVED: [&str; 4] =
    ["eai_again", "could not resolve host", "could not translate host name", "getaddrinfo enotfound"];

/// The grants whose lack most likely made a confined program fail, judged by the end of its standard error.
///
/// The text is the program's own, so these are suggestions for a person, never grounds to allow anything.
pub fn likely_blocked(stderr_tail: &str, capabilities: &Capabilities, cwd: &Path, home: &Path) -> Vec<Need> {
    let mut needs: Vec<Need> = Vec::new();
    for line in stderr_tail.lines().rev().take(MAX_LINES).filter(|line| line.len() <= MAX_LINE_BYTES) {
        let can_be_granted = |need: &Need| capabilities.check(need) == Verdict::Ask;
        let guesses = lacking_program(line).into_iter().chain(guess(line, cwd));
        let guesses = guesses.filter(|need| !matches!(capabilities.check(need), Verdict::Waived(_)));
        let need = guesses
            .map(|need| folder_if_absent(need, capabilities))
            .find_map(|need| folder_instead(&need, line, home).into_iter().chain([need]).find(can_be_granted));
        needs.extend(need.filter(|need| !needs.iter().any(|known| known.covers(need))).map(|need| widen(need, cwd)));
    }
    needs.dedup();
    needs.truncate(MAX_GUESSES);
    needs
}

/// A program that a script starts sees its installation and its profile only if it is granted too.
fn lacking_program(line: &str) -> Option<Need> {
    if line.contains(".git/config") && line.contains("unable to access") {
        return Some(Need::Run("git".into()));
    }
    let name = line.strip_suffix(": command not found").or(line.strip_suffix(": not found"))?.rsplit(' ').next()?;
    let host_path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    let is_hidden = |file: PathBuf| !DATA.system.holds(&resolve_path(&file));
    (!name.contains('/') && search(name, &host_path).next().is_some_and(is_hidden)).then(|| Need::Run(name.into()))
}

fn guess<'a>(line: &'a str, cwd: &'a Path) -> impl Iterator<Item = Need> + 'a {
    let lower = line.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let (unwritable, refused, absent) = (says(&UNWRITABLE), says(&REFUSED), says(&ABSENT));
    let unresolved = says(&UNRESOLVED);
    let removing = says(&REMOVING);
    let creating = says(&["create", "mkdir", "touch"]);
    subjects(line, cwd).filter_map(move |(subject, quoted)| {
        if unresolved {
            return Endpoint::parse(subject).ok().filter(|host| host.host.contains('.')).map(Need::Net);
        }
        let path = resolve_path(&cwd.join(subject));
        if DATA.system.holds(&path) || path.starts_with("/proc") || path.starts_with("/dev") {
            return None;
        }
        // A recursive `mkdir` names the last folder, and fails at the first.
        let first_missing = path.ancestors().take_while(|folder| !folder.exists()).last();
        let path = first_missing.filter(|_| creating && quoted && path.starts_with(cwd)).unwrap_or(&path).to_owned();
        let could_be_made = path.parent().is_some_and(Path::is_dir) && (quoted || subject.contains(['/', '.']));
        match path.exists() {
            exists if unwritable && (exists || could_be_made && !removing) => Some(Need::Write(path)),
            false if absent && creating && could_be_made => Some(Need::Write(path)),
            true if absent || refused => Some(Need::Read(path)),
            _ => None,
        }
    })
}

/// What a line might be about: quoted text first, then words, the last first.
fn subjects<'a>(line: &'a str, cwd: &Path) -> impl Iterator<Item = (&'a str, bool)> + use<'a> {
    let quoted = line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2).map(|text| (text, true));
    // The words of a path with spaces are not paths.
    let words = spaced_path(line, cwd).map_or_else(|| line.split_whitespace().rev().collect(), |path| vec![path]);
    let words = words.into_iter().map(|word| word.trim_matches([':', ',', '(', ')', '\'', '"', '`']));
    let words = words.map(|word| (word.strip_suffix('.').unwrap_or(word), false));
    // Node prints `code: 'EROFS'` on a line of its own.
    quoted.chain(words).filter(|(text, _)| !matches!(*text, "" | "EROFS" | "EACCES" | "ENOENT"))
}

/// A path that runs through a real folder with a space in its name.
fn spaced_path<'a>(line: &'a str, cwd: &Path) -> Option<&'a str> {
    let starts = line.match_indices([' ', '\'', '"', '`', '‘']).map(|(at, mark)| at + mark.len());
    std::iter::once(0).chain(starts).map(|at| &line[at..]).find_map(|rest| {
        let (last, _) = rest.match_indices('/').take_while(|(at, _)| cwd.join(&rest[..*at]).is_dir()).last()?;
        let end = rest[last..].find([' ', '’']).map_or(rest.len(), |length| last + length);
        rest[..last].contains(' ').then_some(&rest[..end])
    })
}

/// A grant on a path does not let a program remove it, and one on a temporary name is never used again.
fn folder_instead(need: &Need, line: &str, home: &Path) -> Option<Need> {
    let Need::Write(path) = need else { return None };
    let folder = match REMOVING.iter().any(|phrase| line.contains(phrase)) {
        true => path.parent().filter(|folder| !home.starts_with(folder)),
        false => scratch_folder(path, home),
    };
    folder.map(|folder| Need::Write(folder.into()))
}

/// A granted file that was not there to be shown can be made only in a granted folder.
fn folder_if_absent(need: Need, capabilities: &Capabilities) -> Need {
    match &need {
        Need::Write(path) if capabilities.check(&need) == Verdict::Granted && !path.exists() => {
            Need::Write(path.parent().unwrap_or(path).into())
        }
        _ => need,
    }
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
