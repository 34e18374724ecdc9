//! Gets one commit's files from a repository, with the person's own git and credentials.
//!
//! Invariant: nothing is checked out, so no hook or filter of the repository runs.

use std::path::Path;
use std::process::Stdio;

use deno_semver::{Version, VersionReq};
use tokio::process::Command;

use crate::Error;

/// Leaves out `ext::`, which runs a command.
const PROTOCOLS: &str = "file:git:http:https:ssh";

/// A bare repository that exists for one download.
struct BareRepository<'a>(&'a Path);

/// The commit that `reference` names at `url`, and its files as a tar archive. `scratch` is an empty folder.
pub(crate) async fn archive(url: &str, reference: Option<&str>, scratch: &Path) -> Result<(String, Vec<u8>), Error> {
    let git = BareRepository(scratch);
    git.run(&["init", "--bare", "--template="]).await?;
    let reference = match reference.map(|reference| (reference, reference.strip_prefix("semver:"))) {
        Some((_, Some(range))) => git.newest_tag(url, range).await?,
        Some((reference, None)) => reference.into(),
        None => "HEAD".into(),
    };
    let revision = match git.run(&["fetch", "--depth=1", "--", url, &reference]).await {
        Ok(_) => "FETCH_HEAD",
        // Servers cannot fetch by abbreviated commit id, and some refuse single commits, so fetch everything.
        Err(_) if reference.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            git.run(&["fetch", "--tags", "--", url, "+refs/heads/*:refs/heads/*"]).await?;
            &reference
        }
        Err(error) => return Err(error),
    };
    let commit = git.run(&["rev-parse", "--verify", &format!("{revision}^{{commit}}")]).await;
    let commit = commit.map_err(|_| Error::Source(format!("the repository has no commit `{reference}`")))?;
    let commit = String::from_utf8_lossy(&commit).trim().to_owned();
    let files = git.run(&["archive", "--format=tar", "--prefix=package/", &commit]).await?;
    Ok((commit, files))
}

impl BareRepository<'_> {
    async fn newest_tag(&self, url: &str, range: &str) -> Result<String, Error> {
        let no_match = || Error::Source(format!("no tag of the repository matches `{range}`"));
        let wanted =
            VersionReq::parse_from_npm(range).ok().filter(|wanted| wanted.tag().is_none()).ok_or_else(no_match)?;
        let listing = self.run(&["ls-remote", "--tags", "--refs", "--", url]).await?;
        let listing = String::from_utf8_lossy(&listing);
        let tags = listing.lines().filter_map(|line| Some(line.split_once("refs/tags/")?.1));
        let versions = tags.filter_map(|tag| Some((Version::parse_from_npm(tag).ok()?, tag)));
        let (_, tag) = versions.filter(|(version, _)| wanted.matches(version)).max().ok_or_else(no_match)?;
        Ok(format!("refs/tags/{tag}"))
    }

    async fn run(&self, arguments: &[&str]) -> Result<Vec<u8>, Error> {
        let mut command = Command::new("git");
        // A git hook that starts toolhost has these set for its own repository.
        for name in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            command.env_remove(name);
        }
        command.env("GIT_DIR", self.0).env("GIT_TERMINAL_PROMPT", "0").env("GIT_ALLOW_PROTOCOL", PROTOCOLS);
        let output = command.args(arguments).current_dir(self.0).stdin(Stdio::null()).kill_on_drop(true).output().await;
        let output = output.map_err(|error| Error::Source(format!("cannot run git: {error}; is it installed?")))?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(Error::Source(format!("git: {}", String::from_utf8_lossy(&output.stderr).trim()))),
        }
    }
}
