//! The programs that one sandbox has had the host start.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tokio_util::sync::CancellationToken;
use toolhost_confine::{Child, Invocation, Signaller};
use toolhost_policy::Need;
use toolhost_protocol::{Answer, Command, Fault, Reply};

use super::Sandbox;
use super::launch::launch;
use crate::lazy_mutex::LazyMutex;
use crate::permission::{Access, CallState, Mode, Owner, Refusal};

const MAX_RUNNING: usize = 256;
/// How long to wait for killed programs. A supervisor may still be waiting on a prompt, but changes nothing after the
/// answer.
const END_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Programs(Arc<LazyMutex<HashMap<u32, Program>>>);

/// Listed until it has been waited for, and the last process that it started has ended.
struct Program {
    name: String,
    owner: Arc<ProgramOwner>,
    signaller: Signaller,
    /// Taken by [`Programs::wait`].
    child: Option<Child>,
}

/// A program acts for the call that started it. After that call, it acts as the sandbox's own timers do.
struct ProgramOwner {
    call: Mutex<Weak<Access>>,
    sandbox: Weak<Sandbox>,
}

impl Owner for ProgramOwner {
    fn access(&self) -> Option<(Arc<Access>, bool)> {
        let call = self.call.lock().upgrade().map(|access| (access, true));
        call.or_else(|| Some((self.sandbox.upgrade()?.access_of(0), false)))
    }

    /// A program that outlived its call uses the background record, so that stopping a later call does not roll back
    /// what, say, a dev server wrote meanwhile.
    fn own_record(&self) -> Option<Arc<CallState>> {
        let sandbox = self.sandbox.upgrade().filter(|_| self.call.lock().strong_count() == 0)?;
        Some(sandbox.background_access(&mut sandbox.state.lock()).call_state.clone())
    }
}

impl Programs {
    pub async fn start(sandbox: &Arc<Sandbox>, access: &Arc<Access>, command: Command, stdio: Vec<OwnedFd>) -> Answer {
        let Command { program, args, argv0, cwd, env } = command;
        // No grant would make `fork` or `spawn(process.execPath)` work, so none is asked for.
        if program.starts_with('/') && std::env::current_exe().is_ok_and(|own| own.as_os_str() == program.as_str()) {
            let why = "process.execPath is toolhost, which cannot run scripts; start `node` or `bun`";
            return Err(access.refuse(Need::Run(program), why).into());
        }
        let (name, programs) = (program.clone(), &sandbox.programs.0);
        let failed = |error: io::Error| Fault::caused_by(&error, format!("cannot run {name}: {error}"));
        if stdio.len() < 3 {
            return Err(failed(io::Error::other("its standard streams are missing")));
        }
        if programs.lock().len() >= MAX_RUNNING {
            return Err(failed(io::Error::other(format!("the limit of {MAX_RUNNING} child programs is reached"))));
        }
        // The background record closes after a moment, so a program is bound only to a real call.
        let call = if access.mode == Mode::Calling { Arc::downgrade(access) } else { Weak::new() };
        let owner = Arc::new(ProgramOwner { call: Mutex::new(call), sandbox: Arc::downgrade(sandbox) });
        let child = match launch(access, owner.clone(), Invocation { program, args, argv0, cwd, env }, stdio).await {
            Ok(_) if access.call_state.cancel.is_cancelled() => {
                return Err(failed(io::Error::other("the call was cancelled")));
            }
            Ok(child) => child,
            Err(Refusal::Failed(error)) => return Err(failed(error)),
            Err(refusal) => return Err(refusal.into()),
        };
        let (pid, signaller) = (child.pid(), child.signaller());
        tokio::spawn(end_if_stopped(access.call_state.stop_signal().clone(), owner.clone(), signaller.clone()));
        programs.lock().insert(pid, Program { name, owner, signaller, child: Some(child) });
        Ok(Reply::Started(pid))
    }

