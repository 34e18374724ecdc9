//! Performs `open` for a program. This is the supervisor's most frequent call.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Access, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, SpliceFlags};
use toolhost_files::Change;

use super::resolve::{PathArg, ResolvedPath, kind_at, open_exact, reopen, without_dots};
use super::{creation_mode, kernel, permit_change, permit_read};
use crate::linux::call::{Call, Outcome, Reply};

/// `open` ignores the bits that it does not know, and `openat2` refuses them.
const KNOWN_FLAGS: u32 = 0o37777703;
const TMPFILE_BIT: OFlags = OFlags::TMPFILE.difference(OFlags::DIRECTORY);
const WRITE_FLAGS: OFlags = OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::CREATE).union(OFlags::TRUNC);

pub fn open(call: &Call, name: &PathArg, flags: i32, mode: i32) -> Outcome {
    let mut flags = OFlags::from_bits_retain(flags as u32 & KNOWN_FLAGS) | OFlags::NOCTTY;
    let (text, close_on_exec) = (name.absolute(call)?, flags.contains(OFlags::CLOEXEC));
    if !flags.intersects(WRITE_FLAGS | TMPFILE_BIT)
        && let Some(file) = open_fast_path(call, &text, flags)?
    {
        return call.install_and_answer(&file, close_on_exec);
    }

    let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
    if name.ends_in_slash() {
        flags = if flags.contains(OFlags::CREATE) { return Err(Errno::ISDIR) } else { flags | OFlags::DIRECTORY };
    }
    let resolved =
        ResolvedPath::find(call, &text, name.ends_in_slash() || !is_exclusive && !flags.contains(OFlags::NOFOLLOW))?;
    let file = match resolved.kind {
        None if flags.contains(OFlags::CREATE) => {
            rustix::fs::access(resolved.path.parent().unwrap_or(&resolved.path), Access::WRITE_OK)?;
            permit_change(call, if is_exclusive { Change::Create } else { Change::Write }(resolved.path.clone()))?;
            create(call, &resolved, flags, mode)?
        }
        None => return Err(Errno::NOENT),
        Some(_) if is_exclusive => return Err(Errno::EXIST),
        Some(kind) if flags.contains(OFlags::DIRECTORY) && !kind.is_dir() => return Err(Errno::NOTDIR),
        Some(FileType::Symlink) => return Err(Errno::LOOP),
        Some(FileType::Socket) => return Err(Errno::NXIO),
        // An `O_TMPFILE` file has no name, and so changes nothing until it is linked.
        Some(FileType::Directory) if flags.contains(TMPFILE_BIT) => {
            permit_read(call, &resolved)?;
            create(call, &resolved, flags, mode)?
        }
        Some(FileType::Directory) if flags.intersects(WRITE_FLAGS) => return Err(Errno::ISDIR),
        Some(kind) => {
            flags -= OFlags::CREATE;
            permit_existing(call, &resolved, flags)?;
            match kind {
                FileType::Fifo if !flags.intersects(OFlags::NONBLOCK | OFlags::RDWR) && !resolved.is_anonymous() => {
                    return open_fifo(call, resolved.pin()?, flags);
                }
                FileType::CharacterDevice | FileType::BlockDevice => kernel::open_device(call, &resolved.path, flags)?,
                _ => resolved.open(flags, Mode::empty())?,
            }
        }
    };
    if !flags.intersects(WRITE_FLAGS) {
        return call.install_and_answer(&file, close_on_exec);
    }
    // Our copy is closed before the program goes on, since a file that is open for writing cannot be executed.
    call.install(&file, close_on_exec, None).map(|number| Reply::Value(number.into()))
}

/// Opens for reading, in two system calls, a regular file or folder whose path has no links. `None` for anything else.
fn open_fast_path(call: &Call, text: &[u8], flags: OFlags) -> Result<Option<OwnedFd>, Errno> {
    let (written, path) = (Path::new(OsStr::from_bytes(text)), without_dots(text));
    if kernel::is_kernel_path(text) || kernel::is_kernel_path(path.as_os_str().as_bytes()) {
        return Ok(None);
    }
    // Opening a FIFO or a device is an effect in itself.
    if !flags.contains(OFlags::DIRECTORY)
        && !matches!(kind_at(written)?.ok_or(Errno::NOENT)?, FileType::RegularFile | FileType::Directory)
    {
        return Ok(None);
    }
    // A folder could be moved while the kernel follows `..` out of it, so we open the normalized path, which is the one
    // that the gate checks.
    let climbs = text.split(|byte| *byte == b'/').any(|part| part == b"..");
    let opened = match climbs {
        true => open_exact(written, OFlags::PATH, Mode::empty()).and_then(|_| open_exact(&path, flags, Mode::empty())),
        false => open_exact(written, flags, Mode::empty()),
    };
    match opened {
        Err(Errno::LOOP) => Ok(None),
        Err(errno) => Err(errno),
        Ok(file) => call.ask(|gate| gate.read(&path)).map(|()| Some(file)),
    }
}

fn permit_existing(call: &Call, resolved: &ResolvedPath, flags: OFlags) -> Result<(), Errno> {
    let (reads, writes) = (flags & OFlags::RWMODE != OFlags::WRONLY, flags.intersects(WRITE_FLAGS));
    if resolved.unnamed.is_none() {
        rustix::fs::access(&resolved.path, if writes { Access::WRITE_OK } else { Access::READ_OK })?;
    }
    if writes && !resolved.is_detached() {
        // A descriptor that appends can still truncate, so its file is saved whole.
        permit_change(call, Change::Write(resolved.path.clone()))?;
    }
    if reads { permit_read(call, resolved) } else { Ok(()) }
}

fn create(call: &Call, resolved: &ResolvedPath, flags: OFlags, mode: i32) -> Result<OwnedFd, Errno> {
    let (mode, wider) = creation_mode(call, mode);
    let file = resolved.open(flags, mode)?;
    wider.map_or(Ok(()), |mode| rustix::fs::fchmod(&file, mode))?;
    Ok(file)
}

/// Waits for the other end, as the kernel would, without holding up the tree's other calls.
fn open_fifo(call: &Call, fifo: OwnedFd, flags: OFlags) -> Outcome {
    let mut ours = None;
    let mut attempt = move |call: &Call| {
        let end = match &ours {
            Some(end) => end,
            // For a writer this fails with `ENXIO` until there is a reader.
            None => &*ours.insert(reopen(&fifo, flags | OFlags::NONBLOCK)?),
        };
        if !flags.contains(OFlags::WRONLY) && !has_had_writer(end)? {
            return Err(Errno::NXIO);
        }
        rustix::fs::fcntl_setfl(end, flags)?;
        call.install_and_answer(end, flags.contains(OFlags::CLOEXEC))
    };
    call.retry_in_background(move |call, pause| {
        std::thread::sleep(pause);
        Some(attempt(call)).filter(|outcome| !matches!(outcome, Err(Errno::NXIO)))
    })
}

fn has_had_writer(reader: &OwnedFd) -> Result<bool, Errno> {
    // `tee` consumes no data, and returns zero when there is no writer. `poll` detects a writer that has already closed
    // its end.
    let (_unused, scratch) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
    Ok(rustix::pipe::tee(reader, &scratch, 1, SpliceFlags::NONBLOCK) != Ok(0)
        || poll(&mut [PollFd::new(reader, PollFlags::IN)], Some(&Timespec::default()))? > 0)
}
