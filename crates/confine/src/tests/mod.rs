//! Real programs, confined for real, in a scratch home and project.

mod files;
mod network;
mod processes;
mod wall;

use std::fs;
use std::io::{self, PipeReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use toolhost_policy::{Capabilities, Grants, Need, Policy, Project, Surroundings, UserDirs};

use crate::{Child, Exit, Invocation, Launch, plan, spawn};

struct World {
    base: PathBuf,
    home: PathBuf,
    root: PathBuf,
    /// The host's `PATH`.
    path: String,
    grants: Grants,
    _folder: tempfile::TempDir,
}

#[derive(Debug)]
struct Run {
    exit: Exit,
    stdout: String,
    stderr: String,
}

impl Run {
    #[track_caller]
    fn ok(&self) -> &str {
        assert_eq!(self.exit.code, Some(0), "{self:?}");
        &self.stdout
    }
}

async fn read_all(pipe: PipeReader) -> String {
    tokio::task::spawn_blocking(|| io::read_to_string(pipe)).await.unwrap().unwrap()
}

impl World {
    fn new() -> Self {
        assert_eq!(crate::why_unconfined(), None);
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let [home, root, _] = ["home", "project", "temp"].map(|name| base.join(name)).map(|path| {
            fs::create_dir(&path).unwrap();
            path
        });
        Self { base, home, root, path: std::env::var("PATH").unwrap(), grants: Grants::default(), _folder: folder }
    }

    fn write(&self, path: &str, content: &str) -> PathBuf {
        let path = self.base.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn program(&self, path: &str, line: &str) -> PathBuf {
        let path = self.write(path, &format!("#!/bin/sh\n{line}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.base.join(path)).unwrap()
    }

    fn grant(&mut self, kind: &str, text: &str) {
        self.grants.insert(Need::parse(kind, text, &self.root, &self.home).unwrap());
    }

    fn capabilities(&self) -> Capabilities {
        let project = Project::discover(Some(&self.root), None, &self.root, UserDirs::under(&self.home)).unwrap();
        let surroundings = Surroundings { temp: self.base.join("temp"), ..Surroundings::default() };
        Policy::load(&Arc::new(project)).capabilities(self.grants.clone(), &surroundings)
    }

    fn invocation(&self, argv: &[&str]) -> Invocation {
        Invocation {
            program: argv[0].into(),
            args: argv[1..].iter().map(|arg| arg.to_string()).collect(),
            argv0: None,
            cwd: self.root.clone(),
            env: vec![("HOME".into(), self.home.display().to_string()), ("PATH".into(), self.path.clone())],
        }
    }

    async fn start(&self, argv: &[&str]) -> io::Result<(Child, [PipeReader; 2])> {
        let (stdout, stderr) = (io::pipe()?, io::pipe()?);
        let launch = Launch {
            plan: plan(self.invocation(argv), self.path.as_ref())?,
            stdio: [fs::File::open("/dev/null")?.into(), stdout.1.into(), stderr.1.into()],
            capabilities: self.capabilities(),
            root: self.root.clone(),
            home: self.home.clone(),
            temp: self.base.join("temp"),
        };
        Ok((spawn(launch).await?, [stdout.0, stderr.0]))
    }

    async fn run(&self, argv: &[&str]) -> Run {
        let (mut child, [stdout, stderr]) = self.start(argv).await.unwrap();
        let (stdout, stderr, exit) = tokio::join!(read_all(stdout), read_all(stderr), child.wait());
        child.wait_for_tree().await;
        Run { exit: exit.unwrap(), stdout, stderr }
    }

    async fn shell(&self, line: &str) -> Run {
        self.run(&["sh", "-c", line]).await
    }

    /// Runs a line as the user would.
    fn outside(&self, line: &str) -> String {
        let mut shell = std::process::Command::new("sh");
        let output = shell.args(["-c", line]).current_dir(&self.root).env("HOME", &self.home).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}
