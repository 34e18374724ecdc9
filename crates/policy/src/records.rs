//! Where the records of a project's calls are kept: outside it, so that git, `grep` and other tools never meet them.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::paths::resolve_beneath;
use crate::project::Project;
use crate::text::digest;

const LOG_NAME: &str = "audit.jsonl";

impl Project {
    /// The file that calls are logged in. Kition expects it in `.kition`, so it is there if that folder can be written.
    pub fn audit_log(&self) -> PathBuf {
        let can_write = |path: &Path| access(path, Access::WRITE_OK).is_ok();
        let is_writable = |log: &PathBuf| log.parent().is_some_and(can_write) && (!log.exists() || can_write(log));
        self.log_in(".kition").filter(is_writable).unwrap_or_else(|| self.log_in_state_folder())
    }

    /// Every log that may hold this project's calls. Release 0.1.0 wrote to `.toolhost`.
    pub fn audit_logs(&self) -> Vec<PathBuf> {
        // A project that several people share can hold someone else's log.
        let is_readable = |log: &PathBuf| !log.exists() || log.is_file() && access(log, Access::READ_OK).is_ok();
        let inside = [".toolhost", ".kition"].into_iter().filter_map(|folder| self.log_in(folder));
        inside.filter(is_readable).chain([self.log_in_state_folder()]).collect()
    }

    /// The folder that holds the whole text of results that were cut.
    pub fn output_folder(&self) -> PathBuf {
        self.dirs.state.join("output")
    }

    /// The log's path in one of the project's folders. `None` if the folder is missing, the root fell back to home, or
    /// the path has a link, with which a cloned repository could redirect the log to another file.
    fn log_in(&self, folder: &str) -> Option<PathBuf> {
        let folder = self.root.join(folder);
        let log = folder.join(LOG_NAME);
        (!self.fell_back_to_home && folder.is_dir() && resolve_beneath(&self.root, &log) == log).then_some(log)
    }

    fn log_in_state_folder(&self) -> PathBuf {
        let name = digest(&[self.root.as_os_str().as_encoded_bytes()]);
        self.dirs.state.join("audit").join(&name[..16]).join(LOG_NAME)
    }
}
