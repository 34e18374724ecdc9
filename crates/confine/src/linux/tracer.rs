//! Follows a tree's forks, execs, signals and exits. It never stops a program at a system call.

use std::collections::HashMap;
use std::ffi::{OsString, c_uint};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::thread::JoinHandle;

use libc::{PTRACE_EVENT_CLONE, PTRACE_EVENT_EXEC, PTRACE_EVENT_FORK, PTRACE_EVENT_STOP, PTRACE_EVENT_VFORK};
use rustix::io::Errno;
use tokio::sync::watch;

use super::call::ERESTARTSYS;
use super::delegate::{self, Delegate};
use super::procfs::{self, Status};
use super::tree::{Task, Tree};
use super::{checked, filter};
use crate::{Exec, Notice, Refusal, Rights};

/// The kernel's own code for a call that is to be repeated after any signal handler.
const ERESTARTNOINTR: i64 = 513;
/// What a shell reports for a program that it may not run.
const REFUSED_EXIT_CODE: i32 = 126;

/// The ptrace loop of one process tree.
pub struct Tracer {
    tree: Arc<Tree>,
    report: watch::Sender<Option<ExitStatus>>,
    supervisor: JoinHandle<()>,
    delegates: HashMap<i32, Delegate>,
}

impl Tracer {
    pub fn new(tree: Arc<Tree>, report: watch::Sender<Option<ExitStatus>>, supervisor: JoinHandle<()>) -> Self {
        Self { tree, report, supervisor, delegates: HashMap::new() }
    }

    /// Returns when the last process has gone. The first must be stopped just after its `execve`.
    pub fn run(mut self) {
        // The program was started with every signal blocked, so that none of the host's handlers could run in it.
        let no_signals = 0u64;
        ptrace(libc::PTRACE_SETSIGMASK, self.tree.pid, size_of::<u64>(), &raw const no_signals as usize).ok();
        self.executed(self.tree.pid);
        resume(self.tree.pid, 0);
        while let Some((id, status)) = wait(-1) {
            if !libc::WIFSTOPPED(status) {
                self.exited(id, ExitStatus::from_raw(status));
            } else if self.tree.is_killed() {
                procfs::kill(id, libc::SIGKILL);
            } else {
                self.stopped(id, status >> 16, libc::WSTOPSIG(status));
            }
        }
        self.tree.tasks.lock().clear();
        self.tree.sockets.close_all();
        // The supervisor may be making a last change to a file, which must finish before the call is rolled back.
        self.supervisor.join().ok();
    }

    fn stopped(&mut self, id: i32, event: i32, signal: i32) {
        match event {
            0 => match self.delegates.get(&id).and_then(Delegate::exit) {
                Some(exit) => delegate::end_like(id, exit),
                None => {
                    self.hide_interruption(id);
                    return resume(id, signal);
                }
            },
            PTRACE_EVENT_FORK | PTRACE_EVENT_VFORK | PTRACE_EVENT_CLONE => self.adopt(event_message(id), Some(id)),
            PTRACE_EVENT_EXEC => {
                // A thread that calls `execve` takes over its process's id.
                let thread = event_message(id);
                if thread != id {
                    self.tree.tasks.lock().remove(&thread);
                }
                self.executed(id);
            }
            PTRACE_EVENT_STOP => {
                self.adopt(id, None);
                if signal != libc::SIGTRAP {
                    // Job control stopped it, and it stays so until SIGCONT.
                    ptrace(libc::PTRACE_LISTEN, id, 0, 0).ok();
                    return;
                }
            }
            _ => {}
        }
        resume(id, 0);
    }

    /// Adds a new task to the tree. The task and its creator each stop once, in either order, and the first stop adds
    /// it.
    fn adopt(&self, id: i32, creator: Option<i32>) {
        if self.tree.has(id) {
            return;
        }
        // A process that has run and exited already is no longer traced.
        let Some(status) = Status::of(id).filter(|status| status.id("TracerPid") != Some(0)) else { return };
        let process = status.id("Tgid").unwrap_or(id);
        let creator = creator.or(if process == id { status.id("PPid") } else { Some(process) });
        let gate = creator.and_then(|id| self.tree.task(id)).map_or_else(|| self.tree.gate.clone(), |task| task.gate);
        let mut tasks = self.tree.tasks.lock();
        tasks.insert(id, Task { process, gate, was_interrupted: false });
        let count = tasks.len();
        drop(tasks);
        if self.tree.is_killed() {
            procfs::kill(id, libc::SIGKILL);
        } else if count > self.tree.limits.processes {
            self.tree.kill_for(Notice::ProcessLimit(self.tree.limits.processes));
        }
    }

