//! What a tool can need, and sets of needs that were granted.

use std::collections::{BTreeSet, btree_set};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::endpoint::Endpoint;
use crate::names::FoldedPath;
use crate::paths::{absolute, normalize, relative_text, resolve_path};
use crate::text::{printable_line, shell_quote};

/// One capability: asked for by a tool, or granted by a person.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Need {
    /// A file, or a folder with what is beneath it. Absolute, with symlinks resolved.
    Read(PathBuf),
    Write(PathBuf),
    Net(Endpoint),
    /// A program, by bare name or absolute path, confined to the tool's grants.
    Run(String),
    /// A program with all of the person's access.
    Unconfined(String),
    Env(String),
    Secret(String),
    /// Everything that a project's toolbox usually needs.
    Develop,
}

/// Text that names no capability.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NeedError {
    #[error("`{0}` is not a kind of permission; use read, write, net, run, runUnconfined, env or secrets")]
    Kind(String),
    #[error("a `{0}` permission needs a value")]
    Empty(String),
    #[error("`{0}` is not a host; write HOST, HOST:PORT, *.DOMAIN or *")]
    Host(String),
    #[error("`{0}` is a pattern, and a grant takes a path; name the folder, which covers everything beneath it")]
    Pattern(String),
    #[error("`{0}` is not a name; write it in full, or end it with one *")]
    Name(String),
}

impl Need {
    /// Reads a need as people write it. Paths start at `root`, `~` is `home`, and symlinks are resolved.
    /// `kind` is what [`Need::kind`] gives, or a key of `permissions`.
    pub fn parse(kind: &str, text: &str, root: &Path, home: &Path) -> Result<Need, NeedError> {
        if text.is_empty() {
            return Err(NeedError::Empty(kind.into()));
        }
        let shown = || printable_line(text).into_owned();
        let path = || {
            let path = resolve_path(&absolute(text.strip_suffix("/**").unwrap_or(text), root, home));
            if text.contains('*') && path.to_string_lossy().contains('*') && !path.exists() {
                return Err(NeedError::Pattern(shown()));
            }
            Ok(path)
        };
        // A program's links are not resolved, since `.venv/bin/python` behaves differently from the interpreter that it
        // points to.
        let program = || match text.contains('/') {
            true => normalize(&absolute(text, root, home)).to_string_lossy().into_owned(),
            false => text.to_owned(),
        };
        let name = || match text.strip_suffix('*').unwrap_or(text).contains(['*', '=', '\0']) {
            true => Err(NeedError::Name(shown())),
            false => Ok(text.to_owned()),
        };
        Ok(match kind {
            "read" => Need::Read(path()?),
            "write" => Need::Write(path()?),
            "net" | "network.fetch" => Need::Net(Endpoint::parse(text.trim())?),
            "run" => Need::Run(program()),
            "unconfined" | "runUnconfined" => Need::Unconfined(program()),
            "develop" => Need::Develop,
            "env" => Need::Env(name()?),
            "secret" | "secrets" => Need::Secret(name()?),
            _ => return Err(NeedError::Kind(printable_line(kind).into())),
        })
    }

