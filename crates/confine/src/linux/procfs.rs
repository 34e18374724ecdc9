//! Reads another process's state from `/proc`, accesses its memory, and signals it.

use std::ffi::OsString;
use std::fmt::Display;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::checked;

/// The text of `/proc/PID/status`, or of a file in the same form.
pub struct Status(String);

impl Status {
    pub fn of(pid: impl Display) -> Option<Self> {
        Self::read(format!("/proc/{pid}/status"))
    }

    pub fn read(file: String) -> Option<Self> {
        let bytes = toolhost_files::read_whole(std::fs::File::open(file).ok()?).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?.split_whitespace().next()
    }

    pub fn number(&self, name: &str, radix: u32) -> Option<u64> {
        u64::from_str_radix(self.field(name)?, radix).ok()
    }

    pub fn id(&self, name: &str) -> Option<i32> {
        self.field(name)?.parse().ok()
    }

    pub fn is_zombie(&self) -> bool {
        self.field("State") == Some("Z") && self.id("Threads") == Some(1)
    }
}

pub fn read_link(link: impl rustix::path::Arg) -> Result<PathBuf, Errno> {
    Ok(OsString::from_vec(rustix::fs::readlink(link, Vec::new())?.into_bytes()).into())
}

/// A path that leads to what one of our descriptors holds, whatever has become of its name.
pub fn path_to(descriptor: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd())
}

/// The strings of `cmdline` or `environ`.
pub fn strings(pid: i32, file: &str) -> Vec<String> {
    let bytes = std::fs::File::open(format!("/proc/{pid}/{file}")).and_then(toolhost_files::read_whole);
    String::from_utf8_lossy(&bytes.unwrap_or_default()).split_terminator('\0').map(str::to_owned).collect()
}

/// The named regular files that a process has open for both reading and writing, and not just to append.
pub fn open_for_update(pid: i32) -> impl Iterator<Item = PathBuf> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(move |descriptor| {
        let link = descriptor.path();
        link.metadata().ok().filter(|file| file.is_file() && file.nlink() > 0)?;
        let info = Status::read(format!("/proc/{pid}/fdinfo/{}", descriptor.file_name().display()))?;
        let flags = OFlags::from_bits_retain(info.number("flags", 8)? as u32);
        (flags & (OFlags::RDWR | OFlags::APPEND) == OFlags::RDWR).then(|| read_link(link).ok())?
    })
}

/// Fills `into` from a process's memory.
pub fn read_memory(pid: i32, address: u64, into: &mut [u8]) -> Result<(), Errno> {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
    // SAFETY: `local` describes `into`.
    let count = checked(unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) } as i64)?;
    if count as usize == into.len() { Ok(()) } else { Err(Errno::FAULT) }
}

pub fn write_memory(pid: i32, address: u64, bytes: &[u8]) -> Result<(), Errno> {
    let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: `local` describes `bytes`, which the kernel only reads.
    let count = checked(unsafe { libc::process_vm_writev(pid, &local, 1, &remote, 1, 0) } as i64)?;
    if count as usize == bytes.len() { Ok(()) } else { Err(Errno::FAULT) }
}

/// A C string from a process's memory, of at most a path's length.
pub fn read_string(pid: i32, mut address: u64) -> Result<Vec<u8>, Errno> {
    const PAGE_BYTES: u64 = 4096;
    let (mut string, mut chunk) = (Vec::new(), [0; 256]);
    while string.len() < libc::PATH_MAX as usize {
        // The next page may not be mapped.
        let chunk = &mut chunk[..(PAGE_BYTES - address % PAGE_BYTES).min(256) as usize];
        read_memory(pid, address, chunk)?;
        if let Ok(end) = std::ffi::CStr::from_bytes_until_nul(chunk) {
            string.extend_from_slice(end.to_bytes());
            return Ok(string);
        }
        string.extend_from_slice(chunk);
        address += chunk.len() as u64;
    }
    Err(Errno::NAMETOOLONG)
}

/// A negative `pid` is a process group.
pub fn kill(pid: i32, signal: i32) {
    // SAFETY: this touches no memory.
    unsafe { libc::kill(pid, signal) };
}
