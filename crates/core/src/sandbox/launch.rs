//! Authorises and starts one program.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Once};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use toolhost_confine::{Child, Confinement, Finder, Invocation, Limits, Program};
use toolhost_policy::{Need, resolve_path};

use crate::permission::{Access, Owner, ProgramGate, Refusal, is_shell_line};

/// The limit for one program and all its descendants.
const MAX_PROCESSES: usize = 4096;
/// The host holds a few descriptors for each program, and one for each of its idle sockets. The usual limit is 1,024.
const WANTED_DESCRIPTORS: u64 = 65_536;

/// Starts a tool's program, with the rights that it is granted.
pub async fn launch(
    access: &Access,
    owner: Arc<dyn Owner>,
    invocation: Invocation,
    stdio: Vec<OwnedFd>,
) -> Result<Child, Refusal> {
    let finder = finder(access);
    let program = finder.find(&invocation)?;
    let mut unconfined = access.unconfined_file(&finder, &program).await?;
    if unconfined.is_none() && toolhost_confine::obstacle().is_some() {
        // Only a person's own answer gives full access, and the question says why it is needed.
        access.authorize(&Vec::from_iter(program.names().take(1).map(Need::Unconfined))).await?;
        unconfined = access.unconfined_file(&finder, &program).await?;
    }
    if let Some(file) = unconfined {
        // The host cannot see what an unconfined program reads, so mask the secrets of every granted file now.
        for need in access.capabilities().grants() {
            if let Need::Read(file) | Need::Write(file) = need {
                access.services().masker.add_file(file);
            }
        }
        return Ok(toolhost_confine::spawn_unconfined(file, invocation, stdio).await?);
    }
    let is_line = is_shell_line(&program, invocation.argv0.as_deref(), &invocation.args);
    let need = access.need_to_run(&program);
    match access.capabilities().check(&need) {
        toolhost_policy::Verdict::Ask if is_line => access.ensure_may_act(&need).await?,
        _ => access.authorize(&[need]).await?,
    }
    Ok(confine(access, owner, finder, program, is_line, invocation, stdio).await?)
}

/// Starts a mounted server. Its command needs no grant, and a refusal never kills it. `access` is called for each
/// effect.
pub async fn start_server(
    access: Arc<dyn Fn() -> Arc<Access> + Send + Sync>,
    invocation: Invocation,
    stdio: [OwnedFd; 3],
) -> io::Result<Child> {
    struct Server(Arc<dyn Fn() -> Arc<Access> + Send + Sync>);
    impl Owner for Server {
        fn access(&self) -> Option<(Arc<Access>, bool)> {
            Some((self.0(), false))
        }
    }
    let (first, owner) = (access(), Arc::new(Server(access)));
    let finder = finder(&first);
    let program = finder.find(&invocation)?;
    confine(&first, owner, finder, program, false, invocation, stdio.into()).await
}

async fn confine(
    access: &Access,
    owner: Arc<dyn Owner>,
    finder: Finder,
    program: Program,
    is_shell_line: bool,
    mut invocation: Invocation,
    stdio: Vec<OwnedFd>,
) -> io::Result<Child> {
    raise_descriptor_limit();
    let (temp, file) = (access.unit.temp(), program.file.clone());
    for (name, value) in access.capabilities().program_variables(&resolve_path(&invocation.cwd), &temp) {
        invocation.set_default(&name, value);
    }
    let confinement = Confinement {
        gate: Arc::new(ProgramGate::new(owner, finder, temp, program, is_shell_line)),
        family: access.instance.programs.clone(),
        limits: Limits { memory_mb: access.unit.policy.config().limits.program_memory_mb, processes: MAX_PROCESSES },
    };
    toolhost_confine::spawn_confined(file, invocation, stdio, confinement).await
}

fn finder(access: &Access) -> Finder {
    let project = &access.services().project;
    // A root that holds the home folder also holds the user's own programs.
    let root = Some(project.root.clone()).filter(|root| !project.dirs.home.starts_with(root));
    Finder::from_env(root.into_iter().chain([access.unit.temp()]).collect())
}

fn raise_descriptor_limit() {
    static RAISED: Once = Once::new();
    RAISED.call_once(|| {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.map_or(WANTED_DESCRIPTORS, |maximum| maximum.min(WANTED_DESCRIPTORS));
        setrlimit(Resource::Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum }).ok();
    });
}
