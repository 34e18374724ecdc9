//! Starts one sandbox process: this executable again, with two sockets and a pipe for whatever it prints.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdUnixStream;
use std::process::Stdio;

use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use toolhost_policy::Project;
use toolhost_protocol::{Flavor, LaunchOptions};

/// Read by native code in the sandbox. Tools see only what `Start` gives them.
const NATIVE_VARIABLES: [&str; 7] = ["HOME", "LANG", "LC_ALL", "SSL_CERT_DIR", "SSL_CERT_FILE", "TZ", "TZDIR"];
/// Lets a large argument or result cross in a few writes.
const SOCKET_BUFFER_BYTES: usize = 2 << 20;

/// Booted or booting, and not yet told whose it is.
pub struct Process {
    pub options: LaunchOptions,
    pub child: Child,
    pub main: UnixStream,
    pub blocking: UnixStream,
}

impl Process {
    pub fn start(project: &Project, flavor: Flavor, memory_mb: u64) -> io::Result<Self> {
        let options =
            LaunchOptions { flavor, memory_mb, hidden: vec![project.dirs.data.clone(), project.dirs.state.clone()] };
        let (main, their_main) = socket_pair()?;
        let (blocking, their_blocking) = socket_pair()?;
        // This path still works after an upgrade has replaced the file, and both ends must be the same build.
        let child = Command::new("/proc/self/exe")
            .arg0("toolhost")
            .args(options.to_arguments())
            .env_clear()
            .envs(NATIVE_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .stdin(their_main)
            .stdout(their_blocking)
            .stderr(Stdio::piped())
            // Ctrl-C is the host's to handle.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { options, child, main, blocking })
    }
}

fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = StdUnixStream::pair()?;
    for socket in [&ours, &theirs] {
        rustix::net::sockopt::set_socket_send_buffer_size(socket, SOCKET_BUFFER_BYTES)?;
    }
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}
