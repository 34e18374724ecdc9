//! Runs a mounted server's program under that server's grants: as a confined program, in a V8 sandbox, or unconfined if
//! its settings say so.
//!
//! Nothing here speaks to the server. The caller gets its standard streams.

mod calls;
mod package;
mod process;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use toolhost_confine::{Invocation, Obstacle};
use toolhost_policy::{LocalServer, is_harmless_variable};
use toolhost_protocol::{Answer, Flavor, Program, Reply, Request, Start};

pub use self::calls::{AttachedCall, ServerCalls};
pub use self::process::ServerProcess;
use crate::permission::Access;
use crate::sandbox::{self, Performer, Pool, Requester, Sandbox};

/// A variable that lists the project roots of the hosts above a server, one on each line, to detect recursive mounts.
const MOUNTED_IN_VARIABLE: &str = "TOOLHOST_MOUNTED_IN";
/// Stands for the server's data folder in its arguments and variables.
const DATA_PLACEHOLDER: &str = "${data}";
/// The variables that relocate package runners' stores, each with its subfolder of the server's cache folder. A server
/// that could write the shared store could change what other programs run.
const STORES: [(&str, &str); 4] =
    [("npm_config_cache", "npm"), ("UV_CACHE_DIR", "uv"), ("UV_TOOL_DIR", "uv-tools"), ("PIP_CACHE_DIR", "pip")];
