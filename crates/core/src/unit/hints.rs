//! Turns the hints from a scan of a file's code into the needs that its first prompt lists.

use std::path::Path;

use toolhost_policy::{Capabilities, Endpoint, Grants, Need, Policy, Template, Variable, looks_secret};
use toolhost_protocol::Hint;

pub fn need_behind(hint: &Hint, policy: &Policy, held: &Grants) -> Option<Need> {
    let project = policy.project();
    let parse = |kind, text: &str, base: &Path| Need::parse(kind, text, base, &project.dirs.home).ok();
    match hint {
        Hint::Variable(name) => Some(Need::Env(name.clone())),
        Hint::Secret(key) => Some(Need::Secret(key.clone())),
        Hint::Url(url) => endpoint(url).map(Need::Net),
        Hint::Program(program) => parse("run", program, &project.root),
        Hint::Command(word) => parse("run", word, &project.root).filter(|_| word.contains('/') || is_on_path(word)),
        // A person who grants programs one by one has chosen that over a shell.
        Hint::Shell(shell) => (!held.iter().any(|need| matches!(need, Need::Run(_)))).then(|| Need::Run(shell.clone())),
        // Code that only looks whether a file is there should not ask for one that is not.
        Hint::Read(path) => {
            parse("read", path, &project.root).filter(|need| matches!(need, Need::Read(path) if path.exists()))
        }
        Hint::Write(path) => parse("write", path, &project.root),
        Hint::VaultWrite(path) => policy.config().vault.as_ref().and_then(|vault| parse("write", path, vault)),
    }
}

fn is_on_path(name: &str) -> bool {
    toolhost_confine::Finder::from_env(Vec::new()).find_trusted(name, |_| false).is_some()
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
