//! Checks the effects of confined programs, with the same prompts, undo and audit as every other effect.
//!
//! All of this runs on the supervisor's threads, where blocking holds up only that program.

use std::collections::HashSet;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use toolhost_confine::{Exec, Finder, Forbidden, Gate, Notice, Program, Refusal as Answer, Rights};
use toolhost_files::{Change, guarded_paths_beneath};
use toolhost_policy::{Capabilities, Endpoint, Need, Reach, RunningProgram, Verdict};
use toolhost_undo::Reason;

use super::access::Rules;
use super::{Access, CallState, Mode, Refusal};

const SHELLS: [&str; 3] = ["sh", "bash", "dash"];
/// Limits the set of files that a program created and may still remove after it is stopped.
const MAX_REMEMBERED_FILES: usize = 1000;

/// Finds the call that a program acts for, which changes if the program outlives the call that started it.
pub trait Owner: Send + Sync {
    /// The access to use now, and whether stopping its call ends the program. `None` once the owner is gone.
    fn access(&self) -> Option<(Arc<Access>, bool)>;

    /// Where its changes are recorded, if not with the call that [`access`](Self::access) gives.
    fn own_record(&self) -> Option<Arc<CallState>> {
        None
    }
}

/// What the processes of one started program share.
struct Shared {
    owner: Arc<dyn Owner>,
    finder: Finder,
    runtime: tokio::runtime::Handle,
    temp: PathBuf,
    /// The first program, which was authorised before it started.
    first: Program,
    /// A program of the shell line has been asked about.
    has_asked_to_run: AtomicBool,
    /// The files that the program created exclusively and that still exist, such as lock files.
    made: Mutex<HashSet<PathBuf>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The first program has not been executed yet.
    Starting { is_shell_line: bool },
    /// The shell of `sh -c LINE`. It needs no grant, and each program that it starts does.
    ShellLine,
    /// May start any program, under the same confinement.
    Program,
}

/// The permission checks for one confined process.
pub struct ProgramGate {
    shared: Arc<Shared>,
    program: RunningProgram,
    role: Role,
}

/// Whether `program` with `args` is a shell that runs one line. `argv0` counts, since `-sh` reads the user's profile.
pub fn is_shell_line(program: &Program, argv0: Option<&str>, args: &[String]) -> bool {
    program.name.as_deref().is_some_and(|name| SHELLS.contains(&name))
        && !argv0.is_some_and(|name| name.starts_with('-'))
        && args.first().is_some_and(|flag| flag == "-c")
}

impl Access {
    /// The file to run with full access, if `program` is granted that. The effect is recorded before this returns.
    pub async fn unconfined_file(&self, finder: &Finder, program: &Program) -> Result<Option<PathBuf>, Refusal> {
        let capabilities = self.capabilities();
        let is_held = |need: &Need| capabilities.check(need).is_allowed();
        // An unconfined program has full access, so a file that the tool could have replaced must not match by name.
        let is_writable = |path: &Path| is_held(&Need::Write(path.into()));
        let by_name = program.name.as_ref().filter(|name| is_held(&Need::Unconfined((*name).clone())));
        let by_name = by_name.and_then(|name| Some((name.clone(), finder.find_trusted(name, is_writable)?)));
        let path = program.file.to_string_lossy().into_owned();
        let by_path = || is_held(&Need::Unconfined(path.clone())).then(|| (path.clone(), program.file.clone()));
        let Some((name, file)) = by_name.or_else(by_path) else { return Ok(None) };
        self.authorize(&[Need::Unconfined(name.clone())]).await?;
        self.call_state.mark_irreversible(&name, Reason::UnconfinedProgram);
        Ok(Some(file))
    }

    /// The need to run `program`, under whichever of its names has been decided about.
    pub fn need_to_run(&self, program: &Program) -> Need {
        let (capabilities, needs) = (self.capabilities(), program.names().map(Need::Run).collect::<Vec<_>>());
        let with = |test: fn(Verdict) -> bool| needs.iter().find(|need| test(capabilities.check(need)));
        let waived = with(|verdict| matches!(verdict, Verdict::Waived(_)));
        waived.or(with(Verdict::is_allowed)).unwrap_or(&needs[0]).clone()
    }
}

