//! Starts a process under Landlock, the seccomp filter and ptrace.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};

use landlock::{ABI, Access, AccessFs, AccessNet, PathBeneath, PathFd, RulesetAttr, RulesetCreatedAttr, Scope};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use rustix::thread::futex;

use super::image::{Image, Stack};
use super::{checked, filter, procfs, tracer};
use crate::Obstacle;

/// The newest Landlock ABI that we have tested.
const NEWEST_ABI: ABI = ABI::V9;
/// Exit codes with which the new process reports the step that failed.
const LANDLOCK_FAILED: i32 = 1;
const SECCOMP_FAILED: i32 = 2;
const OTHER_FAILED: i32 = 3;

pub enum StartError {
    Obstacle(Obstacle),
    Other(io::Error),
}

impl StartError {
    /// Classifies a failed step. A lack of resources is transient, and any other error means that this machine cannot
    /// confine.
    fn of(errno: Errno, obstacle: Obstacle) -> Self {
        match errno {
            Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE | Errno::SRCH => Self::Other(errno.into()),
            Errno::BUSY => Self::Obstacle(Obstacle::Supervised),
            _ => Self::Obstacle(obstacle),
        }
    }
}

impl From<StartError> for io::Error {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Obstacle(obstacle) => io::Error::new(io::ErrorKind::Unsupported, obstacle),
            StartError::Other(error) => error,
        }
    }
}

/// Returns the process, stopped just after its `execve`, and its filter's listener. With no image, which is how `probe`
/// calls this, the process has exited.
///
/// The calling thread must block all signals, and becomes the tracer.
pub fn start(image: Option<&Image>) -> Result<(i32, OwnedFd), StartError> {
    if toolhost_wall::landlock_version() == 0 {
        return Err(StartError::Obstacle(Obstacle::Landlock));
    }
    // The supervisor's threads descend from this one, so dropping privileges here leaves them no more than the program
    // has.
    toolhost_wall::drop_privileges().map_err(StartError::Other)?;
    let (ruleset, filter) = (ruleset().map_err(StartError::Other)?, &*filter::FILTER);
    let (listener, errno, is_traced) = (AtomicI32::new(-1), AtomicI32::new(0), AtomicU32::new(0));
    let steps = || -> Result<(), (i32, Errno)> {
        let other = |errno| (OTHER_FAILED, errno);
        set_parent_process_death_signal(Some(Signal::KILL)).map_err(other)?;
        // A core file would be written without passing the supervisor.
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).map_err(other)?;
        // SAFETY: this reads no memory.
        let restricted = unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) };
        checked(restricted).map_err(|errno| (LANDLOCK_FAILED, errno))?;
        // The descriptor table is still the host's, so that is where the listener appears.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        listener.store(filter.apply(flags).map_err(|error| (SECCOMP_FAILED, super::errno_of(error)))?, SeqCst);
        image.map_or(Ok(()), Image::prepare).map_err(other)?;
        while is_traced.load(SeqCst) == 0 {
            futex::wait(&is_traced, futex::Flags::PRIVATE, 0, None).ok();
        }
        image.map_or(Ok(()), |image| Err(other(image.execute())))
    };
    let work = || steps().err().inspect(|(_, cause)| errno.store(cause.raw_os_error(), SeqCst)).map_or(0, |at| at.0);

    let mut stack = Stack::new();
    // SAFETY: the steps neither allocate nor lock, and we wait below until the process has executed or exited.
    let pid = unsafe { stack.run(libc::CLONE_FILES, &work) }.map_err(|errno| StartError::Other(errno.into()))?;
    let seized = tracer::seize(pid);
    match seized {
        Ok(()) => is_traced.store(1, SeqCst),
        Err(_) => procfs::kill(pid, libc::SIGKILL),
    }
    futex::wake(&is_traced, futex::Flags::PRIVATE, 1).ok();
    let status = tracer::wait_for_first_exec(pid);

    // SAFETY: the filter made this descriptor, and nothing else knows of it.
    let listener = Some(listener.into_inner()).filter(|fd| *fd >= 0).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) });
    let errno = Some(errno.into_inner()).filter(|errno| *errno != 0).map(Errno::from_raw_os_error);
    match (status, errno, seized, listener) {
        (Some(LANDLOCK_FAILED), Some(errno), ..) => Err(StartError::of(errno, Obstacle::Landlock)),
        (Some(SECCOMP_FAILED), Some(errno), ..) => Err(StartError::of(errno, Obstacle::Seccomp)),
        (_, Some(errno), ..) => Err(StartError::Other(errno.into())),
        (_, _, Err(errno), _) => Err(StartError::of(errno, Obstacle::Ptrace)),
        (None | Some(0), _, _, Some(listener)) => Ok((pid, listener)),
        _ => Err(StartError::Other(io::Error::other("it was killed as it started"))),
    }
}

/// The supervisor opens, changes, binds and connects for the program, so the program itself needs none of those rights.
/// Only `execve` cannot be performed for it, and that needs the right to read.
fn ruleset() -> io::Result<OwnedFd> {
    let everywhere = PathFd::new("/").map_err(io::Error::other)?;
    let rules = landlock::Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST_ABI))
        .and_then(|rules| rules.handle_access(AccessNet::from_all(NEWEST_ABI)))
        .and_then(|rules| rules.scope(Scope::Signal | Scope::AbstractUnixSocket))
        .and_then(|rules| {
            rules.create()?.add_rule(PathBeneath::new(everywhere, AccessFs::Execute | AccessFs::ReadFile))
        });
    Option::from(rules.map_err(io::Error::other)?).ok_or_else(|| io::Error::other(Obstacle::Landlock))
}
