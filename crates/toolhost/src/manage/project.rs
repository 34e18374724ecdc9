//! A project as it is on disk, with nothing of it running.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolhost_core::audit::AuditReader;
use toolhost_policy::{Folder, Policy, Store};

use super::{Approvals, Error, Secrets, Trust};

/// A project's folders, and what is stored about it.
///
/// [`Host::project`](crate::Host::project) gives a host's. [`HostBuilder::project`](crate::HostBuilder::project) finds
/// one without running any of its code.
///
/// ```no_run
/// # fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let project = toolhost::Host::builder().root("some/project").project()?;
/// let failures = toolhost::audit::Query { failed: true, limit: Some(10), ..Default::default() };
/// for entry in project.audit().newest(&failures)? {
///     println!("{} {}", entry.time, entry.tool);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Project(pub(crate) Arc<toolhost_policy::Project>);

impl Project {
    /// The project's folder, with links resolved.
    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// The git root, else the root.
    pub fn worktree(&self) -> &Path {
        &self.0.worktree
    }

    /// Whether the root was not given explicitly, and is the home folder or above it. Tools then read nothing without a
    /// grant.
    pub fn fell_back_to_home(&self) -> bool {
        self.0.fell_back_to_home
    }

    /// The folder given to [`HostBuilder::tool_folder`](crate::HostBuilder::tool_folder), with links resolved.
    pub fn tool_folder(&self) -> Option<&Path> {
        self.0.extra_tools.as_deref()
    }

    /// Every folder that code is loaded from, existing or not: tools, strongest first, then hooks, then plugins.
    pub fn code_folders(&self) -> Vec<Folder> {
        self.0.folders()
    }

    /// The person's home folder.
    pub fn home(&self) -> &Path {
        &self.0.dirs.home
    }

    /// Where the person's configuration and their tools for every project are.
    pub fn config_folder(&self) -> &Path {
        &self.0.dirs.config
    }

    /// Where toolhost keeps what can be made again.
    pub fn cache_folder(&self) -> &Path {
        &self.0.dirs.cache
    }

    /// Where `path` leads from the root, through any links, whether or not anything is there.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        toolhost_policy::resolve_path(&self.0.root.join(path))
    }

    /// `path` as it is shown to people: from the root when inside it, else from `~`.
    pub fn display_path(&self, path: &Path) -> String {
        self.0.display_path(path)
    }

    /// `path` from the root, if it is in the worktree and so the same in every clone.
    pub fn portable_path(&self, path: &Path) -> Option<PathBuf> {
        let shared =
            self.root().ancestors().find(|up| path.starts_with(up)).filter(|up| up.starts_with(self.worktree()))?;
        let up = self.root().strip_prefix(shared).ok()?.iter().map(|_| Path::new(".."));
        let relative: PathBuf = up.chain(path.strip_prefix(shared).ok()?.iter().map(Path::new)).collect();
        Some(if relative.as_os_str().is_empty() { ".".into() } else { relative })
    }

    /// A `toolhost` command line, with the flags that it needs to mean this project from the working directory.
    pub fn command(&self, command: &str) -> String {
        self.0.command(command)
    }

    /// Reads the audit log.
    pub fn audit(&self) -> AuditReader {
        AuditReader::merging(self.0.audit_logs())
    }

    /// The file that the audit log is being written to. Older records are in rotated files beside it.
    pub fn audit_file(&self) -> PathBuf {
        self.0.audit_log()
    }

    /// The requests that are waiting for a person.
    pub fn approvals(&self) -> Approvals {
        Approvals(toolhost_core::Approvals::new(&self.0))
    }

    /// The secrets that this project's tools can be granted. All projects with one home folder share them.
    pub fn secrets(&self) -> Secrets {
        Secrets::in_folders(&self.0.dirs)
    }

    /// Reads what the project would grant and run, for a person to review.
    pub fn trust(&self) -> Trust {
        Trust(Policy::load(&self.0))
    }

    /// Withdraws all trust from the project.
    pub fn distrust(&self) -> Result<(), Error> {
        Store::new(&self.0).distrust().map_err(Error::failed)
    }
}
