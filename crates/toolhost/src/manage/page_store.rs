//! Where a front end keeps a person's unfinished input.

use std::path::PathBuf;

use super::Error;
use crate::Host;

impl Host {
    /// The file in which the console keeps what was typed into it.
    pub fn page_store(&self) -> PageStore {
        let project = self.engine.project();
        let name = toolhost_policy::digest(&[project.root.as_os_str().as_encoded_bytes()]);
        let path = project.dirs.state.join("console").join(&name[..32]).with_extension("json");
        PageStore { host: self.clone(), path }
    }
}

/// One JSON text for each project, in an owner-only file that no tool can read. Made by [`Host::page_store`].
#[derive(Clone)]
pub struct PageStore {
    host: Host,
    path: PathBuf,
}

impl PageStore {
    /// `None` if nothing is stored, or it cannot be read.
    pub fn read(&self) -> Option<String> {
        std::fs::read_to_string(&self.path).ok()
    }

    /// Replaces what is stored. Secrets that the host knows of are masked.
    pub fn write(&self, json: &str) -> Result<(), Error> {
        toolhost_policy::write_atomic(&self.path, self.host.engine.masker().json(json).as_bytes())
            .map_err(|error| Error::failed(format!("cannot write {}: {error}", self.path.display())))
    }
}
