//! System calls of a confined program that wait for the host's word.
//!
//! A program can change its arguments after we read them, so no wall rests on this: the namespaces hold regardless.

use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::unix::AsyncFd;
use toolhost_policy::resolve_path;

use super::filter::NAMING_CALLS;

pub struct Listener(AsyncFd<OwnedFd>);

/// A call that is waiting.
pub struct Call(libc::seccomp_notif);

impl Listener {
    pub fn new(descriptor: OwnedFd) -> io::Result<Self> {
        super::watch_readable(descriptor).map(Self)
    }

    /// The next call, or `None` once no process is left to make one.
    pub async fn next(&self) -> Option<Call> {
        loop {
            let mut readiness = self.0.readable().await.ok()?;
            // Receiving blocks whatever the descriptor's mode, so make sure first.
            let mut state = [PollFd::new(self.0.get_ref(), PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut state, Some(&Timespec::default()))).ok()?;
            if state[0].revents().contains(PollFlags::HUP) {
                return None;
            }
            if state[0].revents().is_empty() {
                readiness.clear_ready();
                continue;
            }
            // SAFETY: the structure is plain numbers, and the one that this request fills.
            unsafe {
                let mut call: libc::seccomp_notif = std::mem::zeroed();
                if libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) == 0 {
                    return Some(Call(call));
                }
            }
            // A program that never stops calling must not starve the host's other tasks.
            tokio::task::yield_now().await;
        }
    }

    /// Ends the call with `errno`, where zero is success, or lets the kernel go on with it.
    pub fn answer(&self, call: &Call, errno: Option<i32>) {
        let flags = if errno.is_none() { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let answer = libc::seccomp_notif_resp { id: call.0.id, val: 0, error: -errno.unwrap_or(0), flags };
        // SAFETY: this is the structure that the request takes. It fails only if the caller has died.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
    }
}

impl Call {
    pub fn is_connect(&self) -> bool {
        self.number() == libc::SYS_connect
    }

    /// `None` unless this is a `mkdir`.
    pub fn mkdir_mode(&self) -> Option<u32> {
        match self.number() {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_mkdir => Some(self.0.data.args[1] as u32),
            libc::SYS_mkdirat => Some(self.0.data.args[2] as u32),
            _ => None,
        }
    }

    fn number(&self) -> libc::c_long {
        self.0.data.nr.into()
    }

    /// Where a `connect` is aimed, if its socket is a TCP one.
    pub fn tcp_destination(&self) -> Option<SocketAddr> {
        let mut bytes = [0; 24];
        self.read(1, &mut bytes)?;
        let address: IpAddr = match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
            libc::AF_INET => <[u8; 4]>::try_from(&bytes[4..8]).ok()?.into(),
            libc::AF_INET6 => <[u8; 16]>::try_from(&bytes[8..]).ok()?.into(),
            _ => return None,
        };
        let mut protocol = [0; 16];
        let socket = format!("/proc/{}/fd/{}", self.0.pid, self.0.data.args[0] as i32);
        rustix::fs::getxattr(socket, "system.sockprotoname", &mut protocol).ok()?;
        let port = u16::from_be_bytes([bytes[2], bytes[3]]);
        protocol.starts_with(b"TCP").then(|| SocketAddr::new(address.to_canonical(), port))
    }

    /// The path that one of the [`NAMING_CALLS`] would create. Paths mean the same inside and out.
    pub fn new_name(&self) -> Option<PathBuf> {
        let naming = NAMING_CALLS.iter().find(|naming| naming.number == self.number())?;
        let mut bytes = [0; libc::PATH_MAX as usize];
        self.read(naming.path, &mut bytes)?;
        let path = Path::new(OsStr::from_bytes(bytes.split(|byte| *byte == 0).next()?));
        let process = PathBuf::from(format!("/proc/{}", self.0.pid));
        let base = match naming.directory.map(|index| self.0.data.args[index] as i32) {
            None | Some(libc::AT_FDCWD) => process.join("cwd"),
            Some(descriptor) => process.join(format!("fd/{descriptor}")),
        };
        // Absolute paths replace the base. These three would otherwise lead to the host's own folders.
        let path = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")]
            .iter()
            .find_map(|(alias, folder)| Some(process.join(folder).join(path.strip_prefix(alias).ok()?)))
            .unwrap_or_else(|| base.join(path));
        Some(resolve_path(&path))
    }

    /// Copies as much as is mapped of what an argument points to.
    fn read(&self, argument: usize, into: &mut [u8]) -> Option<()> {
        let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let remote = libc::iovec { iov_base: self.0.data.args[argument] as *mut _, iov_len: into.len() };
        // SAFETY: `local` describes `into`.
        (unsafe { libc::process_vm_readv(self.0.pid as i32, &local, 1, &remote, 1, 0) } > 0).then_some(())
    }
}
