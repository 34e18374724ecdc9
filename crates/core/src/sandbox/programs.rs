//! The programs that one sandbox has had the host start.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use toolhost_confine::{Child, Invocation, Launch, Signaller};
use toolhost_protocol::{Answer, Command, Fault, Reply};

use crate::permission::{Access, as_enforced};

const MOST_RUNNING: usize = 256;

#[derive(Default)]
pub struct Programs(Mutex<HashMap<u32, Program>>);

struct Program {
    owner: Weak<Access>,
    signaller: Signaller,
    /// Taken by the one who waits for it.
    child: Option<Child>,
}

impl Programs {
    pub async fn start(&self, access: &Arc<Access>, command: Command, descriptors: Vec<OwnedFd>) -> Answer {
        let Command { program, args, argv0, cwd, env } = command;
        let name = program.clone();
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Fault::NotFound(format!("cannot run {name}: {error}")),
            _ => Fault::Failed(format!("cannot run {name}: {error}")),
        };
        let stdio = descriptors.try_into().map_err(|_| failed(io::Error::other("its standard streams are missing")))?;
        if self.0.lock().len() >= MOST_RUNNING {
            return Err(failed(io::Error::other(format!("the limit of {MOST_RUNNING} child programs is reached"))));
        }
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let plan =
            toolhost_confine::plan(Invocation { program, args, argv0, cwd, env }, &search_path).map_err(failed)?;
        access.authorize(&plan.needs.iter().cloned().map(as_enforced).collect::<Vec<_>>()).await?;
        if access.ledger.cancel.is_cancelled() {
            return Err(failed(io::Error::other("the call was cancelled")));
        }

        let project = &access.host().project;
        let (root, home, temp) = (project.root.clone(), project.dirs.home.clone(), access.unit.temp());
        let capabilities = (*access.capabilities()).clone();
        let child =
            toolhost_confine::spawn(Launch { plan, stdio, capabilities, root, home, temp }).await.map_err(failed)?;
        let pid = child.pid();
        self.0
            .lock()
            .insert(pid, Program { owner: Arc::downgrade(access), signaller: child.signaller(), child: Some(child) });
        Ok(Reply::Started(pid))
    }

    pub async fn wait(&self, pid: u32) -> Answer {
        let mut child = self.0.lock().get_mut(&pid).and_then(|program| program.child.take()).ok_or_else(unknown)?;
        let exit = child.wait().await;
        let owner = self.0.lock().remove(&pid).and_then(|program| program.owner.upgrade());
        let exit = exit.map_err(|error| Fault::Failed(error.to_string()))?;
        if let Some(access) = owner.filter(|_| !exit.blocked.is_empty()) {
            access.report_blocked(exit.blocked);
        }
        Ok(Reply::Exited { code: exit.code, signal: exit.signal })
    }

    pub fn signal(&self, pid: u32, signal: i32) -> Answer {
        self.0.lock().get(&pid).ok_or_else(unknown)?.signaller.signal(signal);
        Ok(Reply::Done)
    }

    pub fn kill_those_of(&self, access: &Arc<Access>) {
        let programs = self.0.lock();
        programs
            .values()
            .filter(|program| program.owner.as_ptr() == Arc::as_ptr(access))
            .for_each(|program| program.signaller.kill_tree());
    }

    pub fn kill_all(&self) {
        self.0.lock().drain().for_each(|(_, program)| program.signaller.kill_tree());
    }
}

fn unknown() -> Fault {
    Fault::NotFound("no such child program".into())
}
