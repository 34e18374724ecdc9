//! The seccomp filter of a confined program: which system calls go to the supervisor, and which are refused.

use std::ffi::c_long;
use std::sync::LazyLock;

use libc::*;
use toolhost_wall::filter::{ALLOW, Filter, NEW_NAMESPACE, NOT_IMPLEMENTED, Program, REFUSE, Test, fail_with};

use super::net::UDP_DESCRIPTORS;

const NOTIFY: u32 = SECCOMP_RET_USER_NOTIF;
const F_SETOWN_EX: i32 = 15;

#[rustfmt::skip]
const ALWAYS_SUPERVISED: &[c_long] = &[
    SYS_creat, SYS_mkdir, SYS_mkdirat, SYS_mknod, SYS_mknodat, SYS_symlink, SYS_symlinkat, SYS_link, SYS_linkat,
    SYS_unlink, SYS_unlinkat, SYS_rmdir, SYS_rename, SYS_renameat, SYS_renameat2, SYS_truncate,
    SYS_chmod, SYS_fchmod, SYS_fchmodat, SYS_fchmodat2, SYS_chown, SYS_lchown, SYS_fchown, SYS_fchownat,
    SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
    SYS_socket, SYS_bind, SYS_listen, SYS_connect,
    SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_open,
    SYS_setpriority, SYS_ioprio_set,
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
];

/// Calls whose first argument is a process id, or zero for the caller.
const CALLS_TAKING_PID: &[c_long] =
    &[SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setparam, SYS_sched_setscheduler, SYS_sched_setattr];

/// Supervised only for some arguments.
const SOMETIMES_SUPERVISED: &[c_long] = &[SYS_open, SYS_openat, SYS_socketpair, SYS_unshare];

#[rustfmt::skip]
const REFUSED_IOCTLS: &[i32] = &[
    // Typing into a terminal.
    TIOCSTI as i32, TIOCLINUX as i32,
    // Having signals sent to another process: FIOSETOWN and SIOCSPGRP.
    0x8901, 0x8902,
    // Changing a file through a read-only descriptor: its flags, FSSETXATTR, ENABLE_VERITY and SET_ENCRYPTION_POLICY.
    FS_IOC_SETFLAGS as i32, 0x401c_5820, 0x4080_6685, 0x800c_6613_u32 as i32,
];

pub static FILTER: LazyLock<Program> = LazyLock::new(|| {
    let mut filter = Filter::base();
    let is_udp = (0, Test::Masked { mask: !(UDP_DESCRIPTORS.len() as i32 - 1), value: UDP_DESCRIPTORS.start }, NOTIFY);
    filter.by_argument(&[SYS_write, SYS_recvfrom, SYS_recvmsg], &[is_udp], ALLOW);
    // An `O_PATH` descriptor tells no more than `stat`, and whatever is opened through it comes back to us.
    filter.by_argument(&[SYS_openat], &[(2, Test::AnyBit(O_PATH), ALLOW)], NOTIFY);
    filter.by_argument(&[SYS_open], &[(1, Test::AnyBit(O_PATH), ALLOW)], NOTIFY);
    // Fast Open connects without `connect`.
    let no_fast_open = |argument| (argument, Test::AnyBit(MSG_FASTOPEN), fail_with(EOPNOTSUPP));
    filter.by_argument(&[SYS_sendto, SYS_sendmmsg], &[no_fast_open(3), is_udp], ALLOW);
    filter.by_argument(&[SYS_sendmsg], &[no_fast_open(2), is_udp], ALLOW);
    filter.by_argument(&[SYS_ioctl], &[(1, Test::OneOf(REFUSED_IOCTLS), REFUSE)], ALLOW);
    let owner = [(1, Test::OneOf(&[F_SETOWN]), NOTIFY), (1, Test::OneOf(&[F_SETOWN_EX]), REFUSE)];
    filter.by_argument(&[SYS_fcntl], &owner, ALLOW);
    filter.always(ALWAYS_SUPERVISED, NOTIFY);
    // Not in `ALWAYS_SUPERVISED`, because these calls block in the kernel too, so a signal should interrupt them.
    filter.always(&[SYS_accept, SYS_accept4], NOTIFY);
    filter.by_argument(CALLS_TAKING_PID, &[(0, Test::OneOf(&[0]), ALLOW)], NOTIFY);
    let is_stream = Test::Masked { mask: !(SOCK_NONBLOCK | SOCK_CLOEXEC), value: SOCK_STREAM };
    filter.by_argument(&[SYS_socketpair], &[(1, is_stream, ALLOW)], NOTIFY);
    let namespaces = (0, Test::AnyBit(NEW_NAMESPACE), NOTIFY);
    filter.by_argument(&[SYS_clone, SYS_unshare], &[namespaces, (0, Test::AnyBit(CLONE_UNTRACED), REFUSE)], ALLOW);
    // Reports success and does nothing, because the supervisor could not read an undumpable process's memory. Debuggers
    // cannot attach to a traced process anyway.
    filter.by_argument(&[SYS_prctl], &[(0, Test::OneOf(&[PR_SET_DUMPABLE]), fail_with(0))], ALLOW);
    filter.always(&[SYS_ptrace, SYS_fanotify_init], REFUSE);
    // A program's own Landlock rules would not bind what the supervisor opens for it.
    filter.always(&[SYS_openat2, SYS_mq_open, SYS_mq_unlink, SYS_landlock_create_ruleset], NOT_IMPLEMENTED);
    filter.finish()
});

/// Whether this call blocks only while it waits for the supervisor, so that a program does not expect `EINTR` from it.
pub fn blocks_only_on_supervisor(call: c_long) -> bool {
    [ALWAYS_SUPERVISED, CALLS_TAKING_PID, SOMETIMES_SUPERVISED].iter().any(|calls| calls.contains(&call))
}
