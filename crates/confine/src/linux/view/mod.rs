//! Which files a confined program sees, worked out from the grants of this moment.

mod git;
mod installation;
mod placeholder;
mod scan;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use toolhost_policy::{Capabilities, Need, is_protected_name};

pub use self::placeholder::Placeholder;
use crate::Launch;
use crate::command::Command;
use crate::profile::{DATA, profile};

const MAX_LINKS: usize = 40;
/// A program has its own of these, whatever is granted.
const PRIVATE: [&str; 3] = ["/proc", "/dev", "/sys"];

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Read,
    Write,
    /// Covered, so that it cannot be opened.
    Closed,
    /// A closed file that reads as empty.
    Blank,
    /// A symlink on the way to something that is shown.
    Link(PathBuf),
    /// A folder that is there, with nothing in it.
    Empty,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub is_folder: bool,
}

/// Paths here hold no symlinks. The deepest entry above a path decides what can be done with it.
#[derive(Clone, Default)]
pub struct View {
    pub entries: BTreeMap<PathBuf, Entry>,
    /// Writable folders that must stay where they are, because something closed or protected is inside.
    pub pinned: BTreeSet<PathBuf>,
    /// Protected paths that do not exist, and so cannot be mounted on.
    pub reserved: Vec<PathBuf>,
    pub placeholders: Vec<Arc<Placeholder>>,
}

static SYSTEM: LazyLock<View> = LazyLock::new(|| {
    let mut view = View::default();
    for path in &DATA.system.read {
        view.show(path, Kind::Read);
    }
    if rustix::process::geteuid().is_root() {
        DATA.system.closed.iter().for_each(|path| view.close(path));
    }
    view
});

impl View {
    /// Also gives `command` the variables that its profiles call for.
    pub fn build(launch: &Launch, command: &mut Command) -> io::Result<Self> {
        let capabilities = &launch.capabilities;
        let mut view = SYSTEM.clone();
        view.show(&launch.temp, Kind::Write);
        command.set_default("TMPDIR", launch.temp.to_string_lossy());
        let profiles: Vec<_> = command.programs.iter().filter_map(|program| profile(&program.name)).collect();
        let builds = profiles.iter().any(|profile| profile.builds);
        let mut granted = Vec::new();
        for path in capabilities.writable_roots().into_iter().filter(|path| !is_private(path)) {
            let is_redirect = launch.plan.needs.contains(&Need::Write(path.clone()));
            let is_file = is_redirect || path.extension().is_some();
            let would_pass_for_built = builds && is_file && !is_redirect;
            if !view.is_writable(&path) && !would_pass_for_built {
                view.placeholders.extend(Placeholder::hold(&path, is_file));
            }
            granted.extend(view.show(&path, Kind::Write));
        }
        for path in capabilities.readable_roots().into_iter().filter(|path| !is_private(path)) {
            granted.extend(view.show(&path, Kind::Read));
        }
        let runs_git = profiles.iter().any(|profile| profile.repository);
        let repository =
            installation::show_programs(&mut view, launch, command).then(|| git::show(&mut view, launch, runs_git));
        granted.extend(repository.iter().flat_map(|repository| repository.folders.clone()));
        granted.retain(|path| *path != launch.temp);
        let is_opened = |path: &Path| repository.as_ref().is_some_and(|repository| repository.opens(path));
        view.carve(granted, capabilities, is_opened)?;
        view.drop_needless_file_mounts();
        if profiles.iter().any(|profile| profile.searches) {
            view.blank_closed_files(&command.args);
        }
        for folder in [&command.cwd, &launch.home, Path::new("/tmp")] {
            if let Some(folder) = view.follow(folder).filter(|folder| !is_private(folder)) {
                view.entries.entry(folder).or_insert(Entry { kind: Kind::Empty, is_folder: true });
            }
        }
        Ok(view)
    }

    /// Takes out of the granted folders what their grants do not cover.
    fn carve(
        &mut self,
        mut granted: Vec<PathBuf>,
        capabilities: &Capabilities,
        is_opened: impl Fn(&Path) -> bool,
    ) -> io::Result<()> {
        capabilities.stores().iter().chain(&capabilities.sensitive_files()).for_each(|path| self.close(path));
        capabilities.write_protected().iter().for_each(|path| self.protect(path));
        granted.sort();
        granted.dedup_by(|inner, outer| inner.starts_with(outer));
        for found in scan::notable_paths(&granted, self)? {
            let refuses = |need: fn(PathBuf) -> Need| !capabilities.check(&need(found.path.clone())).is_allowed();
            if found.is_socket || found.is_sensitive && refuses(Need::Read) && !is_opened(&found.path) {
                self.close(&found.path);
            } else if self.is_writable(&found.path) && refuses(Need::Write) {
                self.protect(&found.path);
            }
        }
        Ok(())
    }

