//! Runs a program with full access, so that it and its daemons still end with the host.
//!
//! ptrace would break `sudo` and debuggers there. Instead the host forks a keeper, which starts the program, inherits
//! its orphans, and kills them all when its socket to the host closes. A fork of a threaded process may not allocate or
//! lock, so the keeper only makes system calls.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::watch;

use super::image::{Image, Stack};
use super::{checked, procfs, set_signal_mask};
use crate::Child;
use crate::child::{Signals, Target};
use crate::command::Command;

/// The host's end of the socket. The keeper sends the program's id or a negated error, and then its status.
struct Control(AsyncFd<OwnedFd>);

pub async fn spawn_unconfined(command: Command, stdio: Vec<OwnedFd>) -> io::Result<Child> {
    let (image, stack) = (Image::new(&command, stdio)?, Stack::new());
    let (ours, theirs) =
        rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    // SAFETY: an owned descriptor stays open, and the same, for as long as the result holds it.
    let control = Arc::new(Control(unsafe { AsyncFd::register_with_interest(ours, Interest::READABLE) }?));
    let mask = set_signal_mask(u64::MAX);
    // SAFETY: the copy runs only `keep`, which makes nothing but system calls and never returns.
    let keeper = match checked(unsafe { libc::syscall(libc::SYS_fork) }) {
        Ok(0) => keep(&image, stack, &theirs),
        keeper => keeper,
    };
    set_signal_mask(mask);
    let keeper = keeper? as i32;
    drop((image, theirs));

    let ((reply, started), (report, status)) = (tokio::sync::oneshot::channel(), watch::channel(None));
    tokio::spawn(async move {
        drop(reply.send(match control.receive().await {
            Some(pid @ 1..) => Ok(Child::new(pid, control.clone(), status)),
            error => Err(io::Error::from_raw_os_error(-error.unwrap_or(-libc::EIO))),
        }));
        while let Some(status) = control.receive().await {
            report.send_replace(Some(ExitStatus::from_raw(status)));
        }
        // SAFETY: this writes no memory.
        tokio::task::spawn_blocking(move || unsafe { libc::waitpid(keeper, std::ptr::null_mut(), 0) });
    });
    started.await.map_err(io::Error::other)?
}

impl Control {
    async fn receive(&self) -> Option<i32> {
        let mut bytes = [0; 4];
        let read = |socket: &OwnedFd| Ok(rustix::net::recv(socket, &mut bytes, RecvFlags::DONTWAIT)?.0);
        let count = self.0.async_io(Interest::READABLE, read).await.ok()?;
        (count == bytes.len()).then(|| i32::from_ne_bytes(bytes))
    }
}

impl Signals for Control {
    fn send(&self, target: Target, signal: i32) {
        rustix::net::send(&self.0, &[target as u8, signal as u8], SendFlags::DONTWAIT | SendFlags::NOSIGNAL).ok();
    }
}

/// The keeper's main function: starts the program, serves the host, then kills whatever is left.
fn keep(image: &Image, mut stack: Stack, host: &OwnedFd) -> ! {
    let tell = |number: i32| _ = rustix::net::send(host, &number.to_ne_bytes(), SendFlags::NOSIGNAL);
    let failure = AtomicI32::new(0);
    let work = || {
        let errno = image.prepare().err().unwrap_or_else(|| {
            set_signal_mask(0);
            image.execute()
        });
        failure.store(errno.raw_os_error(), Ordering::SeqCst);
        127
    };
    // SAFETY: `work` neither allocates nor locks, and `CLONE_VFORK` holds us until it is done. The descriptors that are
    // closed are never used again, since this function does not return.
    unsafe {
        // Ctrl-C, or a signal for the host's whole group, must leave the keeper to do its work.
        libc::setsid();
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        let program = stack.run(libc::CLONE_VFORK, &work).unwrap_or_else(|errno| -errno.raw_os_error());
        let failure = failure.load(Ordering::SeqCst);
        let kept = host.as_raw_fd();
        for (first, last) in [(0, kept - 1), (kept + 1, i32::MAX)] {
            if libc::syscall(libc::SYS_close_range, first, last, 0) != 0 {
                (first..=last.min(65_536)).for_each(|descriptor| _ = libc::close(descriptor));
            }
        }
        tell(if failure == 0 { program } else { -failure });
        let mask = 1u64 << (libc::SIGCHLD - 1);
        if let Ok(deaths) = checked(libc::syscall(libc::SYS_signalfd4, -1, &raw const mask, 8, libc::SFD_NONBLOCK)) {
            serve(program, host, &OwnedFd::from_raw_fd(deaths as i32), tell);
        }
        // The children of a killed process are reparented to us, so repeat until no child is left that we may kill.
        while kill_children() {
            libc::waitpid(-1, std::ptr::null_mut(), libc::__WALL);
        }
        libc::_exit(0)
    }
}

/// Reaps children, reports the program's exit status and forwards the host's signals. Returns when no child is left, or
/// the tree is to be killed.
fn serve(program: i32, host: &OwnedFd, deaths: &OwnedFd, tell: impl Fn(i32)) {
    let mut is_running = true;
    loop {
        let mut status = 0;
        // SAFETY: `status` is the only memory that this writes.
        match unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG | libc::__WALL) } {
            -1 => return,
            0 => {}
            child => {
                if child == program && std::mem::take(&mut is_running) {
                    tell(status);
                }
                continue;
            }
        }
        poll(&mut [PollFd::new(host, PollFlags::IN), PollFd::new(deaths, PollFlags::IN)], None).ok();
        rustix::io::read(deaths, &mut [0; 128]).ok();
        let mut order = [0; 2];
        match (rustix::net::recv(host, &mut order, RecvFlags::DONTWAIT), order[0], i32::from(order[1])) {
            (Err(rustix::io::Errno::AGAIN), ..) => {}
            (Ok((0, _)) | Err(_), ..) => return,
            (_, target, libc::SIGKILL) if target == Target::Tree as u8 => return,
            (_, target, signal) if target != Target::Program as u8 => procfs::kill(-program, signal),
            (_, _, signal) if is_running => procfs::kill(program, signal),
            _ => {}
        }
    }
}

/// Sends SIGKILL to the keeper's direct children, and returns whether any was killed.
fn kill_children() -> bool {
    let mut list = [0; 4096];
    let file = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut list)).unwrap_or(0);
    // A space follows each id, so one that the buffer cut short is never used.
    let ids = list[..length].split_inclusive(|byte| *byte == b' ').filter_map(|word| word.strip_suffix(b" "));
    let ids = ids.filter_map(|word| str::from_utf8(word).ok()?.parse().ok());
    // SAFETY: this touches no memory.
    ids.filter(|child| unsafe { libc::kill(*child, libc::SIGKILL) } == 0).count() > 0
}
