//! The fallback for systems that cannot confine. An unconfined program runs in its own process group, and starting a
//! confined one fails.
//!
//! The group is killed with its [`Child`], but a daemon can leave it, and it outlives a host that is killed outright.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::sync::{mpsc, watch};

use crate::child::{Signals, Target};
use crate::command::Command;
use crate::{Child, Confinement, Obstacle};

/// The confined programs of one tool, of which there are none here.
#[derive(Default)]
pub struct ProcessFamily(());

impl ProcessFamily {
    pub fn serves(&self, _endpoint: &toolhost_policy::Endpoint) -> bool {
        false
    }
}

pub fn probe() -> io::Result<Option<Obstacle>> {
    Ok(Some(Obstacle::Platform))
}

pub async fn spawn_confined(_: Command, _: Vec<OwnedFd>, _: Confinement) -> io::Result<Child> {
    Err(io::Error::new(io::ErrorKind::Unsupported, Obstacle::Platform))
}

pub async fn spawn_unconfined(command: Command, stdio: Vec<OwnedFd>) -> io::Result<Child> {
    let too_many = |_| io::Error::other("a program gets only its three standard streams on this system");
    let [stdin, stdout, stderr] = stdio.try_into().map_err(too_many)?;
    let (mut process, invocation) = (tokio::process::Command::new(&command.file), &command.invocation);
    process.arg0(command.argv0()).args(&invocation.args).current_dir(&invocation.cwd);
    process.env_clear().envs(invocation.env.iter().cloned());
    let mut process = process.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0).kill_on_drop(true).spawn()?;
    let pid = process.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
    let ((orders, mut inbox), (report, status)) = (mpsc::unbounded_channel::<(Target, Signal)>(), watch::channel(None));
    tokio::spawn(async move {
        let ended = loop {
            tokio::select! {
                ended = process.wait() => break ended.ok(),
                Some((target, signal)) = inbox.recv() => drop(match target {
                    Target::Program => kill_process(pid, signal),
                    Target::Group | Target::Tree => kill_process_group(pid, signal),
                }),
            }
        };
        // Kill the group at once, because its id could later be reused.
        let _ = kill_process_group(pid, Signal::KILL);
        report.send_replace(ended);
    });
    Ok(Child::new(pid.as_raw_pid(), Arc::new(orders), status))
}

impl Signals for mpsc::UnboundedSender<(Target, Signal)> {
    fn send(&self, target: Target, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal) {
            let _ = mpsc::UnboundedSender::send(self, (target, signal));
        }
    }
}
