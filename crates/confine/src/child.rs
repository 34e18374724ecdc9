//! The handle to a running program: waiting for it and signalling it, on every platform.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

/// How long a program has to exit after SIGTERM, before it gets SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_millis(500);

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

/// A program and all that it started. Dropping it kills them.
pub struct Child {
    pid: u32,
    signaller: Signaller,
}

impl Child {
    /// `status` receives the program's own exit status, and closes when the last process of the tree has ended.
    pub(crate) fn new(pid: i32, signals: Arc<dyn Signals>, status: watch::Receiver<Option<ExitStatus>>) -> Self {
        Self { pid: pid as u32, signaller: Signaller::new(signals, status) }
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// A handle that can signal the program while [`Child::wait`] is pending.
    pub fn signaller(&self) -> Signaller {
        self.signaller.clone()
    }

    /// Waits for the program itself; what it left in the background lives on. Safe to cancel and to repeat.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        let status = self.signaller.status.wait_for(Option::is_some).await.ok().and_then(|status| *status);
        let status = status.unwrap_or(ExitStatus::from_raw(libc::SIGKILL));
        Ok(Exit { code: status.code(), signal: status.signal() })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signaller.kill_tree();
    }
}

/// Which processes a signal goes to.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Program,
    Group,
    Tree,
}

/// A platform's way of delivering signals.
pub(crate) trait Signals: Send + Sync {
    fn send(&self, target: Target, signal: i32);

    /// Only a confined program's files are known.
    fn open_for_update(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// Signals a program. Once the program has gone, it does nothing.
#[derive(Clone)]
pub struct Signaller {
    signals: Arc<dyn Signals>,
    status: watch::Receiver<Option<ExitStatus>>,
}

impl Signaller {
    pub(crate) fn new(signals: Arc<dyn Signals>, status: watch::Receiver<Option<ExitStatus>>) -> Self {
        Self { signals, status }
    }

    /// Sends a signal to the program alone.
    pub fn signal(&self, signal: i32) {
        self.signals.send(Target::Program, signal);
    }

    /// Sends a signal to the program's process group.
    pub fn signal_group(&self, signal: i32) {
        self.signals.send(Target::Group, signal);
    }

    /// Kills the program and all that it started.
    pub fn kill_tree(&self) {
        self.signals.send(Target::Tree, libc::SIGKILL);
    }

    /// Sends the program and all that it started SIGTERM, then SIGKILL, and waits until they have gone.
    pub async fn end_tree(&self) {
        self.signals.send(Target::Tree, libc::SIGTERM);
        if tokio::time::timeout(GRACE_PERIOD, self.tree_ended()).await.is_err() {
            self.kill_tree();
            self.tree_ended().await;
        }
    }

    /// Waits until the program itself has ended.
    pub async fn exited(&self) {
        self.status.clone().wait_for(Option::is_some).await.ok();
    }

    /// Waits until the program, and what it left in the background, have ended.
    pub async fn tree_ended(&self) {
        let mut status = self.status.clone();
        while status.changed().await.is_ok() {}
    }

    /// The files that the tree has open for both reading and writing, and so can rewrite without asking its gate.
    pub fn open_for_update(&self) -> Vec<PathBuf> {
        self.signals.open_for_update()
    }

    /// Whether the program itself has ended.
    pub fn has_exited(&self) -> bool {
        self.status.borrow().is_some() || !self.is_tree_alive()
    }

    pub fn is_tree_alive(&self) -> bool {
        self.status.has_changed().is_ok()
    }
}
