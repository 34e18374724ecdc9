//! A command laid out so that a new process can execute it without allocating.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::io::Errno;

use super::checked;
use crate::command::Command;

const STACK_BYTES: usize = 64 << 10;
const SHELL: &CStr = c"/bin/sh";

/// The arguments of `execve` as C strings, with the working directory and streams to set up first.
pub struct Image {
    file: CString,
    cwd: CString,
    args: Strings,
    /// The arguments with which the shell runs `file`. They point into `file` and `args`.
    shell_args: Vec<usize>,
    env: Strings,
    stdio: Vec<OwnedFd>,
}

/// A null-terminated array of C strings.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<usize>,
}

impl Strings {
    fn new(texts: impl Iterator<Item = String>) -> io::Result<Self> {
        let owned = texts.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr() as usize).chain([0]).collect(), _owned: owned })
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr().cast()
    }
}

impl Image {
    pub fn new(command: &Command, mut stdio: Vec<OwnedFd>) -> io::Result<Self> {
        // Move the streams above the target numbers, so that the `dup2` of one cannot close another.
        let count = stdio.len() as i32;
        for stream in stdio.iter_mut().filter(|stream| stream.as_raw_fd() < count) {
            *stream = rustix::io::fcntl_dupfd_cloexec(&*stream, count)?;
        }
        let invocation = &command.invocation;
        let file = CString::new(command.file.as_os_str().as_bytes())?;
        let args = Strings::new([command.argv0().to_owned()].into_iter().chain(invocation.args.iter().cloned()))?;
        let shell_args = [&[SHELL.as_ptr() as usize, file.as_ptr() as usize], &args.pointers[1..]].concat();
        Ok(Self {
            file,
            cwd: CString::new(invocation.cwd.as_os_str().as_bytes())?,
            args,
            shell_args,
            env: Strings::new(invocation.env.iter().map(|(name, value)| format!("{name}={value}")))?,
            stdio,
        })
    }

    /// Gives the calling process a session and a descriptor table of its own, with only its streams in it.
    pub fn prepare(&self) -> Result<(), Errno> {
        // SAFETY: these calls touch no memory but the path, and the table is unshared before it is changed.
        unsafe {
            let flags = libc::CLOSE_RANGE_UNSHARE | libc::CLOSE_RANGE_CLOEXEC;
            // Before Linux 5.11 this fails. Such a kernel cannot confine, so the caller is a keeper's child, which
            // already has its own copy of the table.
            match checked(libc::syscall(libc::SYS_close_range, 3, u32::MAX, flags)) {
                Ok(_) | Err(Errno::NOSYS | Errno::INVAL) => {}
                Err(errno) => return Err(errno),
            }
            for (number, stream) in (0..).zip(&self.stdio) {
                checked(libc::dup2(stream.as_raw_fd(), number))?;
            }
            checked(libc::setsid())?;
            checked(libc::chdir(self.cwd.as_ptr()))?;
            // Rust ignores SIGPIPE, and the program would inherit that through `execve`.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        }
        Ok(())
    }

    /// Returns only on failure. A script with no `#!` line goes to the shell, as POSIX has it for `execvp`.
    /// glibc's own `execvpe` copies the arguments to the stack for that, and a long list would overflow our [`Stack`].
    pub fn execute(&self) -> Errno {
        let execve = |file: &CStr, args| {
            // SAFETY: the arrays are null-terminated, and their strings live as long as `self`.
            checked(unsafe { libc::execve(file.as_ptr(), args, self.env.as_ptr()) }).err().unwrap_or(Errno::IO)
        };
        match execve(&self.file, self.args.as_ptr()) {
            Errno::NOEXEC => execve(SHELL, self.shell_args.as_ptr().cast()),
            errno => errno,
        }
    }
}

/// The stack of a process that shares our memory until it executes a program.
pub struct Stack(Vec<u128>);

impl Stack {
    pub fn new() -> Self {
        Self(Vec::with_capacity(STACK_BYTES / size_of::<u128>()))
    }

    /// Starts a process that runs `work` and exits with what it returns.
    ///
    /// # Safety
    ///
    /// `work` must not allocate or lock, and it and this stack must live until the process has executed or exited.
    pub unsafe fn run<F: Fn() -> c_int>(&mut self, flags: c_int, work: &F) -> Result<i32, Errno> {
        extern "C" fn enter<F: Fn() -> c_int>(work: *mut c_void) -> c_int {
            // SAFETY: `run` passed an `F`, which its caller keeps alive.
            unsafe { (*work.cast::<F>())() }
        }
        let (flags, work) = (flags | libc::CLONE_VM | libc::SIGCHLD, std::ptr::from_ref(work).cast_mut().cast());
        // SAFETY: the stack grows down from the end of the allocation. The caller vouches for the rest.
        let pid = unsafe { libc::clone(enter::<F>, self.0.as_mut_ptr().add(self.0.capacity()).cast(), flags, work) };
        checked(pid).map(|pid| pid as i32)
    }
}
