//! Turns a [`View`] into mounts: an empty root, with only what the view lists placed in it.
//!
//! Invariant: no path is followed through a symlink here, so swapping one in after the view was built gains nothing.

use std::collections::HashSet;
use std::path::Path;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};

use super::restrict::{Rights, Ruleset};
use super::script::{Arg, Script, step};
use super::view::{Entry, Kind, View};

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/proc/self/fd", "dev/fd"),
    ("fd/0", "dev/stdin"),
    ("fd/1", "dev/stdout"),
    ("fd/2", "dev/stderr"),
    ("pts/ptmx", "dev/ptmx"),
];
/// Not even root can read this file. It belongs to the program's own network, where writing it would do no harm.
const UNREADABLE: &str = "/proc/sys/net/ipv4/route/flush";
const PLAIN: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = PLAIN | MOUNT_ATTR_RDONLY;
const DEVICE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY;
const FSCONFIG_SET_STRING: u32 = 1;
const FSCONFIG_CMD_CREATE: u32 = 6;

pub fn build(script: &mut Script, view: &View, hosts: &str, ruleset: &Ruleset) {
    script.purpose("build the program's view of the files");
    step!(script, SYS_mount, 0, "/", 0, libc::MS_REC | libc::MS_PRIVATE, 0);
    let how = script.words([(libc::O_PATH | libc::O_NOFOLLOW) as u64, 0, libc::RESOLVE_NO_SYMLINKS]);
    let root = new_file_system(script, "tmpfs", ("mode", "755"), PLAIN);
    // Stacked on the old root, where absolute paths still start; relative ones lead into the new.
    step!(script, SYS_move_mount, root, "", AT_FDCWD, "/", libc::MOVE_MOUNT_F_EMPTY_PATH);
    step!(script, SYS_fchdir, root);
    ruleset.allow(script, root, Rights::Open, true);
    let mut builder = Builder { script, ruleset, how, made: HashSet::new(), covers: Vec::new() };
    builder.devices();
    let mut above: Vec<(&Path, &Kind)> = Vec::new();
    for (path, entry) in &view.entries {
        above.retain(|(folder, _)| path.starts_with(folder));
        builder.place(path, entry, above.last().map(|(_, kind)| *kind), view);
        if !matches!(entry.kind, Kind::Link(_) | Kind::Empty) {
            above.push((path, &entry.kind));
        }
    }
    builder.script.purpose("enter the program's view of the files");
    builder.hosts(hosts);
    let Builder { script, covers, .. } = builder;
    for mount in covers.into_iter().chain([root]) {
        set_attributes(script, mount, MOUNT_ATTR_RDONLY, 0);
        step!(script, SYS_close, mount);
    }
    step!(script, SYS_pivot_root, ".", ".");
    step!(script, SYS_umount2, ".", libc::MNT_DETACH);
}

fn new_file_system(script: &mut Script, kind: &str, (option, value): (&str, &str), attributes: u64) -> Arg {
    let context = step!(script, SYS_fsopen, kind, 0);
    step!(script, SYS_fsconfig, context, FSCONFIG_SET_STRING, option, value, 0);
    step!(script, SYS_fsconfig, context, FSCONFIG_CMD_CREATE, 0, 0, 0);
    let mount = step!(script, SYS_fsmount, context, 0, attributes);
    step!(script, SYS_close, context);
    mount
}

fn set_attributes(script: &mut Script, mount: Arg, attributes: u64, flags: i32) {
    let attributes = script.words([attributes, 0, 0, 0]);
    step!(script, SYS_mount_setattr, mount, "", AT_EMPTY_PATH | flags, attributes, 32);
}

/// Where `path` is in the new root, which is the working directory.
fn inside(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

struct Builder<'a> {
    script: &'a mut Script,
    ruleset: &'a Ruleset,
    how: usize,
    made: HashSet<&'a Path>,
    /// Empty file systems over closed folders, made read-only last.
    covers: Vec<Arg>,
}

impl<'a> Builder<'a> {
    fn devices(&mut self) {
        for device in DEVICES.map(Path::new) {
            self.make(device, false);
            self.bind(device, device, DEVICE, Some((Rights::All, false)));
        }
        for (target, link) in DEVICE_LINKS {
            step!(self.script, SYS_symlinkat, target, AT_FDCWD, link);
        }
        for (path, kind, option, attributes) in [
            // The keeper shares the host's memory and command line, so it stays out of sight.
            ("/proc", "proc", ("hidepid", "ptraceable"), READ_ONLY | libc::MOUNT_ATTR_NOEXEC),
            ("/dev/shm", "tmpfs", ("size", "512m"), PLAIN),
            ("/dev/pts", "devpts", ("ptmxmode", "666"), MOUNT_ATTR_NOSUID),
        ] {
            self.make(Path::new(path), true);
            let mount = new_file_system(self.script, kind, option, attributes);
            self.attach(mount, Path::new(path));
            let rights = if attributes & MOUNT_ATTR_RDONLY == 0 { Rights::All } else { Rights::List };
            self.ruleset.allow(self.script, mount, rights, true);
            step!(self.script, SYS_close, mount);
        }
    }

