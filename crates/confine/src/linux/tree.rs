//! The state of a process tree, which is a program and its descendants, and of all the trees of one tool.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::sync::watch;

use super::{files, net, processes, procfs};
use crate::child::{Signals, Target};
use crate::{Child, Confinement, Gate, Limits, Notice, Refusal, Signaller};

/// The confined programs of one tool. They may reach each other's processes, servers and shared memory.
#[derive(Default)]
pub struct ProcessFamily {
    trees: Mutex<Vec<Weak<Tree>>>,
    pub(super) devices: files::Devices,
    pub(super) ipc: processes::Ipc,
    pub(super) names: net::HostNames,
}

impl ProcessFamily {
    /// Whether a TCP connection to `endpoint` would reach one of these programs on loopback, and nothing else.
    pub fn serves(&self, endpoint: &toolhost_policy::Endpoint) -> bool {
        self.any_tree(|_| true) && net::is_own_server(self, endpoint)
    }

    pub(super) fn any_tree(&self, test: impl Fn(&Tree) -> bool) -> bool {
        self.trees().iter().any(|tree| test(tree))
    }

    pub(super) fn trees(&self) -> Vec<Arc<Tree>> {
        self.trees.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

/// A thread of a confined process.
#[derive(Clone)]
pub struct Task {
    pub process: i32,
    pub gate: Arc<dyn Gate>,
    /// Set when the supervisor has deliberately let a signal interrupt a blocking call, so that the tracer does not
    /// restart it.
    pub was_interrupted: bool,
}

/// A confined program and all its descendants.
pub struct Tree {
    /// The program that was started.
    pub pid: i32,
    pub family: Arc<ProcessFamily>,
    pub limits: Limits,
    pub runtime: tokio::runtime::Handle,
    /// By thread id. An id is ours from before its first instruction until the tracer has reaped it.
    pub tasks: Mutex<HashMap<i32, Task>>,
    pub sockets: net::Sockets,
    /// The gate of the program that was started.
    pub gate: Arc<dyn Gate>,
    status: watch::Receiver<Option<ExitStatus>>,
    is_stopped: AtomicBool,
    is_killed: AtomicBool,
}

impl Tree {
    pub fn new(
        pid: i32,
        Confinement { gate, family, limits }: Confinement,
        runtime: tokio::runtime::Handle,
        status: watch::Receiver<Option<ExitStatus>>,
    ) -> Arc<Self> {
        let tasks = Mutex::new([(pid, Task { process: pid, gate: gate.clone(), was_interrupted: false })].into());
        let (sockets, is_stopped, is_killed) = Default::default();
        let tree = Arc::new(Self { pid, family, limits, runtime, tasks, sockets, gate, status, is_stopped, is_killed });
        let mut trees = tree.family.trees.lock();
        trees.retain(|known| known.strong_count() > 0);
        trees.push(Arc::downgrade(&tree));
        drop(trees);
        tree
    }

    pub fn task(&self, id: i32) -> Option<Task> {
        self.tasks.lock().get(&id).cloned()
    }

    pub fn has(&self, id: i32) -> bool {
        self.tasks.lock().contains_key(&id)
    }

    pub fn processes(&self) -> Vec<i32> {
        self.tasks.lock().iter().filter(|(id, task)| **id == task.process).map(|(id, _)| *id).collect()
    }

    /// Whether some process of the tree is in this process group. The group then has no outside process, since the tree
    /// has its own sessions.
    pub fn has_group(&self, group: i32) -> bool {
        // SAFETY: this touches no memory.
        self.processes().into_iter().any(|pid| unsafe { libc::getpgid(pid) } == group)
    }

    /// Turns a gate's refusal into an error. For `Stopped`, the program gets SIGTERM before it sees the error, so it
    /// cannot act on the error.
    pub fn refuse(self: &Arc<Self>, refusal: Refusal) -> Errno {
        if refusal == Refusal::Stopped && !self.is_stopped.load(Ordering::SeqCst) {
            self.send(Target::Tree, libc::SIGTERM);
            let signaller = Signaller::new(self.clone(), self.status.clone());
            self.runtime.spawn(async move { signaller.end_tree().await });
        }
        Errno::ACCESS
    }

    pub fn kill_for(&self, limit: Notice) {
        if !self.is_killed() {
            self.gate.notice(limit);
            self.send(Target::Tree, libc::SIGKILL);
        }
    }

    /// Whether the tree has been sent SIGKILL. The tracer then kills each process that stops, which catches those that
    /// were being forked.
    pub fn is_killed(&self) -> bool {
        self.is_killed.load(Ordering::SeqCst)
    }

    pub fn child(self: &Arc<Self>) -> Child {
        Child::new(self.pid, self.clone(), self.status.clone())
    }
}

impl Signals for Tree {
    fn open_for_update(&self) -> Vec<PathBuf> {
        self.processes().into_iter().flat_map(procfs::open_for_update).collect()
    }

    fn send(&self, target: Target, signal: i32) {
        match target {
            Target::Program if self.has(self.pid) => procfs::kill(self.pid, signal),
            Target::Group if self.has_group(self.pid) => procfs::kill(-self.pid, signal),
            Target::Program | Target::Group => {}
            Target::Tree => {
                self.is_killed.fetch_or(signal == libc::SIGKILL, Ordering::SeqCst);
                // A second SIGTERM would cut short the cleaning up that the first began.
                if !self.is_stopped.swap(true, Ordering::SeqCst) || signal == libc::SIGKILL {
                    self.processes().into_iter().for_each(|pid| procfs::kill(pid, signal));
                }
            }
        }
    }
}