    pub async fn wait(&self, pid: u32) -> Answer {
        let mut child = self.0.lock().get_mut(&pid).and_then(|program| program.child.take()).ok_or_else(unknown)?;
        let (exit, programs) = (child.wait().await, self.0.clone());
        tokio::spawn(async move {
            child.signaller().tree_ended().await;
            programs.lock().retain(|known, program| *known != pid || program.signaller.is_tree_alive());
        });
        let exit = exit.map_err(|error| Fault::Failed(error.to_string()))?;
        Ok(Reply::Exited { code: exit.code, signal: exit.signal })
    }

    pub async fn exit_within(&self, pid: u32, limit_ms: u64) -> Answer {
        let program = self.0.lock().get(&pid).ok_or_else(unknown)?.signaller.clone();
        let exited = tokio::time::timeout(Duration::from_millis(limit_ms), program.exited()).await;
        exited.map(|()| Reply::Done).map_err(|_| Fault::Failed("the program is still running".into()))
    }

    /// A negative `pid` means the program's process group.
    pub fn signal(&self, pid: i32, signal: i32) -> Answer {
        let Some(program) = self.0.lock().get(&pid.unsigned_abs()).map(|program| program.signaller.clone()) else {
            return signal_other_process(pid, signal);
        };
        match program {
            program if pid < 0 => program.signal_group(signal),
            program if program.has_exited() => return Err(unknown()),
            program => program.signal(signal),
        }
        Ok(Reply::Done)
    }

    /// Ends the programs of a call, and waits until they can change nothing more.
    pub async fn end_for_call(&self, access: &Arc<Access>) {
        let signallers = self.of_call(access, |program| program.signaller.clone());
        tokio::time::timeout(END_TIMEOUT, futures::future::join_all(signallers.iter().map(Signaller::end_tree)))
            .await
            .ok();
    }

    /// Lets the programs of a call that has ended live on without it.
    pub fn release_for_call(&self, access: &Arc<Access>) {
        self.of_call(access, |program| *program.owner.call.lock() = Weak::new());
    }

    fn of_call<T>(&self, access: &Arc<Access>, each: impl Fn(&Program) -> T) -> Vec<T> {
        let is_its = |program: &&Program| program.owner.call.lock().as_ptr() == Arc::as_ptr(access);
        self.0.lock_if_used().map_or_else(Vec::new, |programs| programs.values().filter(is_its).map(each).collect())
    }

    /// The files that programs of earlier calls have open for update.
    pub fn open_for_update(&self) -> Vec<PathBuf> {
        let Some(programs) = self.0.lock_if_used() else { return Vec::new() };
        let left_running = programs.values().filter(|program| program.owner.call.lock().strong_count() == 0);
        left_running.flat_map(|program| program.signaller.open_for_update()).collect()
    }

    /// The names of the programs that are still running, or that have a running descendant.
    pub fn running(&self) -> Vec<String> {
        let programs = self.0.lock();
        programs
            .values()
            .filter(|program| program.signaller.is_tree_alive())
            .map(|program| program.name.clone())
            .collect()
    }

    pub fn kill_all(&self) {
        self.0.lock().values().for_each(|program| program.signaller.kill_tree());
    }
}

/// Ends a program when its call is stopped, for any reason, since the tool may be waiting for it.
async fn end_if_stopped(stopped: CancellationToken, owner: Arc<ProgramOwner>, signaller: Signaller) {
    let has_ended = stopped.run_until_cancelled(signaller.tree_ended()).await.is_some();
    if !has_ended && owner.call.lock().strong_count() > 0 {
        signaller.end_tree().await;
    }
}

/// Sends nothing. Signal 0 only asks whether a process exists, which is how a tool tells a live lock from a stale one.
fn signal_other_process(pid: i32, signal: i32) -> Answer {
    let pid = Pid::from_raw(pid.max(0)).ok_or_else(unknown)?;
    match (test_kill_process(pid), signal) {
        (Err(Errno::SRCH), _) => Err(unknown()),
        (Ok(()), 0) => Ok(Reply::Done),
        _ => Err(Fault::Denied("the tool did not start that process".into())),
    }
}

fn unknown() -> Fault {
    Fault::NotFound("no such child program".into())
}
