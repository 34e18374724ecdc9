//! Runs a program with full access for a confined shell, as `ssh` in `ssh host ls | head`.
//!
//! A process cannot leave its confinement, so the host starts the real program on the same streams. The confined
//! process becomes a placeholder: it sleeps until the real program ends, and then ends in the same way.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};

use rustix::fs::{FileType, Mode, OFlags, SeekFrom};
use tokio::sync::oneshot;

use super::procfs::{self, Status};
use super::tracer::{ptrace, registers};
use super::tree::Tree;
use crate::{Exec, Exit, Invocation};

/// Makes the placeholder stop for the tracer, which never delivers this signal.
const WAKE_UP: i32 = libc::SIGSTOP;

/// The unconfined program that runs on behalf of a placeholder process. Dropping it ends that program.
pub struct Delegate {
    exit: Arc<OnceLock<Exit>>,
    signal: oneshot::Sender<i32>,
}

impl Delegate {
    /// `pid` must be stopped just after its `execve`.
    pub fn start(tree: &Arc<Tree>, pid: i32, file: PathBuf, exec: &Exec) -> io::Result<Self> {
        // For a script, the kernel has put the interpreter and the script's path in front.
        let is_script = toolhost_policy::resolve_path(&exec.file) != exec.image;
        let is_its_path = |word: &String| std::path::Path::new(word).file_name() == exec.file.file_name();
        let own = if is_script { exec.args.iter().position(is_its_path).unwrap_or(0) } else { 0 };
        let env = procfs::strings(pid, "environ");
        let mut invocation = Invocation {
            program: exec.args.get(own).cloned().unwrap_or_default(),
            args: exec.args.iter().skip(own + 1).cloned().collect(),
            argv0: None,
            cwd: procfs::read_link(format!("/proc/{pid}/cwd"))?,
            env: env.iter().filter_map(|pair| pair.split_once('=')).map(|(a, b)| (a.into(), b.into())).collect(),
        };
        super::net::restore_proxy_variables(&mut invocation);
        let stdio = vec![reopen(pid, 0)?, reopen(pid, 1)?, reopen(pid, 2)?];
        // `mov eax, SYS_pause; syscall; jmp` back to the start.
        replace_code(pid, &[0xb8, libc::SYS_pause as u8, 0, 0, 0, 0x0f, 0x05, 0xeb, 0xf7]);

        let (exit, (signal, signalled)) = (Arc::new(OnceLock::new()), oneshot::channel());
        let (ended, tree) = (exit.clone(), tree.clone());
        tree.runtime.clone().spawn(async move {
            let mut child = crate::spawn_unconfined(file, invocation, stdio).await.ok();
            let outcome = match &mut child {
                None => None,
                Some(child) => tokio::select! {
                    outcome = child.wait() => outcome.ok(),
                    signal = signalled => {
                        child.signaller().signal(signal.unwrap_or(libc::SIGKILL));
                        return child.signaller().end_tree().await;
                    }
                },
            };
            ended.get_or_init(|| outcome.unwrap_or(Exit { code: Some(127), signal: None }));
            if tree.has(pid) {
                procfs::kill(pid, WAKE_UP);
            }
            // The real program's background processes may run until the shell's tree is killed or dropped.
            let (tree, signaller) = (Arc::downgrade(&{ tree }), child.as_ref().map(crate::Child::signaller));
            while tree.upgrade().is_some_and(|tree| !tree.is_killed())
                && signaller.as_ref().is_some_and(crate::Signaller::is_tree_alive)
            {
                tokio::time::sleep(super::limits::INTERVAL).await;
            }
        });
        Ok(Self { exit, signal })
    }

    /// How the real program ended, once it has.
    pub fn exit(&self) -> Option<Exit> {
        self.exit.get().copied()
    }

    /// Called when the placeholder has ended. Forwards the signal that ended it, or else SIGKILL, to the real program.
    pub fn follow(self, status: ExitStatus) {
        self.signal.send(status.signal().unwrap_or(libc::SIGKILL)).ok();
    }
}

/// Opens the file behind a process's descriptor again, at the same offset.
fn reopen(pid: i32, number: i32) -> io::Result<OwnedFd> {
    let Some(info) = Status::read(format!("/proc/{pid}/fdinfo/{number}")) else {
        return Ok(std::fs::File::options().read(true).write(true).open("/dev/null")?.into());
    };
    let held = OFlags::from_bits_retain(info.number("flags", 8).unwrap_or(0) as u32);
    if held.contains(OFlags::PATH) {
        return Err(rustix::io::Errno::BADF.into());
    }
    let flags = held & (OFlags::RWMODE | OFlags::APPEND);
    let (link, quietly) = (format!("/proc/{pid}/fd/{number}"), OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC);
    let stream = rustix::fs::open(link, flags | quietly, Mode::empty())?;
    let is_file = FileType::from_raw_mode(rustix::fs::fstat(&stream)?.st_mode).is_file();
    // The two descriptors no longer share a position, and `> log 2>&1` must not have one stream overwrite the other.
    let appending = if is_file && flags.contains(OFlags::WRONLY) { OFlags::APPEND } else { OFlags::empty() };
    rustix::fs::fcntl_setfl(&stream, flags | appending)?;
    if is_file {
        rustix::fs::seek(&stream, SeekFrom::Start(info.number("pos", 10).unwrap_or(0)))?;
    }
    Ok(stream)
}

/// Makes a stopped process exit with the code that a shell would report for `exit`.
pub fn end_like(pid: i32, exit: Exit) {
    exit_with(pid, exit.code.unwrap_or(128 + exit.signal.unwrap_or(0)));
}

/// Makes a stopped process exit with `code` once it is resumed.
pub fn exit_with(pid: i32, code: i32) {
    // `mov edi, code; mov eax, SYS_exit_group; syscall`.
    replace_code(pid, &[0xbf, code as u8, 0, 0, 0, 0xb8, libc::SYS_exit_group as u8, 0, 0, 0, 0x0f, 0x05]);
}

/// Overwrites what a stopped process would run next. If that fails, it is killed.
fn replace_code(pid: i32, code: &[u8]) {
    let replaced = registers(pid).and_then(|mut registers| {
        for (address, bytes) in (registers.rip as usize..).step_by(8).zip(code.chunks(8)) {
            let word = bytes.iter().rev().fold(0, |word, byte| word << 8 | usize::from(*byte));
            ptrace(libc::PTRACE_POKETEXT, pid, address, word).ok()?;
        }
        // So that the kernel does not step back to repeat an interrupted call.
        registers.orig_rax = u64::MAX;
        ptrace(libc::PTRACE_SETREGS, pid, 0, &raw const registers as usize).ok()
    });
    if replaced.is_none() {
        procfs::kill(pid, libc::SIGKILL);
    }
}
