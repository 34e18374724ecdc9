//! From what a tool asked to run, to the files that would run and the grants that they need.

use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

use toolhost_policy::{Capabilities, Need, resolve_path};

use crate::profile::{DATA, profile_summary};
use crate::shell::{self, Effect};

const SHELLS: [&str; 3] = ["sh", "bash", "dash"];

/// A program as a tool asked for it. Nothing here is trusted, `PATH` included.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub program: String,
    pub args: Vec<String>,
    pub argv0: Option<String>,
    /// Absolute.
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
}

/// An invocation, resolved.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What must be granted before it starts.
    pub needs: Vec<Need>,
    pub(crate) invocation: Invocation,
    /// What is executed: the program, or the shell that runs the line.
    pub(crate) main: Program,
    /// The programs that need a grant.
    pub(crate) programs: Vec<Program>,
    pub(crate) host_path: Vec<PathBuf>,
}

impl Plan {
    /// Whether it would run with full access: each of its programs is granted that.
    pub fn runs_unconfined(&self, capabilities: &Capabilities) -> bool {
        let has_full_access = |program: &Program| capabilities.grants().covers(&Need::Unconfined(program.name.clone()));
        self.programs.iter().all(has_full_access) && (!self.programs.is_empty() || !crate::can_confine())
    }

    /// Lets a grant for the line's shell stand in for each program that brings nothing along. Under that grant a line
    /// that cannot be read starts them all the same.
    pub fn rely_on_shell(&mut self, capabilities: &Capabilities) {
        if self.programs.contains(&self.main) || !crate::can_confine() || self.runs_unconfined(capabilities) {
            return;
        }
        let is_granted = |program: &Program| capabilities.grants().covers(&Need::Run(program.name.clone()));
        let is_system = |file: &Path| DATA.system.holds(file);
        // A program elsewhere, or a link from there, would be shown its installation.
        let is_plain = |Program { name, file }: &Program| {
            !name.contains('/') && profile_summary(name).is_none() && is_system(file) && is_system(&resolve_path(file))
        };
        if !is_granted(&self.main) {
            return;
        }
        for program in self.programs.iter().filter(|program| !is_granted(program) && is_plain(program)) {
            self.needs.retain(|need| *need != Need::Run(program.name.clone()));
            let shell = Need::Run(self.main.name.clone());
            if !self.needs.contains(&shell) {
                self.needs.push(shell);
            }
        }
    }
}

/// A program file, and what a grant calls it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Program {
    /// A bare name only for the file that the host's own `PATH` gives; otherwise the absolute path.
    pub name: String,
    pub file: PathBuf,
}

/// Finds the program and what running it needs. A shell line needs its programs and redirects, not the shell.
///
/// Fails with [`io::ErrorKind::NotFound`] if there is no such program or working directory.
pub fn plan(invocation: Invocation, host_path: &OsStr) -> io::Result<Plan> {
    validate(&invocation)?;
    let host_path: Vec<PathBuf> = std::env::split_paths(host_path).filter(|folder| folder.is_absolute()).collect();
    let finder = Finder { host_path: &host_path, tool_path: variable(&invocation.env, "PATH") };
    let main = finder.find(&invocation.program, &invocation.cwd).ok_or_else(|| not_found(&invocation))?;
    let (programs, redirects) = finder.read_line(&main, &invocation).unwrap_or_else(|| (vec![main.clone()], vec![]));
    let mut needs = Vec::new();
    for need in programs.iter().map(|program| Need::Run(program.name.clone())).chain(redirects) {
        if !needs.contains(&need) {
            needs.push(need);
        }
    }
    Ok(Plan { needs, invocation, main, programs, host_path })
}