    fn hosts(&mut self, text: &str) {
        let file = step!(self.script, SYS_openat, AT_FDCWD, "dev/.hosts", libc::O_CREAT | libc::O_WRONLY, 0o644);
        step!(self.script, SYS_write, file, text, text.len());
        step!(self.script, SYS_close, file);
        self.bind(Path::new("dev/.hosts"), Path::new("/etc/hosts"), READ_ONLY, None);
    }

    /// `above` is the nearest mount that holds `path`.
    fn place(&mut self, path: &'a Path, entry: &Entry, above: Option<&Kind>, view: &View) {
        self.script.purpose(format!("show {} to the program", path.display()));
        let is_ours = matches!(above, None | Some(Kind::Closed));
        match &entry.kind {
            Kind::Link(target) if is_ours => {
                self.make(path.parent().unwrap_or(path), true);
                step!(self.script, SYS_symlinkat, target.as_path(), AT_FDCWD, inside(path));
            }
            Kind::Closed if is_ours => {}
            _ if is_ours => self.make(path, entry.is_folder),
            _ => {}
        }
        match entry.kind {
            Kind::Link(_) | Kind::Empty => {}
            Kind::Read if above == Some(&Kind::Read) => {}
            Kind::Read => self.bind(path, path, READ_ONLY, entry.is_folder.then_some((Rights::List, true))),
            Kind::Write => {
                // A mount point cannot be renamed or removed anywhere in the namespace. Making these on a copy that
                // is then covered pins them, without turning moves between folders into moves between mounts.
                let pins: Vec<_> = view.pinned.iter().filter(|pin| pin.starts_with(path) && *pin != path).collect();
                if !pins.is_empty() {
                    self.bind(path, path, READ_ONLY, None);
                    pins.into_iter().rev().for_each(|pin| self.bind(pin, pin, READ_ONLY, None));
                }
                self.bind(path, path, PLAIN, Some((Rights::All, entry.is_folder)));
            }
            Kind::Closed if is_ours => {}
            Kind::Closed if entry.is_folder => {
                let cover = new_file_system(self.script, "tmpfs", ("mode", "111"), PLAIN);
                self.attach(cover, path);
                self.covers.push(cover);
            }
            Kind::Blank => self.bind(Path::new("/dev/null"), path, DEVICE, None),
            // A device on a mount without devices cannot be opened, even by root. But `tar` would store it without
            // trying, so a plain file goes on top, where the kernel has it.
            Kind::Closed => ["/dev/null", UNREADABLE]
                .into_iter()
                .for_each(|cover| self.bind(Path::new(cover), path, READ_ONLY, None)),
        }
    }

    /// Makes a mount point and its parents.
    fn make(&mut self, path: &'a Path, is_folder: bool) {
        let Some(parent) = path.parent() else { return };
        if self.made.insert(path) {
            self.make(parent, true);
            let made = match is_folder {
                true => step!(self.script, SYS_mkdirat, AT_FDCWD, inside(path), 0o755),
                false => step!(self.script, SYS_mknodat, AT_FDCWD, inside(path), libc::S_IFREG | 0o644, 0),
            };
            self.script.tolerate(made, libc::EEXIST);
        }
    }

    /// Mounts `source` at `target`, unless either has vanished. A `rule` also says whether it is a folder.
    fn bind(&mut self, source: &Path, target: &Path, attributes: u64, rule: Option<(Rights, bool)>) {
        let source = step!(self.script, SYS_openat2, AT_FDCWD, source, self.how, 24);
        let flags = libc::OPEN_TREE_CLONE | (AT_EMPTY_PATH | AT_RECURSIVE) as u32;
        let mount = step!(self.script, SYS_open_tree, source, "", flags);
        set_attributes(self.script, mount, attributes, AT_RECURSIVE);
        self.attach(mount, target);
        if let Some((rights, is_folder)) = rule {
            self.ruleset.allow(self.script, mount, rights, is_folder);
        }
        step!(self.script, SYS_close, mount);
        step!(self.script, SYS_close, source);
        self.script.tolerate(source, libc::ENOENT);
    }

    fn attach(&mut self, mount: Arg, target: &Path) {
        let target = step!(self.script, SYS_openat2, AT_FDCWD, inside(target), self.how, 24);
        let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
        step!(self.script, SYS_move_mount, mount, "", target, "", flags);
        step!(self.script, SYS_close, target);
        self.script.tolerate(target, libc::ENOENT);
    }
}