/// The [`Rules`] for a running program, made from a check function.
struct ForProgram<'a, C>(&'a RunningProgram, C);

impl<C: Fn(&Capabilities, &RunningProgram, &Need) -> Verdict + Sync> Rules for ForProgram<'_, C> {
    fn check(&self, capabilities: &Capabilities, need: &Need) -> Verdict {
        self.1(capabilities, self.0, need)
    }

    fn offer(&self, capabilities: &Capabilities, need: &Need) -> Need {
        capabilities.offer_for_program(self.0, need, |capabilities, need| self.check(capabilities, need))
    }
}

/// A grant for a line's shell covers the programs in it.
struct InShellLine {
    shell: Need,
    offers_shell: bool,
}

impl Rules for InShellLine {
    fn check(&self, capabilities: &Capabilities, need: &Need) -> Verdict {
        match capabilities.check(need) {
            Verdict::Ask if capabilities.check(&self.shell).is_allowed() => Verdict::Granted,
            verdict => verdict,
        }
    }

    fn offer(&self, capabilities: &Capabilities, need: &Need) -> Need {
        if self.offers_shell && capabilities.check(&self.shell) == Verdict::Ask { &self.shell } else { need }.clone()
    }
}

impl ProgramGate {
    /// For `first`, which is about to start. Must be called within the host's runtime.
    pub fn new(owner: Arc<dyn Owner>, finder: Finder, temp: PathBuf, first: Program, is_shell_line: bool) -> Self {
        let (runtime, (has_asked_to_run, made)) = (tokio::runtime::Handle::current(), Default::default());
        let shared = Arc::new(Shared { owner, finder, runtime, temp, first, has_asked_to_run, made });
        Self { shared, program: RunningProgram::default(), role: Role::Starting { is_shell_line } }
    }

    /// Calls the owner inside the tokio runtime, because it may spawn a task.
    fn in_runtime<T>(&self, ask: impl FnOnce(&dyn Owner) -> T) -> T {
        let _runtime = self.shared.runtime.enter();
        ask(&*self.shared.owner)
    }

    /// Runs `act` with the current owner's access, and converts a refusal into the supervisor's error.
    fn acting<T>(&self, act: impl FnOnce(&Access) -> Result<T, Refusal>) -> Result<T, Answer> {
        let (access, ends_with_call) = self.in_runtime(|owner| owner.access()).ok_or(Answer::Stopped)?;
        act(&access).map_err(|refusal| match refusal {
            Refusal::Waived(_) => Answer::Denied,
            // A program may ignore an error and go on with wrong data, so even a refused read stops the call.
            Refusal::Stopped(_) | Refusal::Failed(_) => {
                access.call_state.stop();
                if ends_with_call { Answer::Stopped } else { Answer::Denied }
            }
        })
    }

    fn authorize(
        &self,
        access: &Access,
        needs: &[Need],
        check: impl Fn(&Capabilities, &RunningProgram, &Need) -> Verdict + Sync,
    ) -> Result<(), Refusal> {
        let (capabilities, mut is_free, mut following) = (access.recent_capabilities(), true, Vec::new());
        for need in needs {
            let verdict = check(&capabilities, &self.program, need);
            if !verdict.is_allowed() && capabilities.is_optional(&self.program, need) {
                return Err(Refusal::Waived(String::new()));
            }
            if verdict == Verdict::Ask && following.is_empty() {
                following = capabilities.needs_to_remove_worktree(&self.program, need);
            }
            is_free &= verdict == Verdict::Free;
        }
        let rules = ForProgram(&self.program, check);
        match (is_free, &following[..]) {
            (true, _) => Ok(()),
            (false, []) => self.decide(access, needs, &rules),
            (false, following) => self.decide(access, &[following, needs].concat(), &rules),
        }
    }

    fn decide(&self, access: &Access, needs: &[Need], rules: &dyn Rules) -> Result<(), Refusal> {
        // The call is already stopped and has reported why. More refusals from the dying program would bury that.
        if access.call_state.has_signalled_stop() && access.mode == Mode::Calling {
            return Err(Refusal::Stopped(String::new()));
        }
        self.shared.runtime.block_on(access.authorize_by(needs, rules))
    }

