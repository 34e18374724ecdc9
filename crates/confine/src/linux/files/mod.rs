//! Opening and changing files for a program.
//!
//! Invariant: a name is resolved to a path without links, that path is checked, and then it is used without following
//! any link. What would fail anyway fails before the gate is asked, so nobody gets a needless question.

mod attributes;
mod entries;
mod kernel;
mod open;
mod place;

use std::sync::LazyLock;

pub use attributes::{Attribute, set_attribute};
pub use entries::{NewEntry, announce_new, create, link, remove, rename};
pub use kernel::Devices;
pub use open::open;
pub use place::{Name, Place};
use rustix::fs::Mode;
use rustix::io::Errno;
use toolhost_files::Change;

use super::call::Call;
use super::procfs::Status;

fn permit_read(call: &Call, place: &Place) -> Result<(), Errno> {
    match kernel::decide(call, &place.path, kernel::Use::Read) {
        _ if place.is_anonymous() => Ok(()),
        Some(decided) => decided,
        None => call.ask(|gate| gate.read(&place.path)),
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

/// The mode for a new file. The kernel applies the host's umask, so where the caller's differs, the file also needs a
/// `chmod` to the second value.
fn creation_mode(call: &Call, wanted: i32) -> (Mode, Option<Mode>) {
    fn umask(process: impl std::fmt::Display) -> u32 {
        Status::of(process).and_then(|status| status.number("Umask", 8)).unwrap_or(0o077) as u32
    }
    static OURS: LazyLock<u32> = LazyLock::new(|| umask("self"));
    let (theirs, wanted) = (umask(call.thread), wanted as u32 & 0o7777);
    // Unmasked, so that a folder's default ACL can take the umask's place as it does in a shell.
    let mode = if theirs == *OURS { wanted } else { wanted & !theirs };
    (Mode::from_raw_mode(mode), (theirs != *OURS && mode & *OURS != 0).then(|| Mode::from_raw_mode(mode)))
}
