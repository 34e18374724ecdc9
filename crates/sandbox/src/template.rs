//! A process that boots V8 once, and forks a sandbox whenever its host asks. A fork is ready several times sooner than a
//! new process, and shares most of its memory with the others.
//!
//! Invariant: no tool's code ever runs in the template, and it receives messages only from its host.
//!
//! Each request is one byte with four descriptors: the sandbox's two sockets, the pipe for what it prints, and a
//! lifeline. When the host closes the lifeline, the sandbox is killed and its exit status is written there.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use toolhost_protocol::{Inbox, receive_with_descriptors};

use crate::driver::Driver;
use crate::{link, platform};

/// How often to check whether a killed sandbox has exited.
const REAP_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000 };
const NO_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };

/// A new sandbox's two sockets, and the pipe for its stdout and stderr.
pub struct Streams {
    pub main: OwnedFd,
    pub blocking: OwnedFd,
    pub printed: OwnedFd,
}

struct Fork {
    pid: Pid,
    lifeline: OwnedFd,
}

/// Serves fork requests, and returns only in a fork. The template exits once the host has closed `requests` and every
/// fork has ended.
pub fn serve(requests: BorrowedFd, driver: &mut Driver) -> io::Result<Streams> {
    let (mut live, mut killed, mut requests) = (Vec::<Fork>::new(), Vec::<Fork>::new(), Some(requests));
    let mut is_warm = false;
    while requests.is_some() || !live.is_empty() || !killed.is_empty() {
        let lifelines = live.iter().map(|fork| PollFd::new(&fork.lifeline, PollFlags::IN));
        let mut waits: Vec<_> =
            lifelines.chain(requests.as_ref().map(|socket| PollFd::new(socket, PollFlags::IN))).collect();
        // Warming up takes as long as many forks, so the requests that are waiting go first.
        let may_warm_up = !is_warm && killed.is_empty() && requests.is_some();
        let timeout = if may_warm_up { Some(&NO_WAIT) } else { (!killed.is_empty()).then_some(&REAP_INTERVAL) };
        if rustix::io::retry_on_intr(|| poll(&mut waits, timeout))? == 0 && may_warm_up {
            driver.warm_up();
            is_warm = true;
        }
        let ready: Vec<bool> = waits.iter().map(|wait| !wait.revents().is_empty()).collect();

        let mut ready = ready.into_iter();
        for fork in live.extract_if(.., |_| ready.next() == Some(true)) {
            // The fork has not been reaped, so its pid cannot have been reused.
            kill_process(fork.pid, Signal::KILL).ok();
            killed.push(fork);
        }
        killed.retain(|fork| !fork.reap());
        let Some(socket) = requests.filter(|_| ready.next() == Some(true)) else { continue };

        let mut descriptors = Vec::new();
        if !receive_with_descriptors(socket, &mut Inbox::default(), &mut descriptors).is_ok_and(|count| count > 0) {
            requests = None;
        }
        let Ok([main, blocking, printed, lifeline]) = <[OwnedFd; 4]>::try_from(descriptors) else { continue };
        platform::share_memory_with_forks()?;
        // SAFETY: the template has no other thread.
        match unsafe { libc::fork() } {
            0 => return Ok(Streams { main, blocking, printed }),
            pid @ 1.. => live.extend(Pid::from_raw(pid).map(|pid| Fork { pid, lifeline })),
            _ => drop(rustix::io::write(
                printed,
                format!("the sandbox stopped: {}\n", io::Error::last_os_error()).as_bytes(),
            )),
        }
        drop((main, blocking));
        // The kernel may queue the fork behind this process, and a call is waiting for it.
        std::thread::yield_now();
        driver.advance_random_numbers();
    }
    link::exit()
}

impl Fork {
    /// Returns whether the fork has exited, and if so writes its status to the lifeline.
    fn reap(&self) -> bool {
        let ended = waitpid(Some(self.pid), WaitOptions::NOHANG);
        if let Ok(Some((_, status))) = ended {
            rustix::io::write(&self.lifeline, &status.as_raw().to_le_bytes()).ok();
        }
        !matches!(ended, Ok(None))
    }
}