    /// The `kind` that [`Need::parse`] takes for this need.
    pub fn kind(&self) -> &'static str {
        match self {
            Need::Read(_) => "read",
            Need::Write(_) => "write",
            Need::Net(_) => "net",
            Need::Run(_) => "run",
            Need::Unconfined(_) => "unconfined",
            Need::Env(_) => "env",
            Need::Secret(_) => "secret",
            Need::Develop => "develop",
        }
    }

    /// Whether it changes something outside the tool, as opposed to learning something.
    pub fn is_action(&self) -> bool {
        !matches!(self, Need::Read(_) | Need::Env(_) | Need::Secret(_))
    }

    /// The flag of `toolhost allow` that grants this, quoted for a shell.
    pub fn flag(&self, root: &Path) -> String {
        let value = match self {
            Need::Read(path) | Need::Write(path) => relative_text(path, root),
            Need::Net(endpoint) => endpoint.to_string(),
            Need::Run(text) | Need::Unconfined(text) | Need::Env(text) | Need::Secret(text) => text.clone(),
            Need::Develop => return "--develop".into(),
        };
        let name = if matches!(self, Need::Unconfined(_)) { "run-unconfined" } else { self.kind() };
        let separator = if value.starts_with('-') { '=' } else { ' ' };
        format!("--{name}{separator}{}", shell_quote(&value))
    }

    /// Whether granting this includes `wanted`. Protected paths are the business of `Capabilities`.
    pub fn covers(&self, wanted: &Need) -> bool {
        use Need::*;
        match (self, wanted) {
            (Read(granted) | Write(granted), Read(path)) | (Write(granted), Write(path)) => path.starts_with(granted),
            (Net(granted), Net(endpoint)) => granted.reach(endpoint).is_some(),
            (Run(granted) | Unconfined(granted), Run(program)) | (Unconfined(granted), Unconfined(program)) => {
                granted == "*" || granted == program
            }
            (Env(granted), Env(name)) | (Secret(granted), Secret(name)) => {
                granted.strip_suffix('*').map_or(granted == name, |prefix| name.starts_with(prefix))
            }
            (Develop, Develop) => true,
            _ => false,
        }
    }

    /// Whether denying this need also denies `wanted`. Denying a read also denies writing, since a write could move the
    /// file to where it can be read.
    pub fn forbids(&self, wanted: &Need) -> bool {
        use Need::*;
        match (self, wanted) {
            (Read(denied), Read(path) | Write(path)) | (Write(denied), Write(path)) => {
                FoldedPath::new(path).within(&FoldedPath::new(denied))
            }
            (Write(_), Read(_)) | (Unconfined(_), Run(_)) => false,
            (Run(denied), Unconfined(program)) => denied == "*" || denied == program,
            (Net(denied), Net(endpoint)) if denied.host == "*" => denied.port.is_none() || denied.port == endpoint.port,
            _ => self.covers(wanted),
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Need::Read(path) => format!("read {}", path.display()),
            Need::Write(path) => format!("write {}", path.display()),
            Need::Net(Endpoint { host, port: None }) if host == "*" => "connect to any public host".into(),
            Need::Net(endpoint) => format!("connect to {endpoint}"),
            Need::Run(program) if program == "*" => "run any program".into(),
            Need::Run(program) => format!("run {program}"),
            Need::Unconfined(program) if program == "*" => "run any program with full access".into(),
            Need::Unconfined(program) => format!("run {program} with full access"),
            Need::Env(name) if name == "*" => "read every variable".into(),
            Need::Env(name) => format!("read the variable {name}"),
            Need::Secret(key) if key == "*" => "use every secret".into(),
            Need::Secret(key) => format!("use the secret {key}"),
            Need::Develop => "develop this project".into(),
        };
        f.pad(&printable_line(&text))
    }
}

/// The command that applies `verb` (`allow`, `deny` or `revoke`) to `needs` of `tool`.
pub fn command_line(verb: &str, tool: &str, needs: &[Need], root: &Path) -> String {
    let mut words = vec![format!("toolhost {verb}"), shell_quote(tool).into_owned()];
    words.extend(needs.iter().map(|need| need.flag(root)));
    words.join(" ")
}

/// An ordered set of granted needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grants(BTreeSet<Need>);

impl Grants {
    /// The grants in order.
    pub fn iter(&self) -> btree_set::Iter<'_, Need> {
        self.0.iter()
    }

    /// Whether nothing is granted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a grant, and says whether it is new.
    pub fn insert(&mut self, need: Need) -> bool {
        self.0.insert(need)
    }

    /// Takes out exactly this grant, and says whether it was there.
    pub fn remove(&mut self, need: &Need) -> bool {
        self.0.remove(need)
    }

    /// Whether exactly this grant is there.
    pub fn contains(&self, need: &Need) -> bool {
        self.0.contains(need)
    }

    /// Whether any grant includes `need`.
    pub fn covers(&self, need: &Need) -> bool {
        self.iter().any(|granted| granted.covers(need))
    }
}

impl FromIterator<Need> for Grants {
    fn from_iter<I: IntoIterator<Item = Need>>(needs: I) -> Self {
        Self(needs.into_iter().collect())
    }
}

impl Extend<Need> for Grants {
    fn extend<I: IntoIterator<Item = Need>>(&mut self, needs: I) {
        self.0.extend(needs);
    }
}

impl IntoIterator for Grants {
    type Item = Need;
    type IntoIter = btree_set::IntoIter<Need>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Grants {
    type Item = &'a Need;
    type IntoIter = btree_set::Iter<'a, Need>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
