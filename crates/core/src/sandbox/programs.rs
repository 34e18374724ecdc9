//! The programs that one sandbox has had the host start.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Once, Weak};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use toolhost_confine::{Child, Invocation, Launch, Plan, Signaller};
use toolhost_policy::Need;
use toolhost_protocol::{Answer, Command, Fault, Reply};

use crate::permission::Access;
use crate::unit::as_enforced;

const MOST_RUNNING: usize = 256;
/// Each program holds about eight of the host's descriptors, and the usual soft limit is 1,024.
const WANTED_DESCRIPTORS: u64 = 65_536;

#[derive(Default)]
pub struct Programs(Arc<Mutex<HashMap<u32, Program>>>);

/// Listed until the last process that it started has ended.
struct Program {
    owner: Weak<Access>,
    signaller: Signaller,
    /// Taken by the one who waits for it.
    child: Option<Child>,
    has_exited: bool,
}

impl Programs {
    pub async fn start(&self, access: &Arc<Access>, command: Command, descriptors: Vec<OwnedFd>) -> Answer {
        let Command { program, args, argv0, cwd, env } = command;
        // No grant would make `fork` or `spawn(process.execPath)` work, so none is asked for.
        if program.starts_with('/') && std::env::current_exe().is_ok_and(|own| own.as_os_str() == program.as_str()) {
            let why = "process.execPath is toolhost, which cannot run scripts; start `node` or `bun`";
            return Err(access.refuse(Need::Run(program), why).into());
        }
        let name = program.clone();
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Fault::NotFound(format!("cannot run {name}: {error}")),
            _ => Fault::Failed(format!("cannot run {name}: {error}")),
        };
        let stdio = descriptors.try_into().map_err(|_| failed(io::Error::other("its standard streams are missing")))?;
        if self.0.lock().len() >= MOST_RUNNING {
            return Err(failed(io::Error::other(format!("the limit of {MOST_RUNNING} child programs is reached"))));
        }
        raise_descriptor_limit();
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let folder = toolhost_policy::resolve_path(&cwd);
        let mut plan =
            toolhost_confine::plan(Invocation { program, args, argv0, cwd, env }, &search_path).map_err(failed)?;
        plan.rely_on_shell(&access.capabilities());
        access.authorize(&needs_as_run(&plan, folder, access)).await?;

        // What a program reads is not seen.
        for need in access.capabilities().grants().iter() {
            if let Need::Read(file) | Need::Write(file) = need {
                access.services().masker.add_file(file);
            }
        }
        let project = &access.services().project;
        let (root, home, temp) = (project.root.clone(), project.dirs.home.clone(), access.unit.temp());
        let launch = Launch { plan, stdio, capabilities: (*access.capabilities()).clone(), root, home, temp };
        let started = access.ledger.cancel.run_until_cancelled(toolhost_confine::spawn(launch)).await;
        let started = started.filter(|_| !access.ledger.cancel.is_cancelled());
        let child = started.unwrap_or_else(|| Err(io::Error::other("the call was cancelled"))).map_err(failed)?;
        let (pid, owner, signaller) = (child.pid(), Arc::downgrade(access), child.signaller());
        self.0.lock().insert(pid, Program { owner, signaller, child: Some(child), has_exited: false });
        Ok(Reply::Started(pid))
    }

    pub async fn wait(&self, pid: u32) -> Answer {
        let mut child = self.0.lock().get_mut(&pid).and_then(|program| program.child.take()).ok_or_else(unknown)?;
        let exit = child.wait().await;
        let owner = self.0.lock().get_mut(&pid).and_then(|program| {
            program.has_exited = true;
            program.owner.upgrade()
        });
        let programs = self.0.clone();
        tokio::spawn(async move {
            child.wait_for_tree().await;
            programs.lock().retain(|known, program| *known != pid || !program.has_exited);
        });
        let exit = exit.map_err(|error| Fault::Failed(error.to_string()))?;
        if let Some(access) = owner.filter(|_| !exit.blocked.is_empty()) {
            access.report_blocked(exit.blocked);
        }
        Ok(Reply::Exited { code: exit.code, signal: exit.signal })
    }

    /// A negative `pid` means the program's process group.
    pub fn signal(&self, pid: i32, signal: i32) -> Answer {
        match self.0.lock().get(&pid.unsigned_abs()).ok_or_else(unknown)? {
            program if pid < 0 => program.signaller.signal_group(signal),
            program if program.has_exited => return Err(unknown()),
            program => program.signaller.signal(signal),
        }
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

/// The record says full access whenever that is what a program gets. A confined one also needs its working directory,
/// unless that is only somewhere to stand.
fn needs_as_run(plan: &Plan, cwd: PathBuf, access: &Access) -> Vec<Need> {
    let is_unconfined = plan.runs_unconfined(&access.capabilities());
    let as_run = |need: &Need| match need {
        Need::Run(program) if is_unconfined => Need::Unconfined(program.clone()),
        need => as_enforced(need.clone()),
    };
    let project = &access.services().project;
    let is_neutral = cwd == project.root || cwd == project.worktree || access.unit.temp().starts_with(&cwd);
    let is_confined = !is_unconfined && toolhost_confine::can_confine();
    plan.needs.iter().map(as_run).chain((is_confined && !is_neutral).then_some(Need::Read(cwd))).collect()
}

fn raise_descriptor_limit() {
    static RAISED: Once = Once::new();
    RAISED.call_once(|| {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.map_or(WANTED_DESCRIPTORS, |maximum| maximum.min(WANTED_DESCRIPTORS));
        setrlimit(Resource::Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum }).ok();
    });
}

fn unknown() -> Fault {
    Fault::NotFound("no such child program".into())
}
