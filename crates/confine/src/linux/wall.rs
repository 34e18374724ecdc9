//! The sandbox process's own wall.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use landlock::{AccessFs, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::process::{Signal, getegid, geteuid, getpid, getppid, set_parent_process_death_signal};
use rustix::thread::{CapabilitySet, UnshareFlags, capabilities, set_capabilities, set_no_new_privs, unshare_unsafe};

use super::filter;
use crate::WallError;

/// What root needs to work on other users' files, and all that it keeps.
pub const FILE_CAPABILITIES: CapabilitySet =
    CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::FOWNER).union(CapabilitySet::CHOWN);

pub fn wall(hidden: &[PathBuf]) -> Result<(), WallError> {
    let failed = |step| move |cause| WallError { step, cause };
    let (parent, is_root) = (getppid(), geteuid().is_root());
    if enter_mount_namespace(is_root).is_ok() {
        hide(hidden).map_err(failed("hide toolhost's stores"))?;
    }
    drop_privileges(is_root).map_err(failed("drop privileges"))?;
    // After the change of credentials, which can clear it.
    set_parent_process_death_signal(Some(Signal::KILL)).map_err(|errno| failed("follow the host")(errno.into()))?;
    if getppid() != parent {
        return Err(failed("follow the host")(io::Error::other("it has ended")));
    }
    enter_landlock_domain().map_err(failed("apply Landlock"))?;
    apply_filter().map_err(failed("apply seccomp"))
}

/// Landlock could only hide a folder by also forbidding new files beside it and beside each of its parents.
fn enter_mount_namespace(is_root: bool) -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let flags = if is_root { UnshareFlags::NEWNS } else { UnshareFlags::NEWNS | UnshareFlags::NEWUSER };
    // SAFETY: the descriptor table is not among what is unshared.
    unsafe { unshare_unsafe(flags) }?;
    if !is_root {
        std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    Ok(mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

fn hide(hidden: &[PathBuf]) -> io::Result<()> {
    let mut cover: Option<&PathBuf> = None;
    for path in hidden {
        // A store that appears later must be covered already. If we cannot make it, neither can the host.
        if !path.exists() && DirBuilder::new().recursive(true).mode(0o700).create(path).is_err() {
            continue;
        }
        match cover {
            _ if !path.is_dir() => mount_bind("/dev/null", path)?,
            Some(cover) => mount_bind(cover, path)?,
            None => {
                mount("none", path, "tmpfs", MountFlags::RDONLY, c"mode=0")?;
                cover = Some(path);
            }
        }
    }
    Ok(())
}

fn drop_privileges(is_root: bool) -> io::Result<()> {
    let mut sets = capabilities(None)?;
    sets.permitted &= if is_root { FILE_CAPABILITIES } else { CapabilitySet::empty() };
    (sets.effective, sets.inheritable) = (sets.permitted, CapabilitySet::empty());
    set_capabilities(None, sets)?;
    Ok(set_no_new_privs(true)?)
}

/// Being in a domain at all closes other processes' memory, variables and files under `/proc`.
fn enter_landlock_domain() -> io::Result<()> {
    let everywhere = PathBeneath::new(PathFd::new("/").map_err(io::Error::other)?, AccessFs::Refer);
    Ruleset::default()
        .handle_access(AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::Refer)
        .and_then(|rules| rules.scope(Scope::Signal | Scope::AbstractUnixSocket))
        .and_then(|rules| rules.create()?.add_rule(everywhere)?.restrict_self())
        .map(drop)
        .map_err(io::Error::other)
}

fn apply_filter() -> io::Result<()> {
    let mut instructions = filter::for_sandbox(getpid().as_raw_pid());
    let program = libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr().cast() };
    // SAFETY: `program` describes `instructions`, which outlives the call.
    match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &raw const program) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
