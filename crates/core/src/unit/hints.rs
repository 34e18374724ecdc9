//! Turns the hints from a scan of a file's code into the needs that its first prompt lists.

use std::path::Path;

use toolhost_policy::{Capabilities, Endpoint, Grants, Need, Policy, Template, Variable, looks_secret};
use toolhost_protocol::Hint;

/// Commands that Bun's shell (`runtime-js/src/bun/shell`) has built in, but that other shells run as programs.
const BUILT_INTO_BUN: [&str; 10] = ["basename", "dirname", "ls", "mkdir", "mv", "rm", "seq", "touch", "which", "yes"];

pub fn needs_behind(hint: &Hint, policy: &Policy) -> Vec<Need> {
    let project = policy.project();
    let parse = |kind, text: &str, base: &Path| Need::parse(kind, text, base, &project.dirs.home).ok();
    let one = match hint {
        Hint::Variable(name) => Some(Need::Env(name.clone())),
        Hint::Secret(key) => Some(Need::Secret(key.clone())),
        Hint::Url(url) => endpoint(url).map(Need::Net),
        Hint::Program(program) => parse("run", program, &project.root),
        Hint::CommandLine(line) | Hint::BunLine(line) => {
            let mut programs = leading_programs(line);
            programs.retain(|program| !(matches!(hint, Hint::BunLine(_)) && BUILT_INTO_BUN.contains(&&**program)));
            return programs.iter().filter_map(|program| parse("run", program, &project.root)).collect();
        }
        // Code that only looks whether a file is there should not ask for one that is not.
        Hint::Read(path) => {
            parse("read", path, &project.root).filter(|need| matches!(need, Need::Read(path) if path.exists()))
        }
        Hint::Write(path) => parse("write", path, &project.root),
        Hint::VaultWrite(path) => policy.config().vault.as_ref().and_then(|vault| parse("write", path, vault)),
    };
    one.into_iter().collect()
}

/// The programs that a line starts with, and those right after a `|`, `&&` or `;`. Like every hint, they only fill the
/// first prompt: each program is checked as it starts.
fn leading_programs(line: &str) -> Vec<String> {
    const BUILT_INTO_SHELLS: [&str; 7] = ["[", "echo", "false", "printf", "pwd", "test", "true"];
    let words: Vec<_> = line.split_whitespace().collect();
    let commands = words.split_inclusive(|word| matches!(*word, "|" | "||" | "&&") || word.ends_with(';'));
    let firsts = commands.filter_map(|words| words.iter().find(|word| !word.contains('=')));
    let finder = toolhost_confine::Finder::from_env(Vec::new());
    let is_program = |word: &&str| match word.contains('/') {
        true => word.chars().all(|c| c.is_alphanumeric() || "./_-".contains(c)),
        false => !BUILT_INTO_SHELLS.contains(word) && finder.find_trusted(word, |_| false).is_some(),
    };
    firsts.map(|word| word.trim_end_matches(';')).filter(is_program).map(str::to_owned).collect()
}

/// The endpoint of a hinted URL. Variables are filled in, since most tools take their server from one. Only the host is
/// shown.
fn endpoint(url: &str) -> Option<Endpoint> {
    let url = Template::parse(url).render(&mut |variable| match variable {
        Variable::Env(name) if !looks_secret(name) => Ok(std::env::var(name).ok()),
        _ => Ok(None),
    });
    let url = url::Url::parse(&url.ok()?).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss"))?;
    // A guess never proposes a wildcard.
    Some(Endpoint::from_url(&url)).filter(|endpoint| !endpoint.host.contains('*'))
}

/// `needs` without those that another of them already covers.
pub fn without_redundant(needs: Grants, held: &Capabilities) -> Vec<Need> {
    let is_redundant = |need: &Need| {
        let mut wider = needs.iter().filter(|other| *other != need && !need.covers(other));
        wider.any(|wider| held.with([wider.clone()]).check_socket(need).is_allowed())
    };
    needs.iter().filter(|need| !is_redundant(need)).cloned().collect()
}
