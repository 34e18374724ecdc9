//! The seccomp filters of sandboxes and of confined programs.

use std::ffi::c_long;

use libc::*;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// Numbers from here up belong to the x32 interface, which would slip past every rule.
const X32_CALLS: u32 = 0x4000_0000;

const REFUSE: u32 = SECCOMP_RET_ERRNO | EPERM as u32;
const ABSENT: u32 = SECCOMP_RET_ERRNO | ENOSYS as u32;
const NEW_NAMESPACE: i32 =
    CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

/// Calls that leave the namespaces, or reach the user's keys or the kernel's insides. Those that need a capability,
/// such as `mount`, fail without our help, and each rule adds microseconds to every start.
#[rustfmt::skip]
const NEVER: &[c_long] = &[
    SYS_setns, SYS_keyctl, SYS_add_key, SYS_request_key, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog,
];

/// Calls that start programs or reach into other processes.
#[rustfmt::skip]
const NEVER_IN_A_SANDBOX: &[c_long] = &[
    SYS_execve, SYS_execveat, SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd,
    SYS_pidfd_send_signal, SYS_tkill, SYS_shmat, SYS_msgrcv, SYS_msgsnd,
    #[cfg(target_arch = "x86_64")] SYS_fork,
    #[cfg(target_arch = "x86_64")] SYS_vfork,
];

/// A system call that can give a file a name, and which of its arguments say where.
pub struct Naming {
    pub number: c_long,
    pub directory: Option<usize>,
    pub path: usize,
    /// The argument that must hold `O_CREAT` for the call to create anything.
    pub flags: Option<usize>,
}

const fn naming(number: c_long, directory: Option<usize>, path: usize, flags: Option<usize>) -> Naming {
    Naming { number, directory, path, flags }
}

#[rustfmt::skip]
pub const NAMING_CALLS: &[Naming] = &[
    naming(SYS_openat, Some(0), 1, Some(2)),
    naming(SYS_mkdirat, Some(0), 1, None),
    naming(SYS_mknodat, Some(0), 1, None),
    naming(SYS_symlinkat, Some(1), 2, None),
    naming(SYS_linkat, Some(2), 3, None),
    naming(SYS_renameat2, Some(2), 3, None),
    #[cfg(target_arch = "aarch64")] naming(38 /* renameat */, Some(2), 3, None),
    #[cfg(target_arch = "x86_64")] naming(SYS_renameat, Some(2), 3, None),
    #[cfg(target_arch = "x86_64")] naming(SYS_open, None, 0, Some(1)),
    #[cfg(target_arch = "x86_64")] naming(SYS_creat, None, 0, None),
    #[cfg(target_arch = "x86_64")] naming(SYS_mkdir, None, 0, None),
    #[cfg(target_arch = "x86_64")] naming(SYS_mknod, None, 0, None),
    #[cfg(target_arch = "x86_64")] naming(SYS_symlink, None, 1, None),
    #[cfg(target_arch = "x86_64")] naming(SYS_link, None, 1, None),
    #[cfg(target_arch = "x86_64")] naming(SYS_rename, None, 1, None),
];

/// A classic BPF program, one instruction a word. Whatever no rule names is allowed.
struct Filter(Vec<u64>);

enum Test<'a> {
    OneOf(&'a [i32]),
    AnyBit(i32),
}

impl Filter {
    /// `families` are the kinds of socket that may be made.
    fn new(families: &[i32]) -> Self {
        let mut filter = Self(Vec::with_capacity(192));
        filter.load(4);
        filter.jump(BPF_JEQ, ARCHITECTURE, 1, 0);
        filter.answer(SECCOMP_RET_KILL_PROCESS);
        filter.load(0);
        filter.jump(BPF_JGE, X32_CALLS, 0, 1);
        filter.answer(ABSENT);
        filter.always(NEVER, REFUSE);
        // These carry their arguments where a filter cannot look. Callers fall back when they are absent.
        filter.always(&[SYS_clone3, SYS_io_uring_setup], ABSENT);
        filter.by_argument(&[SYS_unshare], 0, Test::AnyBit(NEW_NAMESPACE), REFUSE, SECCOMP_RET_ALLOW);
        // Typing into the user's terminal would be typing into their shell.
        filter.by_argument(
            &[SYS_ioctl],
            1,
            Test::OneOf(&[TIOCSTI as i32, TIOCLINUX as i32]),
            REFUSE,
            SECCOMP_RET_ALLOW,
        );
        let families = Test::OneOf(families);
        filter.by_argument(&[SYS_socket], 0, families, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO | EAFNOSUPPORT as u32);
        filter
    }

