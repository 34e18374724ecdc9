//! A system call that waits for the supervisor, and the ways to answer it.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;

use super::procfs::{self, Status};
use super::tree::{Task, Tree};
use super::{checked, errno_of, spawn_thread};
use crate::{Forbidden, Gate, Notice, Refusal};

/// The kernel's own code for a call that a signal interrupted.
pub const ERESTARTSYS: i64 = 512;
/// How long a signal can go unnoticed while a call blocks in [`Call::retry_in_background`].
const MAX_PAUSE: Duration = Duration::from_millis(20);

pub type Outcome = Result<Reply, Errno>;

/// How a system call that did not fail is answered.
pub enum Reply {
    Value(i64),
    /// The kernel performs the call itself. The program could change its memory after a check, so this is safe only
    /// where no check relies on that memory.
    Continue,
    /// The call has been answered already, or another thread will answer it.
    Handled,
}

pub const DONE: Reply = Reply::Value(0);

/// A system call that the seccomp filter has suspended until the supervisor answers it.
#[derive(Clone)]
pub struct Call {
    pub tree: Arc<Tree>,
    pub task: Task,
    pub thread: i32,
    pub number: i64,
    pub args: [u64; 6],
    id: u64,
    listener: Arc<OwnedFd>,
}

impl Call {
    /// Waits for the next call. `None` means that its caller has died.
    pub fn receive(tree: &Arc<Tree>, listener: &Arc<OwnedFd>) -> Option<Self> {
        // SAFETY: the structure is plain numbers, and the one that this request fills.
        let received = unsafe {
            let mut received: libc::seccomp_notif = std::mem::zeroed();
            checked(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut received)).ok()?;
            received
        };
        let (thread, number, args) = (received.pid as i32, received.data.nr.into(), received.data.args);
        let (task, tree, listener) = (tree.task(thread)?, tree.clone(), listener.clone());
        Some(Self { tree, task, thread, number, args, id: received.id, listener })
    }

    pub fn answer(&self, outcome: Outcome) {
        let (val, error, flags) = match outcome {
            Ok(Reply::Handled) => return,
            Ok(Reply::Value(value)) => (value, 0, 0),
            Ok(Reply::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(errno) => (0, -errno.raw_os_error(), 0),
        };
        let answer = libc::seccomp_notif_resp { id: self.id, val, error, flags };
        // SAFETY: this is the structure that the request takes. It fails only if the caller has died.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
    }

    /// Gives the caller a copy of a descriptor, at `number` or else the lowest free one.
    pub fn install(&self, descriptor: &OwnedFd, close_on_exec: bool, number: Option<i32>) -> Result<i32, Errno> {
        let flags = if number.is_some() { libc::SECCOMP_ADDFD_FLAG_SETFD } else { 0 };
        self.add_descriptor(descriptor, close_on_exec, flags, number.unwrap_or(0))
    }

    /// Installs a descriptor and answers with its number, in one step.
    pub fn install_and_answer(&self, descriptor: &OwnedFd, close_on_exec: bool) -> Outcome {
        self.add_descriptor(descriptor, close_on_exec, libc::SECCOMP_ADDFD_FLAG_SEND, 0).map(|_| Reply::Handled)
    }

    fn add_descriptor(&self, source: &OwnedFd, close_on_exec: bool, flags: u64, number: i32) -> Result<i32, Errno> {
        let request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: flags as u32,
            srcfd: source.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this is the structure that the request takes.
        let added =
            unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request) };
        checked(added).map(|number| number as i32)
    }

    /// False once the caller has been killed.
    pub fn is_waiting(&self) -> bool {
        // SAFETY: the request reads one id.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const self.id) == 0 }
    }

    /// For a call that blocks on something other than the gate, such as the other end of a FIFO. Tries `attempt` once,
    /// then repeats it on a new thread until it gives an outcome or the caller gets a signal. Each attempt may block
    /// for the duration that it is passed.
    pub fn retry_in_background(
        &self,
        mut attempt: impl FnMut(&Call, Duration) -> Option<Outcome> + Send + 'static,
    ) -> Outcome {
        if let Some(outcome) = attempt(self, Duration::ZERO) {
            return outcome;
        }
        let (call, mut pause) = (self.clone(), Duration::from_micros(100));
        let waiting = spawn_thread("waiting", move || {
            while call.is_waiting() {
                if let Some(outcome) = attempt(&call, pause).or_else(|| call.interruption()) {
                    return call.answer(outcome);
                }
                pause = MAX_PAUSE.min(pause * 2);
            }
        });
        waiting.map(|_| Reply::Handled).map_err(errno_of)
    }

    /// The outcome that interrupts this call, if the caller has a signal pending. We must check, because the kernel
    /// holds back the caller's signals from when we receive a call until we answer it.
    fn interruption(&self) -> Option<Outcome> {
        let status = Status::of(self.thread)?;
        let mask = |name| status.number(name, 16).unwrap_or(0);
        // The kernel picks the main thread for a signal to the process, unless that thread blocks it.
        let pending = mask("SigPnd") | if self.thread == self.task.process { mask("ShdPnd") } else { 0 };
        (pending & !mask("SigBlk") != 0).then_some(())?;
        self.tree.tasks.lock().get_mut(&self.thread)?.was_interrupted = true;
        Some(Err(Errno::from_raw_os_error(ERESTARTSYS as i32)))
    }

    /// An argument of type `int`.
    pub fn int(&self, index: usize) -> i32 {
        self.args[index] as i32
    }

    /// The C string that an argument points to.
    pub fn string(&self, index: usize) -> Result<Vec<u8>, Errno> {
        procfs::read_string(self.thread, self.args[index])
    }

    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        procfs::read_memory(self.thread, address, &mut bytes).map(|()| bytes)
    }

    /// Reads a structure of `N` 64-bit fields from the caller's memory.
    pub fn words<const N: usize>(&self, address: u64) -> Result<[u64; N], Errno> {
        let bytes = self.bytes(address, N * 8)?;
        Ok(std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index])))
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        // The id of a caller that has died could be another process's by now.
        if self.is_waiting() { procfs::write_memory(self.thread, address, bytes) } else { Err(Errno::SRCH) }
    }

    /// Puts a question to the caller's gate.
    pub fn ask(&self, question: impl FnOnce(&dyn Gate) -> Result<(), Refusal>) -> Result<(), Errno> {
        question(&*self.task.gate).map_err(|refusal| self.tree.refuse(refusal))
    }

    /// Tells the gate that the caller tried something that no program may do, and returns `EACCES`.
    pub fn refuse(&self, closed: Forbidden) -> Errno {
        self.task.gate.notice(Notice::Refused(closed));
        Errno::ACCESS
    }
}
