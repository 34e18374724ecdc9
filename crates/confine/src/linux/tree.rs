//! The host's side of a [keeper](super::keeper): starting it, commanding it, and reaping it.

use std::ffi::c_void;
use std::io::{self, PipeReader, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::net::{SendFlags, send};
use rustix::process::{PidfdGetfdFlags, WaitId, WaitIdOptions, pidfd_getfd, waitid};

use super::keeper::{self, Orders, STACK_BYTES};
use super::script::{Script, step};
use super::watch_readable;
use crate::child::Signals;
use crate::command::Command;

const NAMESPACES: i32 =
    libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;

/// The steps that start a program. Confinement adds its own between [`Draft::new`] and [`Draft::start`].
pub struct Draft {
    pub setup: Script,
    pub program: Script,
    confined: bool,
    control: (UnixStream, UnixStream),
    status: (PipeReader, io::PipeWriter),
}

impl Draft {
    /// `stdio` and `keep` must stay open until the program has started.
    pub fn new(stdio: &[OwnedFd; 3], keep: Option<RawFd>, confined: bool) -> io::Result<Self> {
        let (control, status) = (UnixStream::pair()?, io::pipe()?);
        let mut setup = Script::default();
        let script = &mut setup;
        script.purpose("prepare a process");
        for (target, source) in stdio.iter().enumerate() {
            step!(script, SYS_dup3, source.as_raw_fd(), target, 0);
        }
        let mut kept: Vec<RawFd> = [control.1.as_raw_fd(), status.1.as_raw_fd()].into_iter().chain(keep).collect();
        kept.sort_unstable();
        let mut first = 3;
        for descriptor in kept.into_iter().chain([RawFd::MAX]) {
            if first < descriptor {
                step!(script, SYS_close_range, first, descriptor - 1, 0);
            }
            first = descriptor.saturating_add(1);
        }
        // Out of the host's process group and under another name, so that what kills the host spares its undertaker.
        step!(script, SYS_setsid);
        step!(script, SYS_prctl, libc::PR_SET_NAME, "tool-keeper");
        step!(script, SYS_prctl, libc::PR_SET_CHILD_SUBREAPER, 1);
        let default_action = script.words([0; 4]);
        for signal in (1..=64).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal)) {
            step!(script, SYS_rt_sigaction, signal, default_action, 0, 8);
        }
        if confined {
            // Waits until the host has written the user namespace's id maps.
            let byte = script.words([0]);
            step!(script, SYS_read, control.1.as_raw_fd(), byte, 1);
        }
        let mut program = Script::default();
        program.purpose("prepare the program's process");
        step!(&mut program, SYS_setsid);
        step!(&mut program, SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        Ok(Self { setup, program, confined, control, status })
    }

    /// Starts the keeper and blocks until the program runs. With no command, the process only goes through the steps.
    pub fn start(self, command: Option<&Command>) -> io::Result<Tree> {
        let Self { setup, mut program, confined, control, status } = self;
        if let Some(command) = command {
            execute(&mut program, command);
        }
        let mut stacks = Vec::<u128>::with_capacity(2 * STACK_BYTES / size_of::<u128>());
        let base = stacks.as_mut_ptr() as usize;
        let orders = Arc::new(Orders {
            setup,
            program,
            program_stack: base + STACK_BYTES,
            confined,
            control: control.1.as_raw_fd() as usize,
            status: status.1.as_raw_fd() as usize,
        });
        let (pid, pidfd) = clone_keeper(&orders, base + 2 * STACK_BYTES)?;
        drop((control.1, status.1));
        let control = Arc::new(Control { socket: control.0, pidfd, asking: Mutex::new(()) });
        let keeper = Keeper { control, orders, _stacks: stacks };
        if confined {
            map_ids(pid)?;
            keeper.control.command(0);
        }
        let started = read_number(&keeper.control.socket);
        if let Some(failure) = keeper.orders.setup.failure().or_else(|| keeper.orders.program.failure()) {
            return Err(failure);
        }
        let program = started.map_err(|_| io::Error::other("cannot start another process"))?;
        Ok(Tree { pid: if confined { pid } else { program } as u32, status: status.0, keeper })
    }
}

fn execute(script: &mut Script, command: &Command) {
    script.purpose(format!("enter {}", command.cwd.display()));
    step!(script, SYS_chdir, command.cwd.as_path());
    script.purpose(format!("run {}", command.file.display()));
    let no_signals = script.words([0]);
    step!(script, SYS_rt_sigprocmask, libc::SIG_SETMASK, no_signals, 0, 8);
    let argv = script.texts([&command.argv0].into_iter().chain(&command.args));
    let env = script.texts(command.env.iter().map(|(name, value)| format!("{name}={value}")));
    step!(script, SYS_execve, command.file.as_path(), argv, env);
}

