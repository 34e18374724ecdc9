//! The interface through which the supervisor asks the host for permission.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use toolhost_files::Change;
use toolhost_policy::Endpoint;

/// Makes the permission decisions for one process. Its children share the gate until they execute another program.
///
/// Methods are called on the supervisor's own threads, and may block while a person is asked. Paths are absolute, with
/// links resolved.
pub trait Gate: Send + Sync {
    /// A program has been loaded and has not run yet. This is also called for the first one.
    fn execute(self: Arc<Self>, exec: &Exec) -> Result<Rights, Refusal>;

    /// A file that exists is about to be read, or a folder listed.
    fn read(&self, path: &std::path::Path) -> Result<(), Refusal>;

    /// A file is about to change. The supervisor makes the change as soon as this returns `Ok`.
    fn change(&self, change: Change) -> Result<(), Refusal>;

    /// A host name is about to be sent to the machine's name server.
    fn look_up(&self, host: &str) -> Result<(), Refusal>;

    /// A connection or datagram is about to go to a server that is not the tool's own. `names` lists the destination's
    /// known names, the best first, and is never empty. `address` is `None` when a proxy will resolve the name.
    fn connect(&self, names: &[Endpoint], address: Option<IpAddr>) -> Result<(), Refusal>;

    /// A server is about to be opened to other machines.
    fn listen(&self, endpoint: Endpoint) -> Result<(), Refusal>;

    /// Whether the program is known to listen only to see whether a port is free. Its servers are then opened, and
    /// asked about, when it first accepts a connection.
    fn probes_ports(&self) -> bool;

    /// Reports a refusal or a kill that no grant would prevent, so that the user can be told.
    fn notice(&self, notice: Notice);
}

/// Why a [`Gate`] said no.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Refusal {
    /// The program gets `EACCES`, and goes on.
    Denied,
    /// The program is ended, with all that it started.
    Stopped,
}

/// A program that is about to run.
#[derive(Debug)]
pub struct Exec {
    /// The file as it was named, made absolute. Links are not resolved.
    pub file: PathBuf,
    /// What the kernel loaded: the same file, or a script's interpreter.
    pub image: PathBuf,
    /// The arguments, including `argv[0]`.
    pub args: Vec<String>,
}

/// How a program runs.
pub enum Rights {
    Confined(Arc<dyn Gate>),
    /// The host runs this file instead, with the same arguments and streams and all of the user's access.
    Unconfined(PathBuf),
}

/// See [`Gate::notice`].
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Notice {
    Refused(Forbidden),
    /// The program was killed for using more than this many megabytes.
    MemoryLimit(u64),
    /// The program was killed for having more than this many processes and threads.
    ProcessLimit(usize),
}

/// Something that no confined program may use, whatever its grants.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Forbidden {
    OtherProcess,
    /// A Unix socket that the tool's programs did not bind. An abstract name starts with `@`.
    UnixSocket(PathBuf),
    /// A device, or a part of `/proc` or `/sys`.
    KernelFile(PathBuf),
    Namespaces,
}
