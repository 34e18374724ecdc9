//! System calls prepared by the host and performed by a new process that shares the host's memory.
//!
//! Sharing memory spares copying the host's page tables, but such a process must not allocate, lock, or touch
//! thread-local storage, `errno` included. So every argument is built beforehand and libc is bypassed.

use std::ffi::{OsStr, c_long};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicIsize, Ordering};

/// Performs a system call, returning a negative error number on failure. Missing arguments are zero.
///
/// # Safety
/// The arguments must be valid for that call.
pub unsafe fn raw(number: c_long, given: &[usize]) -> isize {
    let arg = |index: usize| given.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: this is the kernel's calling convention; the caller vouches for the arguments.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "syscall", inlateout("rax") number as isize => result,
            in("rdi") arg(0), in("rsi") arg(1), in("rdx") arg(2), in("r10") arg(3), in("r8") arg(4), in("r9") arg(5),
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "svc 0", in("x8") number, inlateout("x0") arg(0) => result,
            in("x1") arg(1), in("x2") arg(2), in("x3") arg(3), in("x4") arg(4), in("x5") arg(5), options(nostack),
        );
    }
    result
}

/// An argument of a prepared call.
#[derive(Clone, Copy)]
pub enum Arg {
    Value(usize),
    /// What an earlier step returned, usually a descriptor.
    ResultOf(usize),
}

/// Something that can be passed to a prepared call. Text is copied into the script.
pub trait ToArg {
    fn to_arg(&self, script: &mut Script) -> Arg;
}

macro_rules! to_arg {
    ($($kind:ty),+ => |$value:ident, $script:pat_param| $body:expr) => {$(
        impl ToArg for $kind {
            fn to_arg(&self, $script: &mut Script) -> Arg {
                let $value = *self;
                $body
            }
        }
    )+};
}
to_arg!(Arg => |arg, _| arg);
to_arg!(usize => |number, _| Arg::Value(number));
to_arg!(i32, u32, u64 => |number, _| Arg::Value(number as usize));
to_arg!(&str, &std::path::Path => |text, script| Arg::Value(script.text(text)));

/// Appends a call to a script and evaluates to its future result.
macro_rules! step {
    ($script:expr, $number:ident $(, $arg:expr)* $(,)?) => {{
        let args = [$($crate::linux::script::ToArg::to_arg(&$arg, &mut *$script)),*];
        $script.push(libc::$number, stringify!($number), &args)
    }};
}
pub(crate) use step;

struct Step {
    number: c_long,
    name: &'static str,
    args: [Arg; 6],
    /// An error number that is no failure, and the step to go on from.
    tolerated: Option<(i32, usize)>,
    result: AtomicIsize,
    /// A word of the script's memory that also takes the result.
    copy_to: Option<usize>,
}

impl Step {
    fn error(&self) -> Option<i32> {
        let result = self.result.load(Ordering::Acquire);
        (result < 0).then(|| -result as i32)
    }
}

/// A list of system calls, with the memory that they point to.
#[derive(Default)]
pub struct Script {
    steps: Vec<Step>,
    memory: Vec<Vec<u64>>,
    /// What the steps from each index onward are for.
    purposes: Vec<(usize, String)>,
}

impl Script {
    pub fn push(&mut self, number: c_long, name: &'static str, given: &[Arg]) -> Arg {
        let mut args = [Arg::Value(0); 6];
        args[..given.len()].copy_from_slice(given);
        self.steps.push(Step { number, name, args, tolerated: None, result: AtomicIsize::new(0), copy_to: None });
        Arg::ResultOf(self.steps.len() - 1)
    }

    /// Names the purpose of the steps that follow, for error messages.
    pub fn purpose(&mut self, purpose: impl Into<String>) {
        self.purposes.push((self.steps.len(), purpose.into()));
    }

    /// If `step` fails with `errno`, the script skips what has been added since and goes on.
    pub fn tolerate(&mut self, step: Arg, errno: i32) {
        if let Arg::ResultOf(index) = step {
            self.steps[index].tolerated = Some((errno, self.steps.len()));
        }
    }

    /// Has the result of `step` written into a structure from [`Script::words`].
    pub fn copy_result(&mut self, step: Arg, address: usize) {
        if let Arg::ResultOf(index) = step {
            self.steps[index].copy_to = Some(address);
        }
    }

    /// Keeps a structure, given as 64-bit words, and returns its address.
    pub fn words(&mut self, words: impl Into<Vec<u64>>) -> usize {
        let mut words = words.into();
        let address = words.as_mut_ptr() as usize;
        self.memory.push(words);
        address
    }

    /// Keeps a NUL-terminated copy of `text` and returns its address.
    pub fn text(&mut self, text: impl AsRef<OsStr>) -> usize {
        let bytes = text.as_ref().as_bytes();
        let mut words = vec![0; bytes.len() / 8 + 1];
        // SAFETY: `words` is a fresh allocation longer than `bytes`.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), words.as_mut_ptr().cast(), bytes.len()) };
        self.words(words)
    }

    /// Keeps a null-terminated array of strings, as `execve` takes, and returns its address.
    pub fn texts(&mut self, texts: impl Iterator<Item = impl AsRef<OsStr>>) -> usize {
        let addresses: Vec<u64> = texts.map(|text| self.text(text) as u64).chain([0]).collect();
        self.words(addresses)
    }

    /// The value of an argument; for a result, once its step has run.
    pub fn value(&self, arg: Arg) -> usize {
        match arg {
            Arg::Value(value) => value,
            Arg::ResultOf(index) => self.steps[index].result.load(Ordering::Acquire) as usize,
        }
    }

    /// Performs the steps, stopping at the first failure. Allocates nothing.
    ///
    /// # Safety
    /// Only for a new process: the steps close descriptors and replace the program.
    pub unsafe fn run(&self) -> bool {
        let mut next = 0;
        while let Some(step) = self.steps.get(next) {
            // SAFETY: pointers among the arguments point into `self.memory`.
            let result = unsafe { raw(step.number, &step.args.map(|arg| self.value(arg))) };
            step.result.store(result, Ordering::Release);
            if let Some(address) = step.copy_to {
                // SAFETY: it is a word of `self.memory`, which only this process touches from now on.
                unsafe { (address as *mut isize).write(result) };
            }
            next = match (step.error(), step.tolerated) {
                (None, _) => next + 1,
                (Some(errno), Some((tolerated, resume))) if errno == tolerated => resume,
                _ => return false,
            };
        }
        true
    }

    /// Why the script stopped, if it did.
    pub fn failure(&self) -> Option<io::Error> {
        self.steps.iter().enumerate().find_map(|(index, step)| {
            let errno = step.error().filter(|errno| step.tolerated.is_none_or(|(tolerated, _)| tolerated != *errno))?;
            let cause = io::Error::from_raw_os_error(errno);
            let (_, purpose) = self.purposes.iter().rfind(|(from, _)| *from <= index)?;
            let message = format!("cannot {purpose}: {cause}");
            // Only these two are the caller's doing; any other "not found" would read as a missing program.
            Some(match step.number {
                libc::SYS_execve | libc::SYS_chdir => io::Error::new(cause.kind(), message),
                _ => io::Error::other(format!("{message}, in {}", step.name.trim_start_matches("SYS_"))),
            })
        })
    }
}
