//! Receives a tree's system calls one at a time, and sends each to the code that performs it.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use libc::*;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::call::{Call, Outcome};
use super::files::{self, Attribute, NewEntry, PathArg};
use super::tree::Tree;
use super::{net, processes};
use crate::Forbidden;

/// Asks the kernel to run the supervisor on the core that the caller has just left (Linux 6.6).
const SYNC_WAKE_UP: u64 = 1;
/// From this Landlock version (Linux 6.12) on, a wait for the next call returns when no process is left. Older kernels
/// need `poll` to notice that.
const FIRST_LANDLOCK_WITHOUT_POLL: i64 = 6;

/// Returns when no process is left to make a call.
pub fn run(tree: &Arc<Tree>, listener: &Arc<OwnedFd>) {
    // SAFETY: this request takes its argument by value.
    unsafe { ioctl(listener.as_raw_fd(), SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    let must_poll = toolhost_wall::landlock_version() < FIRST_LANDLOCK_WITHOUT_POLL;
    let has_call = || {
        let mut state = [PollFd::new(listener, PollFlags::IN)];
        rustix::event::poll(&mut state, None).is_ok() && !state[0].revents().contains(PollFlags::HUP)
    };
    while !must_poll || has_call() {
        match Call::receive(tree, listener) {
            Some(call) => call.answer(perform(&call)),
            None if has_call() => {}
            None => return,
        }
    }
}

#[allow(non_upper_case_globals)]
fn perform(call: &Call) -> Outcome {
    let (int, args) = (|index| call.int(index), &call.args);
    // A path in one argument, or a folder's descriptor with the path in the next.
    let path = |index| PathArg::read(call, AT_FDCWD, index);
    let at = |index| PathArg::read(call, int(index), index + 1);
    let held = || Ok::<_, Errno>(PathArg::descriptor(int(0)));
    let set = |name: Result<PathArg, Errno>, flags, attribute| files::set_attribute(call, &name?, flags, attribute);
    match call.number {
        SYS_openat => files::open(call, &at(0)?, int(2), int(3)),
        SYS_open => files::open(call, &path(0)?, int(1), int(2)),
        SYS_creat => files::open(call, &path(0)?, O_CREAT | O_WRONLY | O_TRUNC, int(1)),
        SYS_mkdir => files::create(call, &path(0)?, NewEntry::Folder(int(1))),
        SYS_mkdirat => files::create(call, &at(0)?, NewEntry::Folder(int(2))),
        SYS_mknod => files::create(call, &path(0)?, NewEntry::Node(int(1))),
        SYS_mknodat => files::create(call, &at(0)?, NewEntry::Node(int(2))),
        SYS_symlink => files::create(call, &path(1)?, NewEntry::Symlink(call.string(0)?)),
        SYS_symlinkat => files::create(call, &at(1)?, NewEntry::Symlink(call.string(0)?)),
        SYS_link => files::link(call, &path(0)?, &path(1)?, 0),
        SYS_linkat => files::link(call, &at(0)?, &at(2)?, int(4)),
        SYS_unlink => files::remove(call, &path(0)?, 0),
        SYS_rmdir => files::remove(call, &path(0)?, AT_REMOVEDIR),
        SYS_unlinkat => files::remove(call, &at(0)?, int(2)),
        SYS_rename => files::rename(call, &path(0)?, &path(1)?, 0),
        SYS_renameat => files::rename(call, &at(0)?, &at(2)?, 0),
        SYS_renameat2 => files::rename(call, &at(0)?, &at(2)?, int(4)),

        SYS_truncate => set(path(0), 0, Attribute::Length(args[1] as i64)),
        SYS_chmod => set(path(0), 0, Attribute::Mode(int(1))),
        SYS_fchmod => set(held(), AT_EMPTY_PATH, Attribute::Mode(int(1))),
        SYS_fchmodat => set(at(0), 0, Attribute::Mode(int(2))),
        SYS_fchmodat2 => set(at(0), int(3), Attribute::Mode(int(2))),
        SYS_chown => set(path(0), 0, Attribute::Owner(int(1), int(2))),
        SYS_lchown => set(path(0), AT_SYMLINK_NOFOLLOW, Attribute::Owner(int(1), int(2))),
        SYS_fchown => set(held(), AT_EMPTY_PATH, Attribute::Owner(int(1), int(2))),
        SYS_fchownat => set(at(0), int(4), Attribute::Owner(int(2), int(3))),
        SYS_utime => set(path(0), 0, Attribute::seconds(call, args[1])?),
        SYS_utimes => set(path(0), 0, Attribute::times(call, args[1], 1000)?),
        SYS_futimesat if args[1] == 0 => set(held(), AT_EMPTY_PATH, Attribute::times(call, args[2], 1000)?),
        SYS_futimesat => set(at(0), 0, Attribute::times(call, args[2], 1000)?),
        SYS_utimensat if args[1] == 0 => set(held(), AT_EMPTY_PATH, Attribute::times(call, args[2], 1)?),
        SYS_utimensat => set(at(0), int(3), Attribute::times(call, args[2], 1)?),
        SYS_setxattr => set(path(0), 0, Attribute::extended(call)?),
        SYS_lsetxattr => set(path(0), AT_SYMLINK_NOFOLLOW, Attribute::extended(call)?),
        SYS_fsetxattr => set(held(), AT_EMPTY_PATH, Attribute::extended(call)?),
        SYS_removexattr => set(path(0), 0, Attribute::NoExtended(call.string(1)?)),
        SYS_lremovexattr => set(path(0), AT_SYMLINK_NOFOLLOW, Attribute::NoExtended(call.string(1)?)),
        SYS_fremovexattr => set(held(), AT_EMPTY_PATH, Attribute::NoExtended(call.string(1)?)),

        SYS_socket => net::socket(call),
        SYS_socketpair => net::socket_pair(call),
        SYS_bind => net::bind(call),
        SYS_listen => net::listen(call),
        SYS_accept | SYS_accept4 => net::accept(call),
        SYS_connect => net::connect(call),
        SYS_write | SYS_sendto | SYS_sendmsg | SYS_sendmmsg => net::send(call),
        SYS_recvfrom | SYS_recvmsg => net::receive(call),

        SYS_kill => processes::kill(call),
        SYS_fcntl => processes::continue_if_own(call, int(2)),
        SYS_setpriority => processes::set_priority(call, int(0)),
        // `ioprio_set` numbers its kinds of target from one, and `setpriority` from zero.
        SYS_ioprio_set => processes::set_priority(call, int(0) - 1),
        SYS_tkill
        | SYS_tgkill
        | SYS_rt_sigqueueinfo
        | SYS_rt_tgsigqueueinfo
        | SYS_pidfd_open
        | SYS_prlimit64
        | SYS_sched_setaffinity
        | SYS_sched_setparam
        | SYS_sched_setscheduler
        | SYS_sched_setattr => processes::continue_if_own(call, int(0)),
        SYS_shmget | SYS_semget | SYS_msgget => processes::get_ipc(call),
        SYS_shmat | SYS_shmctl => processes::use_ipc(call, SYS_shmget),
        SYS_semop | SYS_semtimedop | SYS_semctl => processes::use_ipc(call, SYS_semget),
        SYS_msgsnd | SYS_msgrcv | SYS_msgctl => processes::use_ipc(call, SYS_msgget),
        SYS_clone | SYS_unshare => {
            call.refuse(Forbidden::Namespaces);
            Err(Errno::PERM)
        }
        _ => Err(Errno::NOSYS),
    }
}
