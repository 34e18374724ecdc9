//! The folders that belong to one mounted server.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::paths::resolve_beneath;
use crate::project::{Project, Scope};
use crate::rules::mounted_name;
use crate::text::digest;

/// A server's own folder. The server reads all of it with no grant, and no other server or tool does.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct ServerFolders(PathBuf);

impl ServerFolders {
    /// A server from the user's own configuration has the same folder in every project.
    pub(crate) fn new(project: &Project, name: &str, scope: Scope) -> Self {
        let root = if scope == Scope::Project { project.root.as_os_str().as_encoded_bytes() } else { &[] };
        Self(Self::parent(project).join(mounted_name(name, &digest(&[name.as_bytes(), root])[..12])))
    }

    /// The folder that holds every server's folder. It is beside toolhost's data folder and not inside it, because the
    /// kernel hides that one from every sandbox.
    pub(crate) fn parent(project: &Project) -> PathBuf {
        resolve_beneath(&project.dirs.home, &project.dirs.data.with_file_name("toolhost-servers"))
    }

    /// The folder for the server's persistent data.
    pub fn data(&self) -> PathBuf {
        self.0.join("data")
    }

    /// The folder for what `npx` or `uvx` downloads for the server.
    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    /// Holds a folder for each copy of its package that the host has installed.
    pub fn packages(&self) -> PathBuf {
        self.0.join("packages")
    }

    pub(crate) fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.0)
    }

    /// Whether the server may write `path`. The folders themselves and the installer's files are excluded, because the
    /// host uses them and the server could replace them with links.
    pub(crate) fn is_writable(&self, path: &Path) -> bool {
        let names: Vec<_> = path.strip_prefix(&self.0).into_iter().flatten().collect();
        match names[..] {
            [top, _, ..] if top == "data" || top == "cache" => true,
            [top, _, modules, name, ref inside @ ..] if top == "packages" && modules == "node_modules" => {
                let is_scope = name.as_encoded_bytes().starts_with(b"@");
                inside.len() > usize::from(is_scope) && !name.as_encoded_bytes().starts_with(b".")
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_writes_inside_its_folders_and_never_in_place_of_one() {
        let folders = ServerFolders("/own".into());
        for (path, is_writable) in [
            ("/own/data/notes.json", true),
            ("/own/cache/npm/x", true),
            ("/own/packages/1/node_modules/@a/b/memory.jsonl", true),
            ("/own/packages/1/node_modules/b/memory.jsonl", true),
            ("/own/data", false),
            ("/own/packages/1/package.json", false),
            ("/own/packages/1/node_modules/@a/b", false),
            ("/own/packages/1/node_modules/.bin/b", false),
            ("/owner/data/x", false),
        ] {
            assert_eq!(folders.is_writable(Path::new(path)), is_writable, "{path}");
        }
    }
}
