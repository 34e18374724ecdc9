//! Changing a file's length, mode, owner, times and extended attributes.

use std::ffi::CString;

use rustix::fs::{FileType, XattrFlags};
use rustix::io::Errno;
use toolhost_files::Change;

use super::permit_change;
use super::resolve::PathArg;
use crate::linux::call::{Call, DONE, Outcome, Reply};
use crate::linux::{checked, procfs};

const MAX_VALUE_BYTES: u64 = 64 << 10;

/// An attribute of a file, with its new value.
pub enum Attribute {
    Length(i64),
    Mode(i32),
    Owner(i32, i32),
    /// The access and modification times. `None` means the current time.
    Times(Option<[libc::timespec; 2]>),
    Extended {
        name: Vec<u8>,
        value: Vec<u8>,
        flags: i32,
    },
    NoExtended(Vec<u8>),
}

impl Attribute {
    /// Reads two pairs of seconds and a fraction from `address`. One unit of the fraction is `nanoseconds` long.
    pub fn times(call: &Call, address: u64, nanoseconds: i64) -> Result<Self, Errno> {
        let words = (address != 0).then(|| call.words(address)).transpose()?;
        Ok(Self::Times(words.map(|[a, b, c, d]| [time(a, b, nanoseconds), time(c, d, nanoseconds)])))
    }

    /// Reads two times in whole seconds from `address`, as `utime` passes them.
    pub fn seconds(call: &Call, address: u64) -> Result<Self, Errno> {
        let words = (address != 0).then(|| call.words(address)).transpose()?;
        Ok(Self::Times(words.map(|seconds: [u64; 2]| seconds.map(|seconds| time(seconds, 0, 0)))))
    }

    /// From the arguments of `setxattr`.
    pub fn extended(call: &Call) -> Result<Self, Errno> {
        if call.args[3] > MAX_VALUE_BYTES {
            return Err(Errno::TOOBIG);
        }
        let (name, value) = (call.string(1)?, call.bytes(call.args[2], call.args[3] as usize)?);
        Ok(Self::Extended { name, value, flags: call.int(4) })
    }
}

fn time(seconds: u64, fraction: u64, unit: i64) -> libc::timespec {
    libc::timespec { tv_sec: seconds as i64, tv_nsec: (fraction as i64).saturating_mul(unit) }
}

pub fn set_attribute(call: &Call, name: &PathArg, flags: i32, attribute: Attribute) -> Outcome {
    let resolved = name.target(call, flags)?;
    let change = match (&attribute, resolved.kind) {
        (Attribute::Mode(_), Some(FileType::Symlink)) => return Err(Errno::OPNOTSUPP),
        // `touch /dev/null` succeeds for anyone, and nothing depends on its times.
        (Attribute::Times(None), _) if resolved.path.as_os_str() == "/dev/null" => return Ok(DONE),
        (Attribute::Length(_), _) => Change::Write,
        _ => Change::Attributes,
    };
    if !resolved.is_detached() {
        permit_change(call, change(resolved.path.clone()))?;
    }
    // The path through `/proc` names the pinned file itself, even if that is a link.
    let file = resolved.pin()?;
    let path = CString::new(procfs::path_to(&file)).map_err(|_| Errno::INVAL)?;
    // SAFETY: the path is a C string, and the times are null or an array of two.
    let result = unsafe {
        match attribute {
            Attribute::Length(length) => libc::truncate(path.as_ptr(), length),
            Attribute::Mode(mode) => libc::chmod(path.as_ptr(), mode as u32),
            Attribute::Owner(user, group) => libc::chown(path.as_ptr(), user as u32, group as u32),
            Attribute::Times(times) => {
                let times = times.as_ref().map_or(std::ptr::null(), |times| times.as_ptr());
                libc::utimensat(libc::AT_FDCWD, path.as_ptr(), times, 0)
            }
            Attribute::Extended { name, value, flags } => {
                let flags = XattrFlags::from_bits_retain(flags as u32);
                return rustix::fs::setxattr(&path, name, &value, flags).map(|()| DONE);
            }
            Attribute::NoExtended(name) => return rustix::fs::removexattr(&path, name).map(|()| DONE),
        }
    };
    checked(result).map(Reply::Value)
}
