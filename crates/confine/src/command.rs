//! The exact command that a launch executes.

use std::io;
use std::path::{Path, PathBuf};

use toolhost_policy::{Need, resolve_path};

use crate::Launch;
use crate::plan::{Program, search, variable};

/// These make any program, or any shell, run code that the grant did not name.
const INJECTING_VARIABLES: [&str; 7] =
    ["LD_PRELOAD", "LD_AUDIT", "DYLD_", "BASH_ENV", "BASH_FUNC_", "SHELLOPTS", "PS4"];
/// How `ssh`, `docker` and the like find the user's session.
const SESSION_VARIABLES: [&str; 8] = [
    "SSH_AUTH_SOCK",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "KUBECONFIG",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "WAYLAND_DISPLAY",
];
/// An unconfined program takes these from the host only, since they choose the code that it loads.
const LOADER_VARIABLES: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "GCONV_PATH"];

pub(crate) struct Command {
    pub file: PathBuf,
    pub argv0: String,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
    /// The plan's programs, as they will be found.
    pub programs: Vec<Program>,
    pub unconfined: bool,
}

impl Command {
    pub fn new(launch: &Launch) -> io::Result<Self> {
        let (plan, invocation) = (&launch.plan, &launch.plan.invocation);
        let unconfined = plan.runs_unconfined(&launch.capabilities);
        let mut command = Self {
            file: plan.main.file.clone(),
            argv0: invocation.argv0.clone().unwrap_or_else(|| invocation.program.clone()),
            args: invocation.args.clone(),
            cwd: resolve_path(&invocation.cwd),
            env: invocation.env.clone(),
            programs: plan.programs.clone(),
            unconfined,
        };
        command.env.retain(|(name, _)| !INJECTING_VARIABLES.iter().any(|prefix| name.starts_with(prefix)));
        if unconfined {
            command.env.retain(|(name, _)| !LOADER_VARIABLES.contains(&name.as_str()));
            LOADER_VARIABLES[1..].iter().chain(&SESSION_VARIABLES).for_each(|name| command.inherit(name));
        }
        if variable(&command.env, "PATH").is_none() {
            command.set_path(plan.host_path.iter().cloned());
        }
        command.pass_over_impostors(launch)?;
        Ok(command)
    }

    /// A grant by name never means a file of the project or of the tool, even where the host's `PATH` finds one.
    fn pass_over_impostors(&mut self, launch: &Launch) -> io::Result<()> {
        let plan = &launch.plan;
        let is_writable = |path: &Path| launch.capabilities.check(&Need::Write(path.to_owned())).is_allowed();
        let in_project = |path: &Path| path.starts_with(&launch.root) && !launch.home.starts_with(&launch.root);
        // What a confined tool may overwrite in the user's own folders, it was granted knowingly, and gains it nothing.
        let unconfined = self.unconfined;
        let is_tools =
            |path: &Path| in_project(path) || path.starts_with(&launch.temp) || unconfined && is_writable(path);
        let is_genuine = |file: &PathBuf, name: &str| {
            let (folder, target) = (resolve_path(file.parent().unwrap_or(file)), resolve_path(file));
            // An activated virtual environment links to the real interpreter.
            let links_to_namesake = target.file_name().is_some_and(|to| to.to_string_lossy().starts_with(name));
            !is_tools(&target) && (!is_tools(&folder.join(name)) || links_to_namesake && !unconfined)
        };
        let shell = (!plan.programs.contains(&plan.main)).then_some(&plan.main);
        for program in plan.programs.iter().chain(shell).filter(|program| !program.name.contains('/')) {
            let Program { name, file } = program;
            if is_genuine(file, name) {
                continue;
            }
            let Some(genuine) = search(name, &plan.host_path).find(|file| is_genuine(file, name)) else {
                let message = format!(
                    "{} is in the project or writable by the tool, so a grant for `{name}` does not cover it; \
                     run it by that path",
                    file.display()
                );
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
            };
            let holds_impostor =
                |folder: &PathBuf| search(name, std::slice::from_ref(folder)).any(|file| !is_genuine(&file, name));
            let path = variable(&self.env, "PATH").unwrap_or_default().to_owned();
            self.set_path(std::env::split_paths(&path).filter(|folder| !holds_impostor(folder)));
            for found in self.programs.iter_mut().map(|program| &mut program.file).chain([&mut self.file]) {
                if found == file {
                    found.clone_from(&genuine);
                }
            }
        }
        Ok(())
    }

    fn set_path(&mut self, folders: impl Iterator<Item = PathBuf>) {
        self.set("PATH", std::env::join_paths(folders).unwrap_or_default().to_string_lossy());
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.retain(|(known, _)| known != name);
        self.env.push((name.to_owned(), value.into()));
    }

    pub fn set_default(&mut self, name: &str, value: impl Into<String>) {
        if variable(&self.env, name).is_none() {
            self.set(name, value);
        }
    }

    /// Passes on one of the host's own variables.
    pub fn inherit(&mut self, name: &str) {
        if let Ok(value) = std::env::var(name) {
            self.set_default(name, value);
        }
    }
}
