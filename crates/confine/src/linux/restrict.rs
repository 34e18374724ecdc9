//! What a confined program gives up just before it starts: privileges, Landlock rights and system calls.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use landlock::{ABI, Access, AccessFs, BitFlags, PathBeneath, RulesetAttr, RulesetCreatedAttr, Scope};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::process::{Resource, geteuid, getrlimit};

use super::filter;
use super::script::{Arg, Script, step};
use super::wall::FILE_CAPABILITIES;

/// The newest set of rights that we have tested.
const NEWEST: ABI = ABI::V9;
const MAX_PROCESSES: u64 = 4096;
const LANDLOCK_CREATE_RULESET_VERSION: u32 = 1;
const LANDLOCK_RULE_PATH_BENEATH: u32 = 1;

/// A Landlock ruleset that the keeper fills as it mounts.
pub struct Ruleset {
    pub descriptor: OwnedFd,
    handled: BitFlags<AccessFs>,
}

#[derive(Clone, Copy)]
pub enum Rights {
    /// Reading and running files.
    Open,
    /// Apart from `Open`, so that listing a folder that only leads to granted ones fails, rather than look complete.
    List,
    All,
}

/// Starts a ruleset with the files among `stdio`, so that `/dev/stdout` can be opened again.
pub fn ruleset(stdio: &[OwnedFd; 3]) -> io::Result<Ruleset> {
    // SAFETY: asking for the version reads no memory.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, LANDLOCK_CREATE_RULESET_VERSION) };
    // The first version forbids moving a file to another folder, which most programs do.
    if version < 2 {
        return Err(io::Error::other("the kernel lacks Landlock version 2 (Linux 5.19)"));
    }
    let handled = AccessFs::from_all(NEWEST.min(ABI::from(version as i32)));
    let rules = landlock::Ruleset::default().handle_access(handled).and_then(|rules| rules.scope(Scope::Signal));
    let mut rules = rules.and_then(landlock::Ruleset::create).map_err(io::Error::other)?;
    for file in stdio {
        let flags = fcntl_getfl(file)?;
        if file_is_named(file)? && !flags.contains(OFlags::PATH) {
            let access = match flags & OFlags::RWMODE {
                OFlags::RDONLY => AccessFs::ReadFile.into(),
                _ => AccessFs::WriteFile | AccessFs::Truncate,
            };
            rules = rules.add_rule(PathBeneath::new(file, access & handled)).map_err(io::Error::other)?;
        }
    }
    let descriptor = Option::from(rules).ok_or_else(|| io::Error::other("Landlock is switched off"))?;
    Ok(Ruleset { descriptor, handled })
}

fn file_is_named(file: &OwnedFd) -> io::Result<bool> {
    let status = fstat(file)?;
    Ok(FileType::from_raw_mode(status.st_mode).is_file() && status.st_nlink > 0)
}

impl Ruleset {
    /// Allows `rights` beneath an open path.
    pub fn allow(&self, script: &mut Script, path: Arg, rights: Rights, is_folder: bool) {
        let mut access = match rights {
            Rights::Open => AccessFs::ReadFile | AccessFs::Execute,
            Rights::List => AccessFs::ReadDir.into(),
            // Nowhere may it connect to a Unix socket that it did not make itself.
            Rights::All => self.handled & !AccessFs::ResolveUnix,
        };
        if !is_folder {
            access &= AccessFs::from_file(NEWEST);
        }
        let rule = script.words([access.bits(), 0]);
        script.copy_result(path, rule + size_of::<u64>());
        step!(script, SYS_landlock_add_rule, self.descriptor.as_raw_fd(), LANDLOCK_RULE_PATH_BENEATH, rule, 0);
    }
}

/// Adds the steps that cannot be undone, and returns the seccomp listener.
pub fn apply(script: &mut Script, ruleset: &Ruleset, guard_names: bool) -> Arg {
    script.purpose("restrict the program");
    let processes = getrlimit(Resource::Nproc).current.map_or(MAX_PROCESSES, |limit| limit.min(MAX_PROCESSES));
    for (resource, limit) in [(libc::RLIMIT_NPROC, processes), (libc::RLIMIT_CORE, 0)] {
        let limits = script.words([limit, limit]);
        step!(script, SYS_prlimit64, 0, resource, limits, 0);
    }
    // Anyone else loses every capability on `execve`.
    if geteuid().is_root() {
        for capability in (0..64).filter(|capability| FILE_CAPABILITIES.bits() >> capability & 1 == 0) {
            let dropped = step!(script, SYS_prctl, libc::PR_CAPBSET_DROP, capability);
            script.tolerate(dropped, libc::EINVAL);
        }
    }
    step!(script, SYS_prctl, libc::PR_SET_NO_NEW_PRIVS, 1);
    step!(script, SYS_landlock_restrict_self, ruleset.descriptor.as_raw_fd(), 0);
    let instructions = filter::for_program(guard_names);
    let program = [instructions.len() as u64, script.words(instructions) as u64];
    let program = script.words(program);
    step!(script, SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER, program)
}
