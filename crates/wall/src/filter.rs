//! Builds seccomp filters.

use std::ffi::c_long;

use libc::*;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// Calls from here up are newer than these rules, or belong to the x32 interface, and would slip past them.
const FIRST_UNKNOWN_CALL: u32 = 463;

pub const ALLOW: u32 = SECCOMP_RET_ALLOW;
pub const REFUSE: u32 = fail_with(EPERM);
/// Reports a call as not implemented, so that programs fall back to an older one.
pub const NOT_IMPLEMENTED: u32 = fail_with(ENOSYS);
pub const NEW_NAMESPACE: i32 =
    CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

/// Calls that leave the namespaces, or reach the user's keyring or kernel internals. Calls that need a capability, such
/// as `mount`, are not listed: they fail anyway, and each rule adds microseconds to every start.
#[rustfmt::skip]
const ALWAYS_REFUSED: &[c_long] = &[
    SYS_setns, SYS_keyctl, SYS_add_key, SYS_request_key, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog,
];

pub const fn fail_with(errno: i32) -> u32 {
    SECCOMP_RET_ERRNO | errno as u32
}

/// A test of an argument's low 32 bits. The kernel ignores the high bits of every argument that we test.
#[derive(Clone, Copy)]
pub enum Test<'a> {
    OneOf(&'a [i32]),
    AnyBit(i32),
    /// Equal to `value` in the bits of `mask`.
    Masked {
        mask: i32,
        value: i32,
    },
}

/// A classic BPF program, one instruction per word. The first rule that names a call decides it, and other calls are
/// allowed.
pub struct Filter(Vec<u64>);

impl Filter {
    /// Starts with what no sandbox and no confined program may do.
    pub fn base() -> Self {
        let mut filter = Self(Vec::with_capacity(256));
        filter.load(4);
        filter.jump(BPF_JEQ, ARCHITECTURE, 1, 0);
        filter.answer(SECCOMP_RET_KILL_PROCESS);
        filter.load(0);
        filter.jump(BPF_JGE, FIRST_UNKNOWN_CALL, 0, 1);
        filter.answer(NOT_IMPLEMENTED);
        filter.always(ALWAYS_REFUSED, REFUSE);
        // These carry their arguments where a filter cannot look.
        filter.always(&[SYS_clone3, SYS_io_uring_setup], NOT_IMPLEMENTED);
        filter
    }

    pub fn always(&mut self, calls: &[c_long], action: u32) {
        self.if_any(BPF_JEQ, calls.iter().map(|call| *call as u32), action);
    }

    /// Decides `calls` by the first of `cases` that holds. Each is an argument's index, a test and an action.
    pub fn by_argument(&mut self, calls: &[c_long], cases: &[(usize, Test, u32)], otherwise: u32) {
        let mut body = Self(Vec::new());
        for &(argument, test, action) in cases {
            body.load(16 + 8 * argument);
            match test {
                Test::OneOf(values) => body.if_any(BPF_JEQ, values.iter().map(|value| *value as u32), action),
                Test::AnyBit(bits) => body.if_any(BPF_JSET, [bits as u32].into_iter(), action),
                Test::Masked { mask, value } => {
                    body.emit(BPF_ALU | BPF_AND | BPF_K, mask as u32, 0, 0);
                    body.if_any(BPF_JEQ, [value as u32].into_iter(), action);
                }
            }
        }
        body.answer(otherwise);
        for (remaining, call) in calls.iter().enumerate().rev() {
            self.jump(BPF_JEQ, *call as u32, remaining, if remaining == 0 { body.0.len() } else { 0 });
        }
        self.0.extend(body.0);
    }

    pub fn finish(mut self) -> Program {
        self.answer(ALLOW);
        Program(self.0)
    }

    /// Answers `action` if any value passes `test`, and otherwise falls through.
    fn if_any(&mut self, test: u32, values: impl ExactSizeIterator<Item = u32>, action: u32) {
        for (remaining, value) in (0..values.len()).rev().zip(values) {
            self.jump(test, value, remaining, usize::from(remaining == 0));
        }
        self.answer(action);
    }

    fn emit(&mut self, code: u32, operand: u32, if_true: usize, if_false: usize) {
        let [if_true, if_false] = [if_true, if_false].map(|jump| u64::from(u8::try_from(jump).expect("a short rule")));
        self.0.push(u64::from(code) | if_true << 16 | if_false << 24 | u64::from(operand) << 32);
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
}

/// A finished filter.
pub struct Program(Vec<u64>);

impl Program {
    /// Applies it to the calling thread, without allocating. Gives the listener, if `flags` ask for one.
    pub fn apply(&self, flags: c_ulong) -> std::io::Result<i32> {
        let program = sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut().cast() };
        // SAFETY: `program` describes the instructions, which the kernel only reads.
        match unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const program) } {
            -1 => Err(std::io::Error::last_os_error()),
            listener => Ok(listener as i32),
        }
    }
}