    /// A file that is mounted by itself cannot be replaced by rename, which is how git saves its configuration.
    fn drop_needless_file_mounts(&mut self) {
        let files = self.entries.iter().filter(|(_, entry)| entry.kind == Kind::Write && !entry.is_folder);
        let needless = files.map(|(path, _)| path).filter(|path| path.parent().is_some_and(|up| self.is_writable(up)));
        for path in needless.cloned().collect::<Vec<_>>() {
            self.entries.remove(&path);
        }
    }

    /// Lets a search pass over closed files. One that it was asked for by name still fails, and says why.
    fn blank_closed_files(&mut self, args: &[String]) {
        for (path, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.kind == Kind::Closed) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if !entry.is_folder && !args.iter().any(|arg| arg.contains(&*name)) {
                entry.kind = Kind::Blank;
            }
        }
    }

    fn kind(&self, path: &Path) -> Option<&Kind> {
        let mut kinds = path.ancestors().filter_map(|above| self.entries.get(above)).map(|entry| &entry.kind);
        kinds.find(|kind| !matches!(kind, Kind::Link(_) | Kind::Empty))
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.kind(path) == Some(&Kind::Write)
    }

    /// Resolves `path`, keeping each symlink on the way so that the same spelling works inside.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let (mut real, mut components) = (PathBuf::new(), path.components());
            path = loop {
                match components.next() {
                    None => return Some(real),
                    Some(Component::ParentDir) => drop(real.pop()),
                    Some(component) => real.push(component),
                }
                if real.symlink_metadata().ok()?.is_symlink() {
                    let target = real.read_link().ok().filter(|_| !is_private(&real))?;
                    let onward = real.parent()?.join(&target).join(components.as_path());
                    self.entries.entry(real).or_insert(Entry { kind: Kind::Link(target), is_folder: false });
                    break onward;
                }
            };
        }
        None
    }

    /// Makes `path` readable or writable if it exists, and returns where it really is.
    fn show(&mut self, path: &Path, kind: Kind) -> Vec<PathBuf> {
        let Some(real) = self.follow(path) else { return Vec::new() };
        if real.parent().is_none() {
            let children = real.read_dir().into_iter().flatten().flatten().map(|child| child.path());
            return children.flat_map(|child| self.show(&child, kind.clone())).collect();
        }
        if PRIVATE.iter().any(|private| real == Path::new(private)) || real.starts_with("/proc") {
            return Vec::new();
        }
        let known = self.kind(&real);
        // A protected folder above is about to become read-only, and must not take this grant with it.
        let is_exception = kind == Kind::Write && is_protected_name(&real);
        if is_exception || known != Some(&kind) && known != Some(&Kind::Write) {
            self.entries.insert(real.clone(), Entry { kind, is_folder: real.is_dir() });
        }
        vec![real]
    }

    fn close(&mut self, path: &Path) {
        if !matches!(self.kind(path), Some(Kind::Read | Kind::Write)) {
            return;
        }
        match path.symlink_metadata() {
            Ok(status) if !status.is_symlink() => self.replace(path, Kind::Closed, status.is_dir()),
            _ => self.protect(path),
        }
    }

    fn protect(&mut self, path: &Path) {
        if !self.is_writable(path) {
            return;
        }
        match path.symlink_metadata() {
            // Git must write inside its folder; only the folder's place is protected.
            Ok(status) if status.is_dir() && path.ends_with(".git") => self.pin(path),
            Ok(status) => self.replace(path, Kind::Read, status.is_dir()),
            Err(_) => {
                self.pin(path.parent().unwrap_or(path));
                self.reserved.push(path.to_owned());
            }
        }
    }

    fn replace(&mut self, path: &Path, kind: Kind, is_folder: bool) {
        self.pin(path.parent().unwrap_or(path));
        self.entries.insert(path.to_owned(), Entry { kind, is_folder });
    }

    fn pin(&mut self, folder: &Path) {
        for folder in folder.ancestors() {
            if self.is_writable(folder)
                && !self.pinned.contains(folder)
                && folder.canonicalize().is_ok_and(|real| real == folder)
            {
                self.pinned.insert(folder.to_owned());
            }
        }
    }
}

fn is_private(path: &Path) -> bool {
    PRIVATE.iter().any(|private| path.starts_with(private)) && !path.starts_with("/dev/shm")
}
