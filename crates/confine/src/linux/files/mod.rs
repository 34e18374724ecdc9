//! Opening and changing files for a program.
//!
//! Invariant: a name is resolved to a path without links, that path is checked, and then it is used without following
//! any link. An operation that would fail anyway fails before the gate is asked, which avoids a needless prompt.

mod attributes;
mod entries;
mod kernel;
mod open;
mod resolve;

use std::sync::LazyLock;

pub use attributes::{Attribute, set_attribute};
pub use entries::{NewEntry, create, link, permit_new_entry, remove, rename};
pub use kernel::Devices;
pub use open::open;
pub use resolve::{PathArg, ResolvedPath};
use rustix::fs::Mode;
use rustix::io::Errno;
use toolhost_files::Change;

use super::call::Call;
use super::procfs::Status;

fn permit_read(call: &Call, resolved: &ResolvedPath) -> Result<(), Errno> {
    match kernel::decide(call, &resolved.path, kernel::Use::Read) {
        _ if resolved.is_anonymous() => Ok(()),
        Some(decided) => decided,
        None => call.ask(|gate| gate.read(&resolved.path)),
    }
}

fn permit_change(call: &Call, change: Change) -> Result<(), Errno> {
    let how = match change {
        Change::Write(_) | Change::Append(_) => kernel::Use::Write,
        _ => kernel::Use::Alter,
    };
    let decided: Vec<_> = change.paths().map(|path| kernel::decide(call, path, how)).collect();
    match decided[..] {
        [None] | [None, None] => {
            call.ask(|gate| gate.change(change))?;
            // The program may have been killed, and its call rolled back, while a person was asked.
            if call.is_waiting() { Ok(()) } else { Err(Errno::SRCH) }
        }
        [Some(one)] => one,
        [Some(from), Some(to)] => from.and(to),
        _ => Err(Errno::XDEV),
    }
}

/// The mode to create a file with, and a mode to `chmod` it to afterwards. The second is needed where the host's umask,
/// which the kernel applies, removes bits that the caller's umask would keep.
fn creation_mode(call: &Call, wanted: i32) -> (Mode, Option<Mode>) {
    fn umask(process: impl std::fmt::Display) -> u32 {
        Status::of(process).and_then(|status| status.number("Umask", 8)).unwrap_or(0o077) as u32
    }
    static HOST_UMASK: LazyLock<u32> = LazyLock::new(|| umask("self"));
    let (theirs, wanted) = (umask(call.thread), wanted as u32 & 0o7777);
    // With equal umasks, masking is left to the kernel, so that a folder's default ACL can override the umask as it
    // does in a shell.
    let mode = if theirs == *HOST_UMASK { wanted } else { wanted & !theirs };
    (Mode::from_raw_mode(mode), (theirs != *HOST_UMASK && mode & *HOST_UMASK != 0).then(|| Mode::from_raw_mode(mode)))
}
