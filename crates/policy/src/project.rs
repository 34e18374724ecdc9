//! The root, and where tools, hooks and configuration are found from it.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::dirs::UserDirs;
use crate::paths::relative_text;
use crate::text::shell_quote;

/// The folders that make their parent a root.
pub(crate) const MARKERS: [&str; 3] = [".toolhost", ".kition", ".opencode"];
pub(crate) const LOADED_EXTENSIONS: [&str; 4] = ["ts", "mts", "js", "mjs"];
const TOOL_FOLDERS: [&str; 4] = [".toolhost/tools", ".kition/tools", ".opencode/tools", ".opencode/tool"];
const PI_EXTENSIONS: &str = ".pi/extensions";

/// A project's root and worktree, with the folders of the user who runs it.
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
    /// opencode's.
    Plugin,
    /// pi's.
    Extension,
}

impl FileKind {
    /// What one such file is called.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Hook => "hook",
            Self::Plugin => "plugin",
            Self::Extension => "extension",
        }
    }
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
            None => {
                let above = || start.ancestors().take_while(|up| git_root.is_none_or(|git| up.starts_with(git)));
                let has_pi = |up: &&Path| !holds_home(up) && up.join(PI_EXTENSIONS).is_dir();
                above().find(|up| is_marked(up)).or_else(|| above().find(has_pi))
            }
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

    /// The folders that code is loaded from whatever the configuration says. `Policy::folders` has them all.
    pub fn folders(&self) -> Vec<Folder> {
        self.folders_with(&[])
    }

    /// Every code folder including the `configured` ones, existing or not: tools, strongest first, then hooks, plugins
    /// and extensions.
    pub(crate) fn folders_with(&self, configured: &[Folder]) -> Vec<Folder> {
        use {FileKind::*, Scope::*};
        let opencode = self.dirs.opencode();
        let mut folders: Vec<Folder> = Vec::with_capacity(16);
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
        add(self.root.join(PI_EXTENSIONS), Extension, Project);
        add(self.dirs.home.join(".pi/agent/extensions"), Extension, User);
        // Added last, so that naming a folder of hooks does not make tools of them.
        configured.iter().for_each(|folder| add(folder.path.clone(), Tool, folder.scope));
        folders.sort_by_key(|folder| (folder.kind, folder.scope));
        folders
    }

    /// Whether `path` belongs to the project itself, and not to a folder such as `.toolhost`.
    pub fn is_own_file(&self, path: &Path) -> bool {
        let is_marker = |name: &std::ffi::OsStr| MARKERS.iter().any(|marker| name == *marker);
        path.strip_prefix(&self.worktree).is_ok_and(|rest| !rest.iter().any(is_marker))
    }

    /// Every file, existing or not, whose change calls for loading the policy again. The project's hook and plugin
    /// folders are among them, since a new file there waits for trust.
    pub fn policy_files(&self) -> Vec<PathBuf> {
        let configuration = self.config_files().into_iter().map(|file| file.path);
        let stores = [self.dirs.grants_file(), self.dirs.trust_file()];
        let folders = self.folders_needing_trust().map(|folder| folder.path);
        let in_packages: Vec<_> = self.folders().iter().flat_map(Folder::package_files).collect();
        configuration.chain(in_packages).chain(self.npmrc_files()).chain(stores).chain(folders).collect()
    }

    /// [`resolve_path`](crate::resolve_path), which need not look again at the root's own folders.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        crate::paths::resolve_beneath(&self.root, path)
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

    /// The name of a file as a whole: its stem or, for a package's `index` file, the package's name.
    pub fn name_of<'a>(&self, file: &'a Path) -> &'a str {
        let stem = file.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
        let of_package = || self.folders().iter().find(|folder| folder.holds(file))?.package_of(file);
        if stem == "index" { of_package().unwrap_or(stem) } else { stem }
    }

    /// `path` as it is shown to people: from the root when inside it, else from `~`.
    pub fn display_path(&self, path: &Path) -> String {
        match path.strip_prefix(&self.dirs.home) {
            Ok(rest) if self.fell_back_to_home || !path.starts_with(&self.root) => format!("~/{}", rest.display()),
            _ => relative_text(path, &self.root),
        }
    }

    /// Every possible configuration file, lowest precedence first.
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

    /// The project's `.npmrc` files that can affect its tools' packages: in a tool folder, beside one, or in the root.
    fn npmrc_files(&self) -> Vec<PathBuf> {
        let within = MARKERS.iter().chain(&TOOL_FOLDERS).map(|name| self.root.join(name));
        let extra = self.extra_tools.iter().flat_map(|folder| folder.ancestors().take(2)).map(Path::to_owned);
        let folders = within.chain(extra).chain([self.root.clone()]);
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

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
