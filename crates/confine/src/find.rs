//! Finds the file that a command runs, and the names by which a grant can refer to that file.

use std::fmt::Display;
use std::io;
use std::path::{Component, Path, PathBuf};

use toolhost_policy::resolve_path;

use crate::Invocation;

/// A program's file.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// Absolute. A link in the last component is not resolved, since `.venv/bin/python` behaves differently from the
    /// interpreter that it points to.
    pub file: PathBuf,
    /// Its bare name, if that is how the host's own `PATH` finds this file.
    pub name: Option<String>,
}

impl Program {
    /// The names by which a grant may refer to this program: the bare name if it has one, then the path.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.name.clone().into_iter().chain([self.file.to_string_lossy().into_owned()])
    }
}

/// Finds programs.
pub struct Finder {
    host_path: Vec<PathBuf>,
    /// A grant by name never means a file in one of these, even where the host's `PATH` finds one.
    untrusted: Vec<PathBuf>,
}

impl Finder {
    pub fn new(host_path: impl IntoIterator<Item = PathBuf>, untrusted: Vec<PathBuf>) -> Self {
        Self { host_path: host_path.into_iter().filter(|folder| folder.is_absolute()).collect(), untrusted }
    }

    pub fn from_env(untrusted: Vec<PathBuf>) -> Self {
        Self::new(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()), untrusted)
    }

    /// The program that a shell would run. Fails with [`io::ErrorKind::NotFound`] if there is none, or no such working
    /// directory.
    pub fn find(&self, invocation: &Invocation) -> io::Result<Program> {
        validate(invocation)?;
        let Invocation { program, cwd, .. } = invocation;
        let file = match invocation.variable("PATH") {
            _ if program.contains('/') => Some(cwd.join(program)).filter(|file| is_executable(file)),
            Some(path) => search(program, std::env::split_paths(path).map(|folder| cwd.join(folder))).next(),
            None => search(program, &self.host_path).next(),
        };
        file.map(|file| self.identify(&file)).ok_or_else(|| not_found(invocation))
    }

    /// The program at an absolute path.
    pub fn identify(&self, file: &Path) -> Program {
        let climbs = file.components().any(|component| component == Component::ParentDir);
        let file = if climbs { in_real_folder(file) } else { file.components().collect() };
        let name = file.file_name().and_then(|name| name.to_str()).filter(|name| self.is_named(name, &file));
        Program { name: name.map(str::to_owned), file }
    }

    /// The first program called `name` on the host's `PATH` that the tool cannot have put there.
    pub fn find_trusted(&self, name: &str, is_writable: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let is_suspect = |path: PathBuf| self.is_untrusted(&path) || is_writable(&path);
        search(name, &self.host_path).find(|file| !is_suspect(in_real_folder(file)) && !is_suspect(resolve_path(file)))
    }

    /// Whether the bare `name` means `file` on the host's `PATH`.
    fn is_named(&self, name: &str, file: &Path) -> bool {
        for found in search(name, &self.host_path) {
            let (place, target) = (in_real_folder(&found), resolve_path(&found));
            // An activated virtual environment links to the real interpreter.
            let links_to_namesake = target.file_name().is_some_and(|to| to.to_string_lossy().starts_with(name));
            if self.is_untrusted(&target) || self.is_untrusted(&place) && !links_to_namesake {
                continue;
            }
            if found == file || place == in_real_folder(file) {
                return true;
            }
            if !self.is_untrusted(&place) {
                break;
            }
        }
        false
    }

    fn is_untrusted(&self, path: &Path) -> bool {
        self.untrusted.iter().any(|folder| path.starts_with(folder))
    }
}

/// `file` with the links in its parent folders resolved.
fn in_real_folder(file: &Path) -> PathBuf {
    resolve_path(file.parent().unwrap_or(file)).join(file.file_name().unwrap_or_default())
}

fn search(name: &str, folders: impl IntoIterator<Item = impl AsRef<Path>>) -> impl Iterator<Item = PathBuf> {
    folders.into_iter().map(move |folder| folder.as_ref().join(name)).filter(|file| is_executable(file))
}

fn is_executable(file: &Path) -> bool {
    file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
}

fn validate(invocation: &Invocation) -> io::Result<()> {
    let Invocation { program, args, argv0, cwd, env } = invocation;
    let mut texts = [program].into_iter().chain(args).chain(argv0).chain(env.iter().flat_map(|(a, b)| [a, b]));
    if texts.any(|text| text.contains('\0')) || env.iter().any(|(name, _)| name.contains('=')) {
        let message = "a program's arguments and variables cannot hold NUL, nor a variable's name `=`";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    // The dot makes the kernel enter the folder, and so give the error that starting the program there would.
    let entered = if cwd.is_absolute() { cwd.join(".").metadata() } else { Err(io::ErrorKind::NotFound.into()) };
    entered.map(drop).map_err(|cause| unreachable_path(&cause, "folder", cwd.display()))
}

fn not_found(Invocation { program, cwd, .. }: &Invocation) -> io::Error {
    let found = if program.contains('/') { cwd.join(program).metadata() } else { Err(io::ErrorKind::NotFound.into()) };
    match found {
        Ok(_) => io::Error::new(io::ErrorKind::PermissionDenied, format!("{program} is not executable")),
        Err(cause) => unreachable_path(&cause, "program", program),
    }
}

fn unreachable_path(cause: &io::Error, what: &str, path: impl Display) -> io::Error {
    match cause.kind() {
        kind @ io::ErrorKind::NotFound => io::Error::new(kind, format!("there is no {what} {path}")),
        kind => io::Error::new(kind, format!("the {what} {path} cannot be reached: {kind}")),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_bare_name_never_means_a_file_of_the_project() {
        let temp = tempfile::tempdir().unwrap();
        let base = temp.path().canonicalize().unwrap();
        for file in ["project/bin/cat", "system/cat", "system/python3.13", "later/cat"].map(|file| base.join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).and(std::fs::write(&file, "")).unwrap();
            std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
        }
        symlink(base.join("system/python3.13"), base.join("project/bin/python3")).unwrap();
        symlink("system", base.join("alias")).unwrap();
        let path = ["project/bin", "system", "later"].map(|folder| base.join(folder));
        let finder = Finder::new(path, vec![base.join("project")]);

        let is_named = |file: &str| finder.identify(&base.join(file)).name.is_some();
        assert!(is_named("system/cat") && is_named("alias/cat") && is_named("project/bin/python3"));
        assert!(!is_named("project/bin/cat") && !is_named("later/cat"));
        assert_eq!(finder.find_trusted("cat", |_| false), Some(base.join("system/cat")));
        assert_eq!(
            finder.find_trusted("cat", |file| file.starts_with(base.join("system"))),
            Some(base.join("later/cat"))
        );
        assert_eq!(finder.find_trusted("python3", |_| false), None);
    }

    #[test]
    fn what_cannot_run_says_why() {
        let kind = |program: &str, argument: &str| {
            let (program, args) = (program.into(), vec![argument.into()]);
            let invocation = Invocation { program, args, cwd: "/".into(), ..Invocation::default() };
            Finder::from_env(Vec::new()).find(&invocation).unwrap_err().kind()
        };
        assert_eq!(kind("no-such-program", ""), io::ErrorKind::NotFound);
        assert_eq!(kind("/etc/passwd", ""), io::ErrorKind::PermissionDenied);
        assert_eq!(kind("/etc/passwd/cat", ""), io::ErrorKind::NotADirectory);
        assert_eq!(kind("cat", "a\0b"), io::ErrorKind::InvalidInput);
    }
}