    fn authorize_change(&self, access: &Access, change: &Change) -> Result<(), Refusal> {
        let mut needs: Vec<_> = change.paths().map(|path| Need::Write(path.into())).collect();
        if let Change::Create(path) = change {
            needs.extend(access.recent_capabilities().needs_after_creating(&self.program, path));
        }
        let moves_a_tree =
            |from: &Path| from.symlink_metadata().is_ok_and(|found| found.is_dir() || found.is_symlink());
        match change {
            Change::Create(_) => return self.authorize(access, &needs, Capabilities::check_program_create),
            Change::Symlink(_) => {}
            Change::Rename { from, .. } if moves_a_tree(from) => {}
            // A system call removes one file or one empty folder.
            _ => return self.authorize(access, &needs, Capabilities::check_program),
        }
        let capabilities = access.recent_capabilities();
        let mut beneath: Vec<_> = guarded_paths_beneath(change).into_iter().map(Need::Write).collect();
        beneath.extend(change.paths().flat_map(|path| capabilities.protected_beneath(path)));
        self.authorize(access, &beneath, Capabilities::check_program)?;
        self.authorize(access, &needs, Capabilities::check_program_tree)
    }

    /// The file to run with full access, or `None` once the program may run confined.
    fn authorize_in_line(&self, access: &Access, program: &Program) -> Result<Option<PathBuf>, Refusal> {
        let Shared { runtime, finder, first, has_asked_to_run, .. } = &*self.shared;
        if let Some(file) = runtime.block_on(access.unconfined_file(finder, program))? {
            return Ok(Some(file));
        }
        let (need, mut rules) =
            (access.need_to_run(program), InShellLine { shell: access.need_to_run(first), offers_shell: false });
        // From the second prompt on, offer a grant for the whole shell, since the line may have more programs.
        if rules.check(&access.capabilities(), &need) == Verdict::Ask {
            rules.offers_shell = has_asked_to_run.swap(true, Ordering::Relaxed);
        }
        self.decide(access, &[need], &rules).map(|()| None)
    }
}

impl Gate for ProgramGate {
    fn execute(self: Arc<Self>, Exec { file, image, args }: &Exec) -> Result<Rights, Answer> {
        self.acting(|access| {
            let (found, role) = match self.role {
                Role::Starting { is_shell_line: true } => (Some(self.shared.first.clone()), Role::ShellLine),
                Role::Starting { .. } => (Some(self.shared.first.clone()), Role::Program),
                Role::Program if !RunningProgram::needs_bare_name(file, image) => (None, Role::Program),
                Role::Program => (Some(self.shared.finder.identify(file)), Role::Program),
                Role::ShellLine => {
                    let found = self.shared.finder.identify(file);
                    if is_shell_line(&found, args.first().map(String::as_str), args.get(1..).unwrap_or_default()) {
                        (Some(found), Role::ShellLine)
                    } else if let Some(file) = self.authorize_in_line(access, &found)? {
                        return Ok(Rights::Unconfined(file));
                    } else {
                        (Some(found), Role::Program)
                    }
                }
            };
            let name = found.as_ref().and_then(|found| found.name.as_deref());
            let program = access.recent_capabilities().after_exec(&self.program, file, name, image, args);
            let gate = Self { shared: self.shared.clone(), program, role };
            // The kernel has already read the executable, so that read is checked here.
            gate.authorize(access, &[Need::Read(image.clone())], Capabilities::check_program)?;
            Ok(Rights::Confined(Arc::new(gate)))
        })
    }

    fn read(&self, path: &Path) -> Result<(), Answer> {
        self.acting(|access| self.authorize(access, &[Need::Read(path.into())], Capabilities::check_program_read))
    }

