//! The root, and where tools, hooks and configuration are found from it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::dirs::UserDirs;
use crate::paths::relative_text;
use crate::text::shell_quote;

/// The folders that make their parent a root.
pub(crate) const MARKERS: [&str; 3] = [".toolhost", ".kition", ".opencode"];
pub(crate) const LOADED_EXTENSIONS: [&str; 4] = ["ts", "mts", "js", "mjs"];
const TOOL_FOLDERS: [&str; 4] = [".toolhost/tools", ".kition/tools", ".opencode/tools", ".opencode/tool"];

/// One root, as seen by one person.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    /// Canonical.
    pub root: PathBuf,
    /// The git root, else the root.
    pub worktree: PathBuf,
    /// Nobody chose this root, and it is the home folder or above it: there are no free reads and no vault.
    pub fell_back_to_home: bool,
    pub dirs: UserDirs,
    /// The folder given by `--tools`.
    pub extra_tools: Option<PathBuf>,
    /// opencode starts the servers of its own files, so they are not mounted.
    pub is_served_to_opencode: bool,
}

/// A folder that was named but cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as the {role}: {cause}", path.display())]
pub struct ProjectError {
    role: &'static str,
    path: PathBuf,
    cause: io::Error,
}

/// What the files of a folder are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum FileKind {
    Tool,
    Hook,
    Plugin,
}

/// Who supplied a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    /// The project, which may be someone else's clone; also `--tools`.
    Project,
    /// The person, for every project.
    User,
}

/// A folder that code is loaded from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Folder {
    pub path: PathBuf,
    pub kind: FileKind,
    pub scope: Scope,
}

/// What a grant belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Source {
    /// A file, by its path as listed in its folder.
    File { path: PathBuf, scope: Scope },
    /// A tool that an embedding program registered.
    Native(String),
    /// A mounted server.
    Server(String),
}

/// The dialect of a configuration file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Opencode,
    KitionPermissions,
    KitionHooks,
    KitionServers,
    Toolhost,
}

/// A place where configuration may be.
#[derive(Clone, Debug)]
pub(crate) struct ConfigFile {
    pub path: PathBuf,
    pub format: Format,
    pub scope: Scope,
}

impl Project {
    /// Finds the project: `root` if given, else the nearest marked folder from `cwd` upward, else `cwd`.
    pub fn discover(
        root: Option<&Path>,
        tools: Option<&Path>,
        cwd: &Path,
        dirs: UserDirs,
    ) -> Result<Project, ProjectError> {
        let extra_tools = tools.map(|tools| existing_folder(&cwd.join(tools), "tool folder")).transpose()?;
        let start = existing_folder(&root.map_or_else(|| cwd.to_owned(), |root| cwd.join(root)), "root")?;
        let holds_home = |folder: &Path| dirs.home.starts_with(folder);
        // Dotfiles kept in git do not make the home folder every project's worktree.
        let git_root = start.ancestors().take_while(|up| !holds_home(up)).find(|up| up.join(".git").exists());
        // opencode and Kition keep their own settings in `~/.opencode` and `~/.kition`, which mark no project.
        let is_marked = |folder: &Path| match holds_home(folder) {
            false => MARKERS.iter().any(|marker| folder.join(marker).is_dir()),
            true if folder == dirs.home || folder != start || folder.parent().is_none() => false,
            true => TOOL_FOLDERS.iter().any(|tools| folder.join(tools).is_dir()),
        };
        let chosen = match root {
            Some(_) => Some(start.as_path()),
            None => start
                .ancestors()
                .take_while(|up| git_root.is_none_or(|git| up.starts_with(git)))
                .find(|up| is_marked(up)),
        };
        let root = chosen.unwrap_or(&start);
        Ok(Project {
            root: root.to_owned(),
            worktree: git_root.unwrap_or(root).to_owned(),
            fell_back_to_home: chosen.is_none() && holds_home(root),
            dirs,
            extra_tools,
            is_served_to_opencode: false,
        })
    }

    /// Every folder that code is loaded from, existing or not: tools, strongest first, then hooks, then plugins.
    pub fn folders(&self) -> Vec<Folder> {
        use {FileKind::*, Scope::*};
        let opencode = self.dirs.opencode();
        let mut folders: Vec<Folder> = Vec::with_capacity(14);
        let mut add = |path: PathBuf, kind, scope| {
            if !folders.iter().any(|known| known.path == path) {
                folders.push(Folder { path, kind, scope });
            }
        };
        self.extra_tools.iter().for_each(|path| add(path.clone(), Tool, Project));
        TOOL_FOLDERS.iter().for_each(|name| add(self.root.join(name), Tool, Project));
        add(self.dirs.config.join("tools"), Tool, User);
        add(opencode.join("tools"), Tool, User);
        add(opencode.join("tool"), Tool, User);
        add(self.root.join(".toolhost/hooks"), Hook, Project);
        add(self.dirs.config.join("hooks"), Hook, User);
        for (base, scope) in [(self.root.join(".opencode"), Project), (opencode, User)] {
            add(base.join("plugins"), Plugin, scope);
            add(base.join("plugin"), Plugin, scope);
        }
        folders
    }

