//! Confinement on Linux. Each program tree has two threads in the host.
//!
//! The *supervisor* receives the system calls that `filter` names, and performs those that the gate allows. It acts on
//! its own copy of the arguments, so a second thread of the program cannot change them after the check. The *tracer*
//! follows forks, execs and signals with ptrace, which also makes the kernel kill the tree if the host dies.

mod call;
mod delegate;
mod files;
mod filter;
mod image;
mod keeper;
mod limits;
mod net;
mod processes;
mod procfs;
mod start;
mod supervisor;
mod tracer;
mod tree;

use std::io;
use std::os::fd::OwnedFd;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

pub use keeper::spawn_unconfined;
use tokio::sync::{oneshot, watch};
pub use tree::ProcessFamily;

use self::image::Image;
use self::start::StartError;
use self::tracer::Tracer;
use self::tree::Tree;
use crate::child::{Signals, Target};
use crate::command::Command;
use crate::{Child, Confinement, Obstacle};

/// Tries every step of confinement, short of running a program. An `Err` is a transient failure.
pub fn probe() -> io::Result<Option<Obstacle>> {
    let probing = spawn_thread("probe", || match start::start(None) {
        Ok(_) => Ok(None),
        Err(StartError::Obstacle(obstacle)) => Ok(Some(obstacle)),
        Err(StartError::Other(error)) => Err(error),
    });
    probing?.join().map_err(|_| io::Error::other("the probe panicked"))?
}

pub async fn spawn_confined(mut command: Command, stdio: Vec<OwnedFd>, confinement: Confinement) -> io::Result<Child> {
    net::set_proxy_variables(&mut command.invocation);
    let (image, runtime) = (Image::new(&command, stdio)?, tokio::runtime::Handle::current());
    let (reply, started) = oneshot::channel();
    spawn_thread("tracer", move || match begin(image, confinement, runtime) {
        Ok((child, tracer)) => {
            // If nobody waits any more, this drops the child, which kills it.
            drop(reply.send(Ok(child)));
            tracer.run();
        }
        Err(error) => drop(reply.send(Err(error))),
    })?;
    started.await.map_err(io::Error::other)?
}

/// Starts the program and its supervisor. Runs on the tracer's thread, since only the thread that attached may use
/// ptrace.
fn begin(image: Image, confinement: Confinement, runtime: tokio::runtime::Handle) -> io::Result<(Child, Tracer)> {
    let (pid, listener) = start::start(Some(&image))?;
    let (report, status) = watch::channel(None);
    let tree = Tree::new(pid, confinement, runtime, status);
    let (child, supervised) = (tree.child(), tree.clone());
    let listener = Arc::new(listener);
    let supervisor = spawn_thread("supervisor", move || {
        // Without its supervisor the program would get errors that mean nothing, and act on them.
        if std::panic::catch_unwind(AssertUnwindSafe(|| supervisor::run(&supervised, &listener))).is_err() {
            supervised.send(Target::Tree, libc::SIGKILL);
        }
    });
    if supervisor.is_err() {
        procfs::kill(pid, libc::SIGKILL);
        tracer::wait(pid);
        tree.tasks.lock().clear();
    }
    tree.runtime.spawn(limits::watch(Arc::downgrade(&tree)));
    Ok((child, Tracer::new(tree, report, supervisor?)))
}

/// Starts a thread that no signal interrupts.
fn spawn_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<std::thread::JoinHandle<T>> {
    std::thread::Builder::new().name(name.into()).spawn(|| {
        set_signal_mask(u64::MAX);
        work()
    })
}

/// Sets the calling thread's signal mask, and returns the previous one.
fn set_signal_mask(mask: u64) -> u64 {
    let mut before = 0u64;
    // SAFETY: both pointers are to masks of the size given.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const mask, &raw mut before, 8usize) };
    before
}

/// Converts the return value of a raw system call, and `errno`, to a `Result`.
fn checked(result: impl Into<i64>) -> rustix::io::Result<i64> {
    match result.into() {
        -1 => Err(errno_of(io::Error::last_os_error())),
        value => Ok(value),
    }
}

fn errno_of(error: io::Error) -> rustix::io::Errno {
    rustix::io::Errno::from_io_error(&error).unwrap_or(rustix::io::Errno::IO)
}
