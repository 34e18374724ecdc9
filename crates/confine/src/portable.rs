//! Systems that cannot confine: a program with full access runs in a process group, and no other runs at all.
//!
//! The group is killed with its [`Child`], but a daemon can leave it, and it outlives a host that is killed outright.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::sync::{mpsc, watch};

use crate::child::{Blocked, Signals};
use crate::command::Command;
use crate::{Child, Launch, Signaller, WallError};

#[cfg_attr(target_os = "linux", allow(dead_code))]
pub fn wall(_hidden: &[PathBuf]) -> Result<(), WallError> {
    Ok(())
}

#[cfg_attr(target_os = "linux", allow(dead_code))]
pub fn probe() -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "confinement needs Linux on x86-64 or ARM64"))
}

pub fn spawn(launch: Launch, command: Command) -> io::Result<Child> {
    if !command.unconfined {
        let obstacle = crate::why_unconfined().unwrap_or_default();
        let message = format!("programs cannot be confined here ({obstacle}), so they need `--run-unconfined`");
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    spawn_unconfined(launch.stdio, command)
}

pub fn spawn_unconfined([stdin, stdout, stderr]: [OwnedFd; 3], command: Command) -> io::Result<Child> {
    let mut process = tokio::process::Command::new(command.file);
    process.arg0(command.argv0).args(command.args).current_dir(command.cwd).env_clear().envs(command.env);
    let mut process = process.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0).kill_on_drop(true).spawn()?;
    let pid = process.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
    let ((orders, mut inbox), (report, status)) = (mpsc::unbounded_channel(), watch::channel(None));
    tokio::spawn(async move {
        let ended = loop {
            tokio::select! {
                ended = process.wait() => break ended.ok(),
                Some(order) = inbox.recv() => drop(match order {
                    Order::Program(signal) => kill_process(pid, signal),
                    Order::Group(signal) => kill_process_group(pid, signal),
                }),
            }
        };
        // Now, because later the group's id could be someone else's.
        let _ = kill_process_group(pid, Signal::KILL);
        report.send_replace(ended);
    });
    let signaller = Signaller(Arc::new(orders));
    Ok(Child { pid: pid.as_raw_pid() as u32, signaller, status, blocked: Blocked::default() })
}

enum Order {
    Program(Signal),
    Group(Signal),
}

impl Signals for mpsc::UnboundedSender<Order> {
    fn signal(&self, signal: i32, to_group: bool) {
        if let Some(signal) = Signal::from_named_raw(signal) {
            let _ = self.send(if to_group { Order::Group(signal) } else { Order::Program(signal) });
        }
    }

    fn kill_tree(&self) {
        let _ = self.send(Order::Group(Signal::KILL));
    }
}