/// The standard mark of a folder that backups, and so our undo, leave out.
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// A server's settings, with their variables and secrets filled in.
#[derive(Clone)]
pub struct ServerCommand {
    pub program: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// Why a server's program did not start.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("it is not started, because this project is mounted inside itself")]
    Recursive,
    #[error("it cannot be confined: {0}. To run it with your full access, set \"unconfined\": true in its settings")]
    Unconfinable(Obstacle),
    #[error(transparent)]
    Package(#[from] package::PackageError),
    #[error(transparent)]
    Sandbox(#[from] sandbox::StartError),
    #[error("it cannot be started: {0}")]
    Io(#[from] io::Error),
}

/// One configured server, across its restarts.
pub struct ServerProgram {
    pub calls: Arc<ServerCalls>,
    settings: LocalServer,
    pool: Arc<Pool>,
    /// The `node_modules` with its package.
    modules: Mutex<PathBuf>,
    /// The sandbox that runs the server's package. It checks reads itself, so it must be told when grants change.
    sandbox: Mutex<Weak<Sandbox>>,
}

impl ServerProgram {
    pub(crate) fn new(calls: Arc<ServerCalls>, settings: LocalServer, pool: Arc<Pool>) -> Self {
        Self { calls, settings, pool, modules: Mutex::default(), sandbox: Mutex::default() }
    }

    /// Call before [`start`](Self::start). Installs its package, if it has one that is not installed yet.
    pub async fn install(&self) -> Result<(), LaunchError> {
        *self.sandbox.lock() = Weak::new();
        if let Some(package) = &self.settings.package {
            let modules = package::install(&self.calls.services, &self.settings.folders, package).await?;
            *self.modules.lock() = modules;
        }
        Ok(())
    }

    /// What else to try, after a package failed to start in the sandbox.
    pub fn advice(&self) -> Option<String> {
        let has_run = !self.sandbox.lock().ptr_eq(&Weak::new());
        Some(package::advice(&self.modules.lock(), self.settings.package.as_ref().filter(|_| has_run)?))
    }

    /// Passes a change of grants on to a running sandbox.
    pub fn follow_policy(&self) {
        let sandbox = self.sandbox.lock().upgrade();
        if let Some(sandbox) = sandbox.filter(|now| !Arc::ptr_eq(&now.unit().policy, &self.calls.services.policy.now()))
        {
            sandbox.update_policy(&self.calls.unit());
        }
    }

    /// Starts the server. Also returns the host's ends of its standard input, output and error.
    pub async fn start(&self, command: ServerCommand) -> Result<(ServerProcess, [OwnedFd; 3]), LaunchError> {
        let (unit, services) = (self.calls.unit(), &self.calls.services);
        let temp = services.temp.acquire(unit.temp());
        let invocation = self.invocation(command)?;
        if let Some(package) = &self.settings.package {
            let script = package::script(&self.modules.lock(), package)?;
            let (Invocation { args, cwd, env, .. }, (sender, streams)) = (invocation, oneshot::channel());
            let (calls, program) = (self.calls.clone(), Program { script, args, cwd });
            let performer = Sandboxed { calls, program, env, streams: Mutex::new(Some(sender)) };
            let sandbox = self.pool.start(&unit, Flavor::Full, Arc::new(performer))?;
            *self.sandbox.lock() = Arc::downgrade(&sandbox);
            let process = ServerProcess::sandboxed(sandbox, &self.calls, temp);
            return tokio::select! {
                biased;
                Ok(streams) = streams => Ok((process, streams)),
                why = process.wait() => Err(io::Error::other(why).into()),
            };
        }
        let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let theirs = [input.0.into(), output.1.into(), errors.1.into()];
        let child = match self.settings.is_unconfined {
            true => toolhost_confine::spawn_trusted(invocation, theirs).await?,
            false => {
                toolhost_confine::obstacle().map_or(Ok(()), |obstacle| Err(LaunchError::Unconfinable(obstacle)))?;
                let calls = self.calls.clone();
                sandbox::start_server(Arc::new(move || calls.access()), invocation, theirs).await?
            }
        };
        Ok((ServerProcess::child(child, &self.calls, temp), [input.1.into(), output.0.into(), errors.0.into()]))
    }

    /// Builds the server's command line and environment, and creates the folders that they name.
    fn invocation(&self, ServerCommand { program, args, env }: ServerCommand) -> Result<Invocation, LaunchError> {
        let (unit, services, folders) = (self.calls.unit(), &self.calls.services, &self.settings.folders);
        let (above, root) =
            (std::env::var(MOUNTED_IN_VARIABLE).unwrap_or_default(), format!("{:?}", services.project.root));
        if above.lines().any(|outer| outer == root) {
            return Err(LaunchError::Recursive);
        }
        let made = |folder: &Path| {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            Ok::<_, io::Error>(folder.to_string_lossy().into_owned())
        };
        let data = made(&folders.data())?;
        let mut variables: indexmap::IndexMap<String, String> = std::env::vars_os()
            .filter_map(|(name, _)| name.into_string().ok())
            .filter(|name| name != "PWD" && (is_harmless_variable(name) || unit.holds_variable(name)))
            .filter_map(|name| services.variable(&name).map(|value| (name, value)))
            .collect();
        if !self.settings.is_unconfined {
            variables.insert("TMPDIR".into(), made(&unit.temp())?);
            let cache = made(&folders.cache())?;
            // `create_new` does not follow a link that the server may have put there.
            if let Ok(mut tag) = std::fs::File::create_new(folders.cache().join("CACHEDIR.TAG")) {
                io::Write::write_all(&mut tag, CACHE_TAG.as_bytes())?;
            }
            variables.extend(STORES.map(|(name, store)| (name.into(), format!("{cache}/{store}"))));
        }
        let fill = |text: String| text.replace(DATA_PLACEHOLDER, &data);
        variables.extend(env.into_iter().map(|(name, value)| (name, fill(value))));
        variables
            .extend([("TOOLHOST_DATA".into(), data.clone()), (MOUNTED_IN_VARIABLE.into(), format!("{above}{root}\n"))]);
        let (args, env) = (args.into_iter().map(fill).collect(), variables.into_iter().collect());
        Ok(Invocation { program, args, argv0: None, cwd: self.settings.cwd.clone(), env })
    }
}

/// Makes a sandbox run one script, for whichever call its server is working on.
struct Sandboxed {
    calls: Arc<ServerCalls>,
    program: Program,
    env: Vec<(String, String)>,
    /// Taken by the sandbox's first request, which comes before any of the script's code runs.
    streams: Mutex<Option<oneshot::Sender<[OwnedFd; 3]>>>,
}

impl Performer for Sandboxed {
    fn prepare(&self, start: &mut Start) {
        // As under Node, a variable that the server was not given is not set.
        (start.variables, start.withheld) = (self.env.clone(), Vec::new());
        start.program = Some(self.program.clone());
    }

    fn answer(
        self: Arc<Self>,
        from: Requester,
        request: Request,
        descriptors: Vec<OwnedFd>,
    ) -> BoxFuture<'static, Answer> {
        Box::pin(async move {
            let waiting = self.streams.lock().take_if(|_| matches!(request, Request::Streams));
            let Some(waiting) = waiting else {
                return from.perform(request, descriptors).await;
            };
            descriptors.try_into().ok().map(|streams| waiting.send(streams));
            Ok(Reply::Done)
        })
    }

    fn access(&self) -> Option<Arc<Access>> {
        Some(self.calls.access())
    }
}
