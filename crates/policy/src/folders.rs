//! Which files of a folder are loaded.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use regex::Regex;
use serde_json::Value;

use crate::config::read_text;
use crate::paths::normalize;
use crate::project::{FileKind, Folder, LOADED_EXTENSIONS, is_absent};

const INDEX_FILES: [&str; 2] = ["index.ts", "index.js"];
/// Further extensions that are loaded for hooks. Skipping a hook because of its extension would let through the calls
/// that it guards.
const MORE_HOOK_EXTENSIONS: [&str; 4] = ["cts", "cjs", "tsx", "jsx"];

impl Folder {
    /// The files to load, sorted by name. A missing folder is empty; a dangling link is listed, to be reported.
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = self.files_in(&self.path)?;
        files.extend(self.packages().iter().flat_map(|package| self.entries_of(package)));
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// Whether a file of this name is loaded.
    pub fn loads(name: &str) -> bool {
        is_code(name, &LOADED_EXTENSIONS)
    }

    /// Whether `file` is directly in this folder or, if the folder can hold packages, anywhere beneath it.
    pub fn holds(&self, file: &Path) -> bool {
        file.parent() == Some(&self.path) || self.has_packages() && file.starts_with(&self.path)
    }

    /// The name of the package that `file` is in, if it is in one.
    pub(crate) fn package_of<'a>(&self, file: &'a Path) -> Option<&'a str> {
        file.strip_prefix(&self.path).ok()?.parent()?.iter().next()?.to_str()
    }

    /// The files, existing or not, that decide what its packages load.
    pub(crate) fn package_files(&self) -> Vec<PathBuf> {
        let within = |package: PathBuf| {
            let manifest = package.join("package.json");
            let declared = self.declared_by(&package).into_iter();
            INDEX_FILES.map(|name| package.join(name)).into_iter().chain([manifest]).chain(declared)
        };
        self.packages().into_iter().flat_map(within).collect()
    }

    /// Whether subfolders are loaded too. pi and opencode 2 load a subfolder as one extension or plugin.
    fn has_packages(&self) -> bool {
        matches!(self.kind, FileKind::Plugin | FileKind::Extension)
    }

    pub(crate) fn packages(&self) -> Vec<PathBuf> {
        if self.has_packages() { subfolders(&self.path) } else { Vec::new() }
    }

    fn files_in(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(folder) {
            Err(error) if is_absent(&error) => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut files = Vec::new();
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if Self::loads(&name) || self.kind == FileKind::Hook && is_code(&name, &MORE_HOOK_EXTENSIONS) {
                let (kind, path) = (entry.file_type()?, entry.path());
                if kind.is_file() || kind.is_symlink() && path.metadata().map_or(true, |target| target.is_file()) {
                    files.push(path);
                }
            }
        }
        Ok(files)
    }

    fn entries_of(&self, package: &Path) -> Vec<PathBuf> {
        let expand = |path: PathBuf| match index_of(&path) {
            Some(index) => vec![index],
            None if path.is_dir() => {
                let nested = subfolders(&path).into_iter().filter_map(|folder| index_of(&folder));
                self.files_in(&path).unwrap_or_default().into_iter().chain(nested).collect()
            }
            None => Vec::from_iter(path.is_file().then_some(path)),
        };
        let mut entries: Vec<_> = self.declared_by(package).into_iter().flat_map(expand).collect();
        if entries.is_empty() {
            entries.extend(index_of(package));
        }
        // opencode 1 loads no subfolders, so its plugins keep helper modules in them. Only a default export marks a
        // plugin.
        entries.retain(|entry| self.kind != FileKind::Plugin || has_default_export(entry));
        entries
    }

    /// The files and folders inside `package` that its `package.json` says to load.
    fn declared_by(&self, package: &Path) -> Vec<PathBuf> {
        const PLUGIN_ENTRIES: [&str; 6] =
            ["/exports/.~1server", "/exports/.", "/exports/./import", "/exports/./default", "/exports", "/main"];
        let text = read_text(&package.join("package.json")).ok().flatten().unwrap_or_default();
        let manifest: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        let written: Vec<&str> = match self.kind {
            FileKind::Extension => {
                manifest["pi"]["extensions"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
            }
            _ => Vec::from_iter(PLUGIN_ENTRIES.iter().find_map(|key| manifest.pointer(key)?.as_str())),
        };
        written
            .into_iter()
            .map(|path| normalize(&package.join(path)))
            .filter(|path| path.starts_with(package))
            .collect()
    }
}

fn is_code(name: &str, extensions: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    name.rsplit_once('.').is_some_and(|(stem, extension)| {
        let is_declaration = stem.ends_with(".d") && extension.ends_with("ts");
        let is_left_out = name.starts_with('.') || is_declaration || name.contains(".test.") || name.contains(".spec.");
        extensions.contains(&extension) && !is_left_out
    })
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let named = entries
        .filter(|entry| entry.file_name() != "node_modules" && !entry.file_name().to_string_lossy().starts_with('.'));
    named.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}

fn index_of(folder: &Path) -> Option<PathBuf> {
    INDEX_FILES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// Whether `file` seems to have a default export. An unreadable file counts as having one, so that loading it reports
/// the error.
fn has_default_export(file: &Path) -> bool {
    static EXPORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"export\s*(\{[^}]*)?\bdefault\b").expect("a valid pattern"));
    read_text(file).ok().flatten().is_none_or(|code| EXPORT.is_match(&code))
}