fn clone_keeper(orders: &Arc<Orders>, stack_top: usize) -> io::Result<(i32, OwnedFd)> {
    let flags = libc::CLONE_VM | libc::CLONE_PIDFD | libc::SIGCHLD | if orders.confined { NAMESPACES } else { 0 };
    let (mut all, mut before, mut pidfd) = (MaybeUninit::uninit(), MaybeUninit::uninit(), -1);
    // SAFETY: `Keeper` keeps the orders and the stack alive until the process is reaped. Signals are blocked so that
    // none of the host's handlers runs there.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let orders = Arc::as_ptr(orders) as *mut c_void;
        let pid = libc::clone(keeper::main, stack_top as *mut c_void, flags, orders, &raw mut pidfd);
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        if pid < 0 {
            return Err(io::Error::other(format!("cannot start another process: {error}")));
        }
        Ok((pid, OwnedFd::from_raw_fd(pidfd)))
    }
}

/// Keeps ids as they are. Only root may map more than its own, which it needs to work on other users' files.
fn map_ids(pid: i32) -> io::Result<()> {
    let write = |file: &str, text: &str| std::fs::write(format!("/proc/{pid}/{file}"), text);
    write("setgroups", "deny")?;
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    for (file, id) in [("uid_map", user), ("gid_map", group)] {
        if user != 0 || write(file, "0 0 4294967295").is_err() {
            write(file, &format!("{id} {id} 1"))?;
        }
    }
    Ok(())
}

fn read_number(mut source: impl Read) -> io::Result<i32> {
    let mut bytes = [0; 4];
    source.read_exact(&mut bytes)?;
    Ok(i32::from_ne_bytes(bytes))
}

/// The line to a keeper. It stays safe to use after the keeper has gone.
pub struct Control {
    socket: UnixStream,
    pidfd: OwnedFd,
    asking: Mutex<()>,
}

impl Control {
    fn command(&self, byte: u8) {
        // A keeper that has gone needs no commands.
        let _ = send(&self.socket, &[byte], SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
    }

    /// A copy of one of the keeper's descriptors.
    pub fn descriptor(&self, number: RawFd) -> io::Result<OwnedFd> {
        Ok(pidfd_getfd(&self.pidfd, number, PidfdGetfdFlags::empty())?)
    }

    /// A new non-blocking TCP socket in the program's network namespace.
    pub fn socket(&self, ipv4: bool) -> io::Result<OwnedFd> {
        let _turn = self.asking.lock();
        let command = if ipv4 { keeper::OPEN_IPV4_SOCKET } else { keeper::OPEN_IPV6_SOCKET };
        send(&self.socket, &[command], SendFlags::NOSIGNAL)?;
        let socket = self.descriptor(read_number(&self.socket)?);
        self.command(keeper::FORGET_SOCKET);
        socket
    }
}

impl Signals for Control {
    fn signal(&self, signal: i32, to_group: bool) {
        if let Ok(signal @ 1..=64) = u8::try_from(signal) {
            self.command(if to_group { signal | keeper::TO_GROUP } else { signal });
        }
    }

    fn kill_tree(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }
}

/// Owns the memory that a keeper runs on. Dropping it ends the tree and blocks until the keeper has gone.
pub struct Keeper {
    pub control: Arc<Control>,
    pub orders: Arc<Orders>,
    _stacks: Vec<u128>,
}

impl Keeper {
    /// Waits until no process of the tree is left.
    pub async fn gone(&self) -> io::Result<()> {
        watch_readable(self.control.pidfd.try_clone()?)?.readable().await.map(drop)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.control.kill_tree();
        let _ = rustix::io::retry_on_intr(|| waitid(WaitId::PidFd(self.control.pidfd.as_fd()), WaitIdOptions::EXITED));
    }
}

/// A program that has started.
pub struct Tree {
    /// The program's id, or its keeper's where the program's own means nothing outside its namespace.
    pub pid: u32,
    pub status: PipeReader,
    pub keeper: Keeper,
}

/// Waits for the program's status. `None` means that the tree was killed first.
pub async fn read_status(status: PipeReader) -> Option<ExitStatus> {
    let status = watch_readable(status.into()).ok()?;
    drop(status.readable().await.ok()?);
    read_number(PipeReader::from(status.into_inner())).ok().map(ExitStatus::from_raw)
}
