//! The wall on Linux: a mount namespace, Landlock and seccomp.

use std::ffi::{c_int, c_long, c_void};
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use landlock::{AccessFs, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::process::{Signal, getegid, geteuid, getppid, set_parent_process_death_signal};
use rustix::thread::{CapabilitySet, UnshareFlags, capabilities, set_capabilities, set_no_new_privs, unshare_unsafe};

use crate::WallError;
use crate::filter::{ALLOW, Filter, NEW_NAMESPACE, REFUSE, Test, fail_with};

/// The capabilities that root needs to work on other users' files. It keeps no others.
const FILE_CAPABILITIES: CapabilitySet =
    CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::FOWNER).union(CapabilitySet::CHOWN);

const LANDLOCK_CREATE_RULESET_VERSION: u32 = 1;

/// Calls that start programs or reach into other processes.
#[rustfmt::skip]
const REFUSED_IN_SANDBOX: &[c_long] = &[
    libc::SYS_execve, libc::SYS_execveat, libc::SYS_ptrace, libc::SYS_process_vm_readv, libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd, libc::SYS_pidfd_send_signal, libc::SYS_tkill, libc::SYS_shmat, libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    #[cfg(target_arch = "x86_64")] libc::SYS_fork,
    #[cfg(target_arch = "x86_64")] libc::SYS_vfork,
];

pub fn hide(folders: &[PathBuf]) -> Result<(), WallError> {
    if enter_mount_namespace(geteuid().is_root()).is_ok() {
        cover(folders).map_err(|cause| WallError { step: "hide toolhost's stores", cause })?;
    }
    Ok(())
}

pub fn wall() -> Result<(), WallError> {
    let (failed, parent) = (|step| move |cause| WallError { step, cause }, getppid());
    drop_privileges().map_err(failed("drop privileges"))?;
    // This comes after dropping privileges, because a change of credentials can clear the parent-death signal.
    set_parent_process_death_signal(Some(Signal::KILL)).map_err(|errno| failed("follow the host")(errno.into()))?;
    if getppid() != parent {
        return Err(failed("follow the host")(io::Error::other("it has ended")));
    }
    enter_landlock_domain().map_err(failed("apply Landlock"))?;
    apply_filter().map_err(failed("apply seccomp"))
}

/// Enters a mount namespace, in which folders can be hidden. Landlock could only hide a folder by also forbidding new
/// files beside it and beside each of its parents.
fn enter_mount_namespace(is_root: bool) -> io::Result<()> {
    if is_root {
        // SAFETY: the descriptor table is not among what is unshared.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }?;
    } else {
        let maps = [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1"));
        probe_user_namespace(&maps)?;
        enter_user_namespace(&maps)?;
    }
    Ok(mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

fn enter_user_namespace([users, groups]: &[String; 2]) -> rustix::io::Result<()> {
    // SAFETY: the descriptor table is not among what is unshared.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::NEWUSER) }?;
    let files = [(c"/proc/self/uid_map", &**users), (c"/proc/self/setgroups", "deny"), (c"/proc/self/gid_map", groups)];
    for (file, text) in files {
        rustix::io::write(rustix::fs::open(file, OFlags::WRONLY, Mode::empty())?, text.as_bytes())?;
    }
    Ok(())
}

/// Tries entering a user namespace in a short-lived child. Ubuntu lets a process enter one, and then refuses the id
/// map. The process could not leave again, and its user would be `nobody`.
fn probe_user_namespace(maps: &[String; 2]) -> io::Result<()> {
    extern "C" fn probe(maps: *mut c_void) -> c_int {
        // SAFETY: the parent passed this, and is suspended until we exit.
        enter_user_namespace(unsafe { &*maps.cast() }).map_or_else(|errno| errno.raw_os_error(), |()| 0)
    }
    let (mut stack, mut status) = (Vec::<u128>::with_capacity(4096), 0);
    // SAFETY: the child runs on a stack of its own, and has exited by the time that `clone` returns.
    let has_run = unsafe {
        let top = stack.as_mut_ptr().add(stack.capacity()).cast();
        let maps = std::ptr::from_ref(maps).cast_mut().cast();
        let child = libc::clone(probe, top, libc::CLONE_VM | libc::CLONE_VFORK, maps);
        child > 0 && libc::waitpid(child, &raw mut status, libc::__WALL) == child
    };
    if has_run && status == 0 { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
}

/// Mounts an empty, read-only file system over each folder, and `/dev/null` over each file.
fn cover(hidden: &[PathBuf]) -> io::Result<()> {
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

/// Drops all of the calling thread's capabilities, except that root keeps [`FILE_CAPABILITIES`], and sets
/// `no_new_privs`.
pub fn drop_privileges() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    sets.permitted &= if geteuid().is_root() { FILE_CAPABILITIES } else { CapabilitySet::empty() };
    (sets.effective, sets.inheritable) = (sets.permitted, CapabilitySet::empty());
    set_capabilities(None, sets)?;
    Ok(set_no_new_privs(true)?)
}

/// Zero where the kernel has no Landlock.
pub fn landlock_version() -> i64 {
    // SAFETY: asking for the version reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, LANDLOCK_CREATE_RULESET_VERSION) }.max(0)
}

/// Applies Landlock. Any Landlock domain, whatever its rules, blocks access to other processes' memory, variables and
/// files under `/proc`.
fn enter_landlock_domain() -> io::Result<()> {
    // Under the first version no domain may move a file to another folder.
    if landlock_version() < 2 {
        return Ok(());
    }
    let everywhere = PathBeneath::new(PathFd::new("/").map_err(io::Error::other)?, AccessFs::Refer);
    Ruleset::default()
        .handle_access(AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::Refer)
        .and_then(|rules| rules.scope(Scope::Signal | Scope::AbstractUnixSocket))
        .and_then(|rules| rules.create()?.add_rule(everywhere)?.restrict_self())
        .map(drop)
        .map_err(io::Error::other)
}

/// Applies the seccomp filter, which allows threads, but no new process and no Unix socket.
fn apply_filter() -> io::Result<()> {
    use libc::*;
    let (mut filter, pid) = (Filter::base(), rustix::process::getpid().as_raw_pid());
    filter.always(REFUSED_IN_SANDBOX, REFUSE);
    filter.by_argument(&[SYS_unshare], &[(0, Test::AnyBit(NEW_NAMESPACE), REFUSE)], ALLOW);
    // Typing into the user's terminal would be typing into their shell.
    filter.by_argument(&[SYS_ioctl], &[(1, Test::OneOf(&[TIOCSTI as i32, TIOCLINUX as i32]), REFUSE)], ALLOW);
    let families = Test::OneOf(&[AF_INET, AF_INET6, AF_NETLINK]);
    filter.by_argument(&[SYS_socket], &[(0, families, ALLOW)], fail_with(EAFNOSUPPORT));
    filter.by_argument(&[SYS_clone], &[(0, Test::AnyBit(CLONE_THREAD), ALLOW)], REFUSE);
    let signalling = [SYS_kill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo];
    filter.by_argument(&signalling, &[(0, Test::OneOf(&[pid]), ALLOW)], REFUSE);
    filter.by_argument(&[SYS_prlimit64], &[(0, Test::OneOf(&[0, pid]), ALLOW)], REFUSE);
    filter.by_argument(&[SYS_prctl], &[(0, Test::OneOf(&[PR_SET_PDEATHSIG]), REFUSE)], ALLOW);
    filter.finish().apply(0).map(drop)
}