    fn emit(&mut self, code: u32, operand: u32, if_true: usize, if_false: usize) {
        self.0.push(u64::from(code) | (if_true as u64) << 16 | (if_false as u64) << 24 | u64::from(operand) << 32);
    }

    fn load(&mut self, offset: usize) {
        self.emit(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    }

    fn jump(&mut self, test: u32, operand: u32, if_true: usize, if_false: usize) {
        self.emit(BPF_JMP | test | BPF_K, operand, if_true, if_false);
    }

    fn answer(&mut self, action: u32) {
        self.emit(BPF_RET | BPF_K, action, 0, 0);
    }

    /// Answers `action` if any value passes `test`, and otherwise falls through.
    fn if_any(&mut self, test: u32, values: &[u32], action: u32) {
        for (index, value) in values.iter().enumerate() {
            let remaining = values.len() - 1 - index;
            self.jump(test, *value, remaining, usize::from(remaining == 0));
        }
        self.answer(action);
    }

    fn always(&mut self, calls: &[c_long], action: u32) {
        self.if_any(BPF_JEQ, &calls.iter().map(|call| *call as u32).collect::<Vec<_>>(), action);
    }

    /// Decides calls by the low half of one argument, which is all that the kernel reads of those we test.
    fn by_argument(&mut self, calls: &[c_long], argument: usize, test: Test, matched: u32, otherwise: u32) {
        let (test, values) = match test {
            Test::OneOf(values) => (BPF_JEQ, values.iter().map(|value| *value as u32).collect()),
            Test::AnyBit(bits) => (BPF_JSET, vec![bits as u32]),
        };
        for (index, call) in calls.iter().enumerate() {
            let remaining = calls.len() - 1 - index;
            self.jump(BPF_JEQ, *call as u32, remaining, if remaining == 0 { values.len() + 3 } else { 0 });
        }
        self.load(16 + 8 * argument);
        self.if_any(test, &values, matched);
        self.answer(otherwise);
    }

    fn finish(mut self) -> Vec<u64> {
        self.answer(SECCOMP_RET_ALLOW);
        self.0
    }
}

/// The filter of the sandbox process `pid`: threads, but no other process and no Unix socket.
pub fn for_sandbox(pid: i32) -> Vec<u64> {
    let mut filter = Filter::new(&[AF_INET, AF_INET6, AF_NETLINK]);
    filter.always(NEVER_IN_A_SANDBOX, REFUSE);
    filter.by_argument(&[SYS_clone], 0, Test::AnyBit(CLONE_THREAD), SECCOMP_RET_ALLOW, REFUSE);
    let signalling = [SYS_kill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo];
    filter.by_argument(&signalling, 0, Test::OneOf(&[pid]), SECCOMP_RET_ALLOW, REFUSE);
    filter.by_argument(&[SYS_prlimit64], 0, Test::OneOf(&[0, pid]), SECCOMP_RET_ALLOW, REFUSE);
    filter.by_argument(&[SYS_prctl], 0, Test::OneOf(&[PR_SET_PDEATHSIG]), REFUSE, SECCOMP_RET_ALLOW);
    filter.finish()
}

/// The filter of a confined program. The host hears of each connection and, if `guard_names`, of each new name.
pub fn for_program(guard_names: bool) -> Vec<u64> {
    let mut filter = Filter::new(&[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK]);
    filter.by_argument(&[SYS_clone], 0, Test::AnyBit(NEW_NAMESPACE), REFUSE, SECCOMP_RET_ALLOW);
    filter.always(&[SYS_connect], SECCOMP_RET_USER_NOTIF);
    if guard_names {
        filter.always(&[SYS_openat2], ABSENT);
        for call in NAMING_CALLS {
            match call.flags {
                Some(flags) => filter.by_argument(
                    &[call.number],
                    flags,
                    Test::AnyBit(O_CREAT),
                    SECCOMP_RET_USER_NOTIF,
                    SECCOMP_RET_ALLOW,
                ),
                None => filter.always(&[call.number], SECCOMP_RET_USER_NOTIF),
            }
        }
    }
    filter.finish()
}
