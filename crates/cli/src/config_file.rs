//! A configuration file that people also edit by hand.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use toolhost::manage::Project;

use crate::exit::Usage;

pub struct ConfigFile {
    /// Its path as people are shown it.
    pub shown: String,
    /// The path with symlinks resolved, so that a write replaces a link's target and not the link.
    target: PathBuf,
    /// What to do when it cannot be changed.
    remedy: &'static str,
}

impl ConfigFile {
    pub fn new(project: &Project, path: &Path, remedy: &'static str) -> Self {
        Self { shown: project.display_path(path), target: project.resolve(path), remedy }
    }

    pub fn unchanged(&self, why: impl Display) -> Usage {
        Usage::new(format!("{} was not changed: {why}. {}", self.shown, self.remedy))
    }

    /// Fails if the file resolves outside `worktree`. A symlink in a cloned repository could otherwise redirect a write
    /// to any of the user's files.
    pub fn check_is_within(&self, worktree: &Path) -> Result<(), Usage> {
        match self.target.starts_with(worktree) {
            true => Ok(()),
            false => Err(self.unchanged(format!("it is a link to {}, outside the project", self.target.display()))),
        }
    }

    /// Empty if there is no such file.
    pub fn read(&self) -> anyhow::Result<String> {
        match fs::read_to_string(&self.target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(self.unchanged("it is not UTF-8 text").into())
            }
            read => read.with_context(|| format!("cannot read {}", self.shown)),
        }
    }

    /// Replaces the file atomically, so that a crash or a full disk leaves the old one. Keeps the file's permissions.
    pub fn replace(&self, text: &str) -> anyhow::Result<()> {
        let write = || -> io::Result<()> {
            let folder = self.target.parent().unwrap_or(&self.target);
            fs::create_dir_all(folder)?;
            let mut draft =
                tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o644)).tempfile_in(folder)?;
            if let Ok(old) = self.target.metadata() {
                draft.as_file().set_permissions(old.permissions())?;
            }
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(&self.target)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", self.shown))
    }
}

/// `edited` with the byte order mark and line endings of `original`.
pub fn with_original_encoding(original: &str, edited: &str) -> String {
    let mark = if original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let edited = edited.trim_start_matches('\u{feff}');
    match original.contains("\r\n") {
        true => format!("{mark}{}", edited.replace("\r\n", "\n").replace('\n', "\r\n")),
        false => format!("{mark}{edited}"),
    }
}