fn validate(invocation: &Invocation) -> io::Result<()> {
    let Invocation { program, args, argv0, cwd, env } = invocation;
    let mut texts = [program].into_iter().chain(args).chain(argv0).chain(env.iter().flat_map(|(a, b)| [a, b]));
    if texts.any(|text| text.contains('\0')) || env.iter().any(|(name, _)| name.contains('=')) {
        let message = "a program's arguments and variables cannot hold NUL, nor a variable's name `=`";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    if !cwd.is_absolute() || !cwd.is_dir() {
        return Err(io::Error::new(io::ErrorKind::NotFound, format!("there is no folder {}", cwd.display())));
    }
    Ok(())
}

fn not_found(Invocation { program, cwd, .. }: &Invocation) -> io::Error {
    if program.contains('/') && cwd.join(program).exists() {
        return io::Error::new(io::ErrorKind::PermissionDenied, format!("{program} is not executable"));
    }
    io::Error::new(io::ErrorKind::NotFound, format!("there is no program {program}"))
}

pub(crate) fn variable<'a>(env: &'a [(String, String)], name: &str) -> Option<&'a str> {
    env.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

pub(crate) fn is_executable(file: &Path) -> bool {
    file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Every program called `name` in `folders`, in order.
pub(crate) fn search(name: &str, folders: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    folders.iter().map(move |folder| folder.join(name)).filter(|file| is_executable(file))
}

struct Finder<'a> {
    host_path: &'a [PathBuf],
    tool_path: Option<&'a str>,
}

impl Finder<'_> {
    fn find(&self, program: &str, cwd: &Path) -> Option<Program> {
        let file = match self.tool_path {
            _ if program.contains('/') => Some(cwd.join(program)).filter(|file| is_executable(file)),
            Some(path) => {
                let folders: Vec<PathBuf> = std::env::split_paths(path).map(|folder| cwd.join(folder)).collect();
                search(program, &folders).next()
            }
            None => search(program, self.host_path).next(),
        }?;
        // The last link stays, since `.venv/bin/python` is not the interpreter that it points to.
        let (folder, name) = (file.parent()?, file.file_name()?.to_str()?);
        let real_folder = folder.canonicalize().ok()?;
        let is_same = |known: &PathBuf| {
            known.parent().is_some_and(|known| known == folder || known.canonicalize().is_ok_and(|k| k == real_folder))
        };
        if let Some(file) = search(name, self.host_path).next().filter(is_same) {
            return Some(Program { name: name.to_owned(), file });
        }
        let climbs = folder.components().any(|component| component == Component::ParentDir);
        let file = if climbs { real_folder.join(name) } else { file.components().collect() };
        Some(Program { name: file.to_str()?.to_owned(), file })
    }

    /// The programs and redirects of a `sh -c` line, if that is what this is and it can be understood.
    fn read_line(&self, shell: &Program, invocation: &Invocation) -> Option<(Vec<Program>, Vec<Need>)> {
        let [flag, line] = invocation.args.as_slice() else { return None };
        // A shell whose name starts with `-` reads the user's profile first.
        if flag != "-c" || line.starts_with(['-', '+']) || invocation.argv0.is_some() || !is_shell(shell) {
            return None;
        }
        let (mut programs, mut redirects) = (Vec::new(), Vec::new());
        for effect in shell::effects(line, &invocation.env)? {
            match effect {
                Effect::Run { program, folder } => match self.find(&program, &invocation.cwd.join(folder)) {
                    Some(program) => programs.push(program),
                    // The shell will say that there is no such command.
                    None if !program.contains('/') && crate::can_confine() => {}
                    None => return None,
                },
                Effect::Read(path) => redirects.push(Need::Read(resolve_path(&invocation.cwd.join(path)))),
                Effect::Write(path) => redirects.push(Need::Write(resolve_path(&invocation.cwd.join(path)))),
            }
        }
        // With no kernel behind our reading, only a line that cannot be misread runs without any grant.
        let is_plain = || line.chars().all(|c| c.is_alphanumeric() || " .,:/_-".contains(c));
        (!programs.is_empty() || is_plain() || crate::can_confine()).then_some((programs, redirects))
    }
}

pub(crate) fn is_shell(program: &Program) -> bool {
    let name = program.name.strip_prefix("/usr").unwrap_or(&program.name);
    SHELLS.contains(&name.strip_prefix("/bin/").unwrap_or(name))
}
