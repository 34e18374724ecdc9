//! Starts one sandbox process: this executable again, with two sockets and a pipe for whatever it prints.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdUnixStream;
use std::process::Stdio;
use std::sync::{LazyLock, mpsc};

use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use toolhost_policy::Project;
use toolhost_protocol::{EXTRA_AUTHORITIES, Flavor, LaunchOptions};

/// Read by native code in the sandbox. Tools see only what `Start` gives them.
const NATIVE_VARIABLES: [&str; 8] =
    [EXTRA_AUTHORITIES, "HOME", "LANG", "LC_ALL", "SSL_CERT_DIR", "SSL_CERT_FILE", "TZ", "TZDIR"];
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
    pub fn start(project: &Project, flavor: Flavor, memory_mb: u64, locale: Option<&str>) -> io::Result<Self> {
        let options =
            LaunchOptions { flavor, memory_mb, hidden: vec![project.dirs.data.clone(), project.dirs.state.clone()] };
        let (main, their_main) = socket_pair()?;
        let (blocking, their_blocking) = socket_pair()?;
        // This path still works after an upgrade has replaced the file, and both ends must be the same build.
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("toolhost")
            .args(options.to_arguments())
            .env_clear()
            .envs(NATIVE_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(locale.map(|locale| ("LC_ALL", locale)))
            .stdin(their_main)
            .stdout(their_blocking)
            .stderr(Stdio::piped())
            // Ctrl-C is the host's to handle.
            .process_group(0)
            .kill_on_drop(true);
        Ok(Self { options, child: spawn_from_a_lasting_thread(command)?, main, blocking })
    }
}

/// The kernel kills a sandbox when the thread that started it ends, and an embedding program's threads come and go.
fn spawn_from_a_lasting_thread(mut command: Command) -> io::Result<Child> {
    type Job = Box<dyn FnOnce() + Send>;
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (jobs, inbox) = mpsc::channel::<Job>();
        std::thread::spawn(move || inbox.into_iter().for_each(|job| job()));
        jobs
    });
    if std::thread::current().name() == Some("main") {
        return command.spawn();
    }
    let (runtime, (reply, started)) = (tokio::runtime::Handle::current(), mpsc::channel());
    let job = move || {
        let _context = runtime.enter();
        reply.send(command.spawn()).ok();
    };
    JOBS.send(Box::new(job)).ok();
    started.recv().map_err(io::Error::other)?
}

fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = StdUnixStream::pair()?;
    for socket in [&ours, &theirs] {
        rustix::net::sockopt::set_socket_send_buffer_size(socket, SOCKET_BUFFER_BYTES)?;
    }
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}
