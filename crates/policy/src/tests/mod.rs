//! The crate through its public API, on real folders.

mod configuration;
mod files;
mod fuzz;
mod matching;
mod programs;
mod rules;
mod stores;
mod trust;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::*;

/// A home folder and a project beside it.
struct Fixture {
    _folder: tempfile::TempDir,
    base: PathBuf,
    project: Arc<Project>,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        fs::create_dir_all(base.join("home")).unwrap();
        fs::create_dir_all(base.join("my 项目/.toolhost/tools")).unwrap();
        let project =
            Project::discover(None, None, &base.join("my 项目"), UserDirs::under(&base.join("home"))).unwrap();
        Self { _folder: folder, base, project: Arc::new(project) }
    }

    fn path(&self, text: &str) -> PathBuf {
        paths::normalize(&paths::absolute(text, &self.project.root, &self.project.dirs.home))
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn link(&self, path: &str, target: &str) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(self.path(target), self.path(path)).unwrap();
        self
    }

    fn policy(&self) -> Policy {
        Policy::load(&self.project)
    }

    fn store(&self) -> Store {
        Store::new(&self.project)
    }

    fn trusted(&self) -> Policy {
        self.store().trust(&self.policy()).unwrap();
        self.policy()
    }

    fn need(&self, kind: &str, text: &str) -> Need {
        Need::parse(kind, text, &self.project.root, &self.project.dirs.home).unwrap()
    }

    fn project_tool(&self, stem: &str) -> Source {
        Source::File { path: self.path(&format!(".toolhost/tools/{stem}.ts")), scope: Scope::Project }
    }

    fn user_tool(&self, stem: &str) -> Source {
        Source::File { path: self.path(&format!("~/.config/toolhost/tools/{stem}.ts")), scope: Scope::User }
    }

    /// What a project tool of this name gets.
    fn action(&self, policy: &Policy, name: &str) -> CallAction {
        policy.call_rule(&self.project_tool(name), name).action
    }

    fn capabilities(&self, file: &str, grants: &[(&str, &str)]) -> Capabilities {
        let file = self.path(file);
        let sandbox_info = SandboxInfo {
            server: None,
            own_code: vec![resolve_path(&file), file],
            all_code: [self.path("src/shared.ts"), self.path(".toolhost/tools/t.ts")].into(),
            temp: self.base.join("temp"),
        };
        self.policy().capabilities(grants.iter().map(|(kind, text)| self.need(kind, text)).collect(), &sandbox_info)
    }
}

const CONFIG: &str = ".toolhost/config.json";
const USER_CONFIG: &str = "~/.config/toolhost/config.json";

fn is_never(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Waived(crate::Waiver::Ungrantable(_)))
}

fn names(paths: &[PathBuf]) -> Vec<&str> {
    paths.iter().filter_map(|path| Path::file_name(path)?.to_str()).collect()
}
