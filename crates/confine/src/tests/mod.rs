//! Tests that confine real programs in a scratch folder, behind a gate that records what it is asked.

mod files;
mod network;
mod processes;

use std::fs;
use std::io::{self, PipeReader};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use toolhost_files::Change;
use toolhost_policy::Endpoint;

use crate::*;

/// Refuses whatever has `closed` in its path, stops at `fatal`, and gives `trusted` full access. It allows one port.
#[derive(Default)]
struct FakeGate {
    changes: Mutex<Vec<Change>>,
    asked: Mutex<Vec<String>>,
    notices: Mutex<Vec<Notice>>,
    open_port: Mutex<Option<u16>>,
    probes_ports: Mutex<bool>,
}

fn judge(path: &Path) -> Result<(), Refusal> {
    match path.to_string_lossy() {
        text if text.contains("/closed") => Err(Refusal::Denied),
        text if text.contains("/fatal") => Err(Refusal::Stopped),
        _ => Ok(()),
    }
}

impl Gate for FakeGate {
    fn execute(self: Arc<Self>, exec: &Exec) -> Result<Rights, Refusal> {
        judge(&exec.file)?;
        Ok(if exec.file.ends_with("trusted") { Rights::Unconfined(exec.file.clone()) } else { Rights::Confined(self) })
    }

    fn read(&self, path: &Path) -> Result<(), Refusal> {
        judge(path)
    }

    fn change(&self, change: Change) -> Result<(), Refusal> {
        change.paths().try_for_each(judge)?;
        self.changes.lock().push(change);
        Ok(())
    }

    fn look_up(&self, host: &str) -> Result<(), Refusal> {
        self.asked.lock().push(format!("look up {host}"));
        Err(Refusal::Denied)
    }

    fn connect(&self, names: &[Endpoint], _: Option<IpAddr>) -> Result<(), Refusal> {
        if names[0].port == *self.open_port.lock() {
            return Ok(());
        }
        self.asked.lock().push(format!("connect {}", names[0]));
        Err(Refusal::Denied)
    }

    fn listen(&self, endpoint: Endpoint) -> Result<(), Refusal> {
        self.asked.lock().push(format!("listen {endpoint}"));
        Err(Refusal::Denied)
    }

    fn probes_ports(&self) -> bool {
        *self.probes_ports.lock()
    }

    fn notice(&self, notice: Notice) {
        self.notices.lock().push(notice);
    }
}

struct Scratch {
    root: PathBuf,
    gate: Arc<FakeGate>,
    family: Arc<ProcessFamily>,
    limits: Limits,
    _folder: tempfile::TempDir,
}

#[derive(Debug)]
struct Run {
    exit: Exit,
    output: String,
}

impl Run {
    #[track_caller]
    fn ok(&self) -> &str {
        assert_eq!(self.exit.code, Some(0), "{self:?}");
        self.output.trim_end()
    }
}

async fn read_all(pipe: PipeReader) -> String {
    tokio::task::spawn_blocking(|| io::read_to_string(pipe)).await.unwrap().unwrap()
}

impl Scratch {
    fn new() -> Self {
        assert_eq!(obstacle(), None);
        let (folder, limits) = (tempfile::tempdir().unwrap(), Limits { memory_mb: 4096, processes: 4096 });
        let (root, (gate, family)) = (folder.path().canonicalize().unwrap(), Default::default());
        Self { root, gate, family, limits, _folder: folder }
    }

    fn write(&self, path: &str, content: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).and(fs::write(&path, content)).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn invocation(&self, argv: &[&str]) -> Invocation {
        let (program, args) = (argv[0].into(), argv[1..].iter().map(|arg| arg.to_string()).collect());
        let env = vec![("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into())];
        Invocation { program, args, argv0: None, cwd: self.root.clone(), env }
    }

    /// Gives one pipe for both outputs.
    async fn start_as(&self, is_confined: bool, argv: &[&str]) -> (Child, PipeReader) {
        let (invocation, (reader, writer)) = (self.invocation(argv), io::pipe().unwrap());
        let file = Finder::from_env(Vec::new()).find(&invocation).unwrap().file;
        let stdio =
            vec![fs::File::open("/dev/null").unwrap().into(), writer.try_clone().unwrap().into(), writer.into()];
        let confinement = Confinement { gate: self.gate.clone(), family: self.family.clone(), limits: self.limits };
        let child = match is_confined {
            true => spawn_confined(file, invocation, stdio, confinement).await,
            false => spawn_unconfined(file, invocation, stdio).await,
        };
        (child.unwrap(), reader)
    }

    async fn run_as(&self, is_confined: bool, argv: &[&str]) -> Run {
        let (mut child, output) = self.start_as(is_confined, argv).await;
        let (output, exit) = tokio::join!(read_all(output), child.wait());
        child.signaller().tree_ended().await;
        Run { exit: exit.unwrap(), output }
    }

    async fn shell(&self, line: &str) -> Run {
        self.run_as(true, &["bash", "-c", line]).await
    }

    /// `attempt(f)` prints the name of the error that `f` raises, or `ok`.
    async fn python(&self, script: &str) -> Run {
        let prelude = "import ctypes, errno, os, socket, sys, threading
def attempt(f):
    try: f(); print('ok', end=' ')
    except OSError as error: print(errno.errorcode[error.errno], end=' ')
";
        self.run_as(true, &["python3", "-Bc", &format!("{prelude}{script}")]).await
    }
}
