//! A running program, whatever the platform.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use toolhost_policy::{Capabilities, Need};

use crate::command::Command;
use crate::{Invocation, Plan};

const MAX_BLOCKED: usize = 32;

/// Everything needed to start a program. It runs unconfined only if each program of the plan is granted that.
pub struct Launch {
    pub plan: Plan,
    pub stdio: [OwnedFd; 3],
    pub capabilities: Capabilities,
    pub root: PathBuf,
    pub home: PathBuf,
    /// The sandbox's private temp folder.
    pub temp: PathBuf,
}

/// How a program ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    /// What it was refused, and, if it failed, what its error output suggests that it lacked.
    pub blocked: Vec<Need>,
}

/// Starts a program. The caller has checked the plan's needs.
pub async fn spawn(launch: Launch) -> io::Result<Child> {
    // Scanning folders and building namespaces both block.
    tokio::task::spawn_blocking(move || {
        let command = Command::new(&launch)?;
        crate::platform::spawn(launch, command)
    })
    .await?
}

/// Starts a program that the user configured, exactly as given and with their own rights. It ends with the host too.
pub async fn spawn_trusted(invocation: Invocation, stdio: [OwnedFd; 3]) -> io::Result<Child> {
    tokio::task::spawn_blocking(move || {
        let Plan { main, invocation, .. } = crate::plan(invocation, &std::env::var_os("PATH").unwrap_or_default())?;
        let Invocation { program, args, argv0, cwd, env } = invocation;
        let (argv0, programs) = (argv0.unwrap_or(program), Vec::new());
        crate::platform::spawn_unconfined(
            stdio,
            Command { file: main.file, argv0, args, cwd, env, programs, unconfined: true },
        )
    })
    .await?
}

/// A program and all that it started. Dropping it kills them.
pub struct Child {
    pub(crate) pid: u32,
    pub(crate) signaller: Signaller,
    /// Closes without a value if the tree is killed first.
    pub(crate) status: watch::Receiver<Option<ExitStatus>>,
    pub(crate) blocked: Blocked,
}

impl Child {
    /// A process id that stands for the program on the host.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// A handle that can signal the program while [`Child::wait`] is pending.
    pub fn signaller(&self) -> Signaller {
        self.signaller.clone()
    }

    /// Waits for the program itself; what it left in the background lives on. Safe to cancel and to repeat.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        let status = self.status.wait_for(Option::is_some).await.ok().and_then(|status| *status);
        let status = status.unwrap_or(ExitStatus::from_raw(libc::SIGKILL));
        Ok(Exit { code: status.code(), signal: status.signal(), blocked: self.blocked.0.lock().clone() })
    }

    /// Waits until what the program left in the background has ended too.
    pub async fn wait_for_tree(&mut self) {
        while self.status.changed().await.is_ok() {}
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signaller.kill_tree();
    }
}

pub(crate) trait Signals: Send + Sync {
    fn signal(&self, signal: i32, to_group: bool);
    fn kill_tree(&self);
}

/// Signals a program. Once the program has gone, it does nothing.
#[derive(Clone)]
pub struct Signaller(pub(crate) Arc<dyn Signals>);

impl Signaller {
    /// Sends a signal to the program alone.
    pub fn signal(&self, signal: i32) {
        self.0.signal(signal, false);
    }

    /// Sends a signal to the program's process group.
    pub fn signal_group(&self, signal: i32) {
        self.0.signal(signal, true);
    }

    /// Kills the program and all that it started.
    pub fn kill_tree(&self) {
        self.0.kill_tree();
    }
}

/// What the host has refused a running program.
#[derive(Clone, Default)]
pub(crate) struct Blocked(Arc<Mutex<Vec<Need>>>);

impl Blocked {
    pub fn record(&self, need: Need) {
        let mut needs = self.0.lock();
        if needs.len() < MAX_BLOCKED && !needs.contains(&need) {
            needs.push(need);
        }
    }

    pub fn forget(&self, need: &Need) {
        self.0.lock().retain(|known| known != need);
    }
}
