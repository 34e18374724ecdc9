//! The user's configuration, data, state and cache folders.

use std::env;
use std::path::{Path, PathBuf};

use crate::paths::{resolve_beneath, resolve_path};

/// Where toolhost keeps what belongs to the person and not to a project. All but `home` end in `toolhost`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserDirs {
    pub home: PathBuf,
    /// Configuration, and tools and hooks for every project.
    pub config: PathBuf,
    /// Grants, trust and secrets.
    pub data: PathBuf,
    /// Audit logs, whole results, pending approvals and server logs.
    pub state: PathBuf,
    /// Whatever can be made again.
    pub cache: PathBuf,
}

impl UserDirs {
    /// The XDG folders. A relative variable is ignored, as the specification says, so none can point into a project.
    pub fn from_env() -> Self {
        let home = env::home_dir().filter(|home| home.is_absolute()).unwrap_or_else(|| "/".into());
        Self::with_variables(&home, |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute()))
    }

    /// The default folders beneath `home`, whatever the environment says.
    pub fn under(home: &Path) -> Self {
        Self::with_variables(home, |_| None)
    }

    fn with_variables(home: &Path, variable: impl Fn(&str) -> Option<PathBuf>) -> Self {
        let home = resolve_path(home);
        let folder = |name: &str, default: &str| {
            resolve_beneath(&home, &variable(name).unwrap_or_else(|| default.into())).join("toolhost")
        };
        Self {
            config: folder("XDG_CONFIG_HOME", ".config"),
            data: folder("XDG_DATA_HOME", ".local/share"),
            state: folder("XDG_STATE_HOME", ".local/state"),
            cache: folder("XDG_CACHE_HOME", ".cache"),
            home,
        }
    }

    /// opencode's folder for every project.
    pub fn opencode(&self) -> PathBuf {
        self.config.with_file_name("opencode")
    }

    /// The file that holds the answers of every project.
    pub fn grants_file(&self) -> PathBuf {
        self.data.join("grants.json")
    }

    pub(crate) fn trust_file(&self) -> PathBuf {
        self.data.join("trust.json")
    }
}