    /// Asks the gate about the program that `pid` has just loaded. The program has not run yet, so it cannot change
    /// what we read about it.
    fn executed(&mut self, pid: i32) {
        let (Some(task), Some(exec)) = (self.tree.task(pid), describe(pid)) else {
            return procfs::kill(pid, libc::SIGKILL);
        };
        match task.gate.execute(&exec) {
            Ok(Rights::Confined(gate)) => drop(self.tree.tasks.lock().insert(pid, Task { gate, ..task })),
            Ok(Rights::Unconfined(file)) => match Delegate::start(&self.tree, pid, file, &exec) {
                Ok(delegate) => drop(self.delegates.insert(pid, delegate)),
                Err(_) => delegate::exit_with(pid, REFUSED_EXIT_CODE),
            },
            Err(Refusal::Denied) => delegate::exit_with(pid, REFUSED_EXIT_CODE),
            Err(Refusal::Stopped) => {
                self.tree.refuse(Refusal::Stopped);
                procfs::kill(pid, libc::SIGKILL);
            }
        }
    }

    fn exited(&mut self, id: i32, status: ExitStatus) {
        self.tree.tasks.lock().remove(&id);
        if let Some(delegate) = self.delegates.remove(&id) {
            delegate.follow(status);
        }
        if id == self.tree.pid && self.report.borrow().is_none() {
            self.report.send_replace(Some(status));
        }
    }

    /// A signal that comes before the supervisor has received a call would fail it with `EINTR`, which programs do not
    /// expect from `open`: a shell's glob would silently match nothing. So the kernel is told to repeat the call.
    fn hide_interruption(&self, id: i32) {
        let Some(mut registers) = registers(id).filter(|registers| registers.rax as i64 == -ERESTARTSYS) else {
            return;
        };
        let is_meant =
            self.tree.tasks.lock().get_mut(&id).is_some_and(|task| std::mem::take(&mut task.was_interrupted));
        if !is_meant && filter::blocks_only_on_supervisor(registers.orig_rax as i64) {
            registers.rax = -ERESTARTNOINTR as u64;
            ptrace(libc::PTRACE_SETREGS, id, 0, &raw const registers as usize).ok();
        }
    }
}

fn describe(pid: i32) -> Option<Exec> {
    let image = procfs::read_link(format!("/proc/{pid}/exe")).ok()?;
    let vector = toolhost_files::read_whole(std::fs::File::open(format!("/proc/{pid}/auxv")).ok()?).ok()?;
    let words: Vec<u64> = vector.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    let [_, name] = words.as_chunks().0.iter().find(|[key, _]| *key == libc::AT_EXECFN)?;
    let mut file = PathBuf::from(OsString::from_vec(procfs::read_string(pid, *name).ok()?));
    if file.is_relative() {
        file = procfs::read_link(format!("/proc/{pid}/cwd")).ok()?.join(file);
    }
    // A path such as `/proc/self/exe` would name a different file in the host.
    if file.starts_with("/proc") || file.starts_with("/dev/fd") {
        file.clone_from(&image);
    }
    Some(Exec { file, image, args: procfs::strings(pid, "cmdline") })
}

pub fn seize(pid: i32) -> Result<(), Errno> {
    let follow = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
    let options = follow | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_EXITKILL;
    ptrace(libc::PTRACE_SEIZE, pid, 0, options as usize)
}

/// Gives `None` once the process has stopped after its `execve`, or its exit code if it ended first.
pub fn wait_for_first_exec(pid: i32) -> Option<i32> {
    while let Some((_, status)) = wait(pid) {
        match libc::WIFSTOPPED(status) {
            true if status >> 16 == PTRACE_EVENT_EXEC => return None,
            true => resume(pid, 0),
            false => return Some(ExitStatus::from_raw(status).code().unwrap_or(-1)),
        }
    }
    Some(-1)
}

/// The next event among this thread's own tracees, or `None` when there are none.
pub fn wait(pid: i32) -> Option<(i32, i32)> {
    let mut status = 0;
    // SAFETY: `status` is the only memory that this writes.
    let id = unsafe { libc::waitpid(pid, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
    (id > 0).then_some((id, status))
}

pub fn registers(id: i32) -> Option<libc::user_regs_struct> {
    // SAFETY: the structure is plain numbers.
    let mut registers: libc::user_regs_struct = unsafe { std::mem::zeroed() };
    ptrace(libc::PTRACE_GETREGS, id, 0, &raw mut registers as usize).ok().map(|()| registers)
}

fn event_message(id: i32) -> i32 {
    let mut message = 0u64;
    ptrace(libc::PTRACE_GETEVENTMSG, id, 0, &raw mut message as usize).ok();
    message as i32
}

fn resume(id: i32, signal: i32) {
    ptrace(libc::PTRACE_CONT, id, 0, signal as usize).ok();
}

/// Once attached, a request fails only if the tracee has just been killed.
pub fn ptrace(request: c_uint, id: i32, address: usize, data: usize) -> Result<(), Errno> {
    // SAFETY: where `data` is a pointer, each caller passes one to the type that its request takes.
    checked(unsafe { libc::ptrace(request, id, address, data) }).map(drop)
}
