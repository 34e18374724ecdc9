//! What a program may use under `/proc`, `/sys` and `/dev`. No grant changes it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::resolve::{kind_at, open_exact, reopen};
use crate::Forbidden;
use crate::linux::call::Call;
use crate::linux::checked;
use crate::linux::procfs::Status;

const FREE_DEVICES: [&str; 7] = ["null", "zero", "full", "random", "urandom", "ptmx", "tty"];
/// For root, these paths expose other processes or kernel internals.
#[rustfmt::skip]
const CLOSED: [&str; 12] = [
    "/proc/kcore", "/proc/kmsg", "/proc/keys", "/proc/kallsyms", "/proc/kpagecount", "/proc/kpageflags",
    "/proc/vmallocinfo", "/proc/timer_list", "/sys/firmware", "/sys/kernel/debug", "/sys/kernel/tracing",
    "/sys/kernel/security",
];

/// What a program is about to do with a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    Write,
    /// Making, moving or removing it, or setting its attributes.
    Alter,
}

/// The files that one tool's programs have created under `/dev`.
#[derive(Default)]
pub struct Devices {
    /// The names in `/dev/shm`.
    shared_memory: Mutex<HashSet<OsString>>,
    /// Pseudo-terminals by path. We keep a descriptor of each, because once a terminal is closed its number goes to the
    /// user's next one.
    terminals: Mutex<HashMap<PathBuf, OwnedFd>>,
}

pub fn is_kernel_path(path: &[u8]) -> bool {
    matches!(path.split(|byte| *byte == b'/').nth(1), Some(b"proc" | b"sys" | b"dev"))
}

/// The process that a path in `/proc` is about.
pub fn process_of(path: &Path) -> Option<i32> {
    path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?.parse().ok()
}

/// Allows or refuses the use of a kernel path. Returns `None` for an ordinary file, which the gate decides.
pub fn decide(call: &Call, path: &Path, how: Use) -> Option<Result<(), Errno>> {
    is_kernel_path(path.as_os_str().as_bytes()).then_some(())?;
    let family = &call.tree.family;
    if let Some(pid) = process_of(path) {
        let is_own = call.tree.has(pid)
            || family.any_tree(|tree| tree.has(pid))
            || Status::of(pid).is_some_and(|status| status.is_zombie()) && how == Use::Read;
        return Some(if is_own { Ok(()) } else { Err(call.refuse(Forbidden::OtherProcess)) });
    }
    let names: Vec<_> = path.iter().skip(1).map(OsStrExt::as_bytes).collect();
    let is_open = match names[..] {
        [b"dev"] | [b"dev", b"shm" | b"pts"] => how == Use::Read,
        [b"dev", b"shm", name, ..] => {
            let (name, mut own) = (std::ffi::OsStr::from_bytes(name), family.devices.shared_memory.lock());
            if kind_at(&Path::new("/dev/shm").join(name)) == Ok(None) {
                own.insert(name.into());
            }
            own.contains(name)
        }
        [b"dev", b"pts", b"ptmx"] => how != Use::Alter,
        [b"dev", b"pts", _] => family.devices.terminals.lock().get(path).is_some_and(is_still_there),
        [b"dev", name] => how != Use::Alter && FREE_DEVICES.iter().any(|free| free.as_bytes() == name),
        [b"dev", ..] => false,
        _ => how == Use::Read && !CLOSED.iter().any(|closed| path.starts_with(closed)),
    };
    Some(if is_open { Ok(()) } else { Err(call.refuse(Forbidden::KernelFile(path.into()))) })
}

fn is_still_there(terminal: &OwnedFd) -> bool {
    rustix::fs::fstat(terminal).is_ok_and(|status| status.st_nlink > 0)
}

/// Opens a device that [`decide`] has allowed.
pub fn open_device(call: &Call, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let terminals = &call.tree.family.devices.terminals;
    let terminal = |path: &Path| reopen(terminals.lock().get(path).ok_or(Errno::NXIO)?, flags);
    match path.to_str().unwrap_or_default() {
        // If the supervisor opened this path, it would get the host's terminal and not the program's.
        "/dev/tty" => terminal(&controlling_terminal(call).ok_or(Errno::NXIO)?),
        "/dev/ptmx" | "/dev/pts/ptmx" => {
            let (master, mut number) = (open_exact(path, flags, Mode::empty())?, 0u32);
            // SAFETY: this request writes one number.
            checked(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCGPTN, &raw mut number) })?;
            let path = PathBuf::from(format!("/dev/pts/{number}"));
            let held = open_exact(&path, OFlags::PATH, Mode::empty())?;
            terminals.lock().insert(path, held);
            Ok(master)
        }
        _ if path.starts_with("/dev/pts") => terminal(path),
        _ if path.parent() == Some(Path::new("/dev")) => open_exact(path, flags, Mode::empty()),
        _ => Err(call.refuse(Forbidden::KernelFile(path.into()))),
    }
}

fn controlling_terminal(call: &Call) -> Option<PathBuf> {
    let line = std::fs::read(format!("/proc/{}/stat", call.thread)).ok()?;
    // The fifth field after the program's name, which may hold anything.
    let device = String::from_utf8_lossy(&line).rsplit_once(") ")?.1.split(' ').nth(4)?.parse().ok()?;
    (device != 0).then(|| format!("/dev/pts/{}", rustix::fs::minor(device)).into())
}