    /// Every file, existing or not, whose change calls for loading the policy again. The project's hook and plugin
    /// folders are among them, since a new file there waits for trust.
    pub fn policy_files(&self) -> Vec<PathBuf> {
        let configuration = self.config_files().into_iter().map(|file| file.path);
        let stores = [self.dirs.grants_file(), self.dirs.trust_file()];
        let folders = self.folders_needing_trust().map(|folder| folder.path);
        configuration.chain(self.npmrc_files()).chain(stores).chain(folders).collect()
    }

    /// `command` with the flags that it needs to mean this project. Clients start servers anywhere, with `--root`.
    pub fn command(&self, command: &str) -> String {
        let is_here = std::env::current_dir().is_ok_and(|cwd| cwd.starts_with(&self.root));
        let flags = [("--root", Some(&self.root).filter(|_| !is_here)), ("--tools", self.extra_tools.as_ref())];
        flags.into_iter().fold(command.to_owned(), |line, (flag, folder)| match folder {
            Some(folder) => format!("{line} {flag} {}", shell_quote(&folder.to_string_lossy())),
            None => line,
        })
    }

    pub(crate) fn folders_needing_trust(&self) -> impl Iterator<Item = Folder> {
        self.folders().into_iter().filter(|folder| folder.scope == Scope::Project && folder.kind != FileKind::Tool)
    }

    /// `path` as it is shown to people: from the root when inside it, else from `~`.
    pub fn display_path(&self, path: &Path) -> String {
        match path.strip_prefix(&self.dirs.home) {
            Ok(rest) if self.fell_back_to_home || !path.starts_with(&self.root) => format!("~/{}", rest.display()),
            _ => relative_text(path, &self.root),
        }
    }

    /// Weakest first.
    pub(crate) fn config_files(&self) -> Vec<ConfigFile> {
        const OPENCODE: [&str; 2] = ["opencode.json", "opencode.jsonc"];
        let mut files: Vec<ConfigFile> = Vec::with_capacity(16);
        let mut add = |path: PathBuf, format, scope| {
            if !files.iter().any(|known| known.path == path) {
                files.push(ConfigFile { path, format, scope });
            }
        };
        let mut project_folders: Vec<PathBuf> =
            self.root.ancestors().take_while(|up| up.starts_with(&self.worktree)).map(Path::to_owned).collect();
        project_folders.reverse();
        project_folders.push(self.root.join(".opencode"));

        add(self.dirs.opencode().join("config.json"), Format::Opencode, Scope::User);
        for (scope, opencode, kition, toolhost) in [
            (Scope::User, vec![self.dirs.opencode()], self.dirs.home.join(".kition"), self.dirs.config.clone()),
            (Scope::Project, project_folders, self.root.join(".kition"), self.root.join(".toolhost")),
        ] {
            for folder in opencode {
                OPENCODE.iter().for_each(|name| add(folder.join(name), Format::Opencode, scope));
            }
            add(kition.join("permissions.json"), Format::KitionPermissions, scope);
            add(kition.join("hooks.json"), Format::KitionHooks, scope);
            add(kition.join("mcp.json"), Format::KitionServers, scope);
            add(toolhost.join("config.json"), Format::Toolhost, scope);
        }
        files
    }

    /// Where a project's `.npmrc` can steer the packages of its tools: in a tool folder, or beside one.
    pub(crate) fn npmrc_files(&self) -> Vec<PathBuf> {
        let within = MARKERS.iter().chain(&TOOL_FOLDERS).map(|name| self.root.join(name));
        let extra = self.extra_tools.iter().flat_map(|folder| folder.ancestors().take(2)).map(Path::to_owned);
        let folders = within.chain(extra);
        folders.filter(|folder| *folder != self.dirs.home).map(|folder| folder.join(".npmrc")).collect()
    }
}

fn existing_folder(path: &Path, role: &'static str) -> Result<PathBuf, ProjectError> {
    let folder = path.canonicalize().and_then(|folder| match folder.is_dir() {
        true => Ok(folder),
        false => Err(io::ErrorKind::NotADirectory.into()),
    });
    folder.map_err(|cause| ProjectError { role, path: path.to_owned(), cause })
}

impl Folder {
    /// The files to load, sorted by name. A missing folder is empty; a dangling link is listed, to be reported.
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.path) {
            Err(error) if is_absent(&error) => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut files = Vec::new();
        for entry in entries {
            let entry = entry?;
            if Self::loads(&entry.file_name().to_string_lossy()) {
                let (kind, path) = (entry.file_type()?, entry.path());
                if kind.is_file() || kind.is_symlink() && path.metadata().map_or(true, |target| target.is_file()) {
                    files.push(path);
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// Whether a file of this name is loaded.
    pub fn loads(name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        name.rsplit_once('.').is_some_and(|(stem, extension)| {
            let is_declaration = stem.ends_with(".d") && extension.ends_with("ts");
            let is_left_out =
                name.starts_with('.') || is_declaration || name.contains(".test.") || name.contains(".spec.");
            LOADED_EXTENSIONS.contains(&extension) && !is_left_out
        })
    }
}

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