    fn change(&self, change: Change) -> Result<(), Answer> {
        self.acting(|access| {
            let is_own = |path: &PathBuf| self.shared.made.lock().remove(path);
            // A stopped call is not always rolled back, so a program that is told to end may still remove its locks.
            if !matches!(&change, Change::Remove(path) if is_own(path) && access.call_state.has_signalled_stop()) {
                self.authorize_change(access, &change)?;
            }
            let is_lasting = change.paths().any(|path| !path.starts_with(&self.shared.temp));
            let own_record = is_lasting.then(|| self.in_runtime(|owner| owner.own_record())).flatten();
            let call_state = own_record.as_ref().unwrap_or(&access.call_state);
            if !Arc::ptr_eq(call_state, &access.call_state) {
                change.paths().for_each(|path| call_state.effect(Need::Write(path.into()), true));
            }
            if let Err(error) = call_state.journal().save_outside(&change, Some(&self.shared.temp)) {
                access.call_state.deny(&[], &error.to_string());
                access.call_state.leave_undecided(&error.to_string());
                return Err(Refusal::Stopped(error.to_string()));
            }
            let made = &mut *self.shared.made.lock();
            match change {
                Change::Create(path) if made.len() < MAX_REMEMBERED_FILES => _ = made.insert(path),
                Change::Rename { from, to } => _ = (made.remove(&from), made.remove(&to)),
                _ => {}
            }
            Ok(())
        })
    }

    fn look_up(&self, host: &str) -> Result<(), Answer> {
        let need = Need::Net(Endpoint::new(host, None));
        self.acting(|access| self.authorize(access, &[need], |capabilities, _, need| capabilities.check_lookup(need)))
    }

    fn connect(&self, names: &[Endpoint], address: Option<IpAddr>) -> Result<(), Answer> {
        let check = |capabilities: &Capabilities, _: &RunningProgram, need: &Need| {
            let Need::Net(to) = need else { return capabilities.check(need) };
            let admits = |reach: Reach| match address.or(to.address()) {
                Some(address) => reach.admits(address),
                // The proxy resolves the name, and may be the only one that can. Refuse only if a local lookup finds an
                // address that the grant does not cover.
                None => {
                    let found = || (to.host.as_str(), 0).to_socket_addrs().into_iter().flatten();
                    reach == Reach::Named || found().all(|found| reach.admits(found.ip()))
                }
            };
            match capabilities.check(need) {
                Verdict::Granted if !capabilities.reach(to).is_some_and(admits) => Verdict::Ask,
                verdict => verdict,
            }
        };
        self.acting(|access| {
            let capabilities = access.recent_capabilities();
            let is_decided =
                |to: &&Endpoint| check(&capabilities, &self.program, &Need::Net((*to).clone())) != Verdict::Ask;
            let to = names.iter().find(is_decided).unwrap_or(&names[0]);
            self.authorize(access, &[Need::Net(to.clone())], check)?;
            access.note_request(to);
            Ok(())
        })
    }

    fn listen(&self, endpoint: Endpoint) -> Result<(), Answer> {
        self.acting(|access| {
            access.answers.lock().listening = Some(endpoint.clone());
            self.authorize(access, &[Need::Net(endpoint)], |capabilities, _, need| capabilities.check_socket(need))
        })
    }

    fn probes_ports(&self) -> bool {
        self.program.probes_ports()
    }

    fn notice(&self, notice: Notice) {
        let Some((access, _)) = self.in_runtime(|owner| owner.access()) else { return };
        let is_optional =
            |path: &Path| access.recent_capabilities().is_optional(&self.program, &Need::Read(path.into()));
        let what = match notice {
            Notice::Refused(Forbidden::UnixSocket(path) | Forbidden::KernelFile(path)) if is_optional(&path) => return,
            Notice::Refused(Forbidden::OtherProcess) if is_optional(Path::new("/proc")) => return,
            Notice::Refused(Forbidden::UnixSocket(path)) => {
                format!("could not use the socket {}; that needs `--run-unconfined`", path.display())
            }
            Notice::Refused(Forbidden::KernelFile(path)) => {
                format!("could not open {}; that needs `--run-unconfined`", path.display())
            }
            Notice::Refused(Forbidden::OtherProcess) => {
                "could not inspect or signal a process that the tool did not start; that needs `--run-unconfined`"
                    .into()
            }
            Notice::Refused(Forbidden::Namespaces) => {
                "could not make a namespace; Chromium needs `--no-sandbox`".into()
            }
            Notice::MemoryLimit(limit) => {
                format!("was killed at the memory limit of {limit} MB (`limits.programMemoryMb`)")
            }
            Notice::ProcessLimit(limit) => format!("was killed at the limit of {limit} processes and threads"),
        };
        access.call_state.notice(format!("a program that {} ran {what}", access.subject()));
    }
}
