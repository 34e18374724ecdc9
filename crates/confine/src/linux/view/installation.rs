//! Shows granted programs their own installations, and what their profiles name.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use toolhost_policy::{Need, resolve_path};

use super::{Kind, SYSTEM, View};
use crate::Launch;
use crate::command::Command;
use crate::plan::{Program, is_executable, search};
use crate::profile::{DATA, Profile, expand, profile, profiled_programs};

/// What a `PREFIX/bin/program` finds beside its folder.
const PREFIX_ENTRIES: [&str; 7] = ["bin", "lib", "lib64", "libexec", "share", "include", "pyvenv.cfg"];
const GO_ENTRIES: [&str; 4] = ["pkg", "src", "go.env", "VERSION"];
const MAX_INTERPRETERS: usize = 4;

/// Covers every program that the tool is granted, since a script may start any of them. Returns whether one of them
/// reads the git repository.
pub fn show_programs(view: &mut View, launch: &Launch, command: &mut Command) -> bool {
    let mut programs = command.programs.clone();
    let grants = launch.capabilities.grants();
    let named = grants
        .iter()
        .filter_map(|need| if let Need::Run(name) | Need::Unconfined(name) = need { Some(name) } else { None });
    let by_wildcard = profiled_programs().filter(|name| grants.covers(&Need::Run(name.to_string())));
    for name in named.chain(by_wildcard) {
        if !programs.iter().any(|program| program.name == *name) {
            programs.extend(find(name, launch).map(|file| Program { name: name.clone(), file }));
        }
    }
    show_installation(view, launch, &command.file, 0);
    let mut reads_repository = false;
    for program in programs {
        if program.file != command.file {
            show_installation(view, launch, &program.file, 0);
        }
        if let Some(profile) = profile(&program.name) {
            apply(profile, view, launch, command);
            reads_repository |= profile.repository;
        }
    }
    move_caches(view, launch, command);
    reads_repository
}

/// For every program, since checkers are mostly started through `make`, `uv` or a virtual environment.
fn move_caches(view: &View, launch: &Launch, command: &mut Command) {
    for (folder, variable) in &DATA.caches {
        if !view.is_writable(&command.cwd.join(folder)) {
            command.set_default(variable, launch.temp.join(folder).to_string_lossy());
        }
    }
}

fn find(name: &str, launch: &Launch) -> Option<PathBuf> {
    match name.starts_with('/') {
        true => Some(PathBuf::from(name)).filter(|file| is_executable(file)),
        false => search(name, &launch.plan.host_path).next(),
    }
}

fn apply(profile: &Profile, view: &mut View, launch: &Launch, command: &mut Command) {
    for folder in profile.write.iter().map(|text| expand(text, &launch.home)) {
        let _ = std::fs::create_dir_all(&folder);
        view.show(&folder, Kind::Write);
    }
    for text in &profile.read {
        view.show(&expand(text, &launch.home), Kind::Read);
    }
    for file in profile.runs.iter().filter_map(|name| find(name, launch)) {
        show_installation(view, launch, &file, 0);
    }
    profile.inherit.iter().for_each(|name| command.inherit(name));
    let is_lacking = |entry: &Path| !entry.exists() && !view.is_writable(entry);
    let without = profile.without.iter().filter(|(entry, _)| is_lacking(&command.cwd.join(entry)));
    let without: Vec<_> = without.flat_map(|(_, variables)| variables).collect();
    for (name, value) in profile.set.iter().chain(without) {
        command.set_default(name, value.replace("$TEMP", &launch.temp.to_string_lossy()));
    }
}

fn show_installation(view: &mut View, launch: &Launch, file: &Path, depth: usize) {
    let Some(real) = view.follow(file) else { return };
    // A link in a virtual environment needs the environment as well as the interpreter.
    let linked = file.parent().zip(file.file_name()).map(|(folder, name)| resolve_path(folder).join(name));
    let linked = linked.filter(|linked| *linked != real);
    for place in [&real].into_iter().chain(&linked).filter(|place| SYSTEM.kind(place).is_none()) {
        for path in surroundings(place, &launch.home) {
            view.show(&path, Kind::Read);
        }
    }
    // The script's author chose this path, so it opens nothing that the host's `PATH` would not find.
    if depth < MAX_INTERPRETERS
        && let Some(interpreter) = interpreter(&real, launch)
        && (view.kind(&resolve_path(interpreter.parent().unwrap_or(&interpreter))).is_some()
            || launch.plan.host_path.iter().any(|folder| interpreter.parent() == Some(folder)))
    {
        show_installation(view, launch, &interpreter, depth + 1);
    }
}

/// A program file, with the folders that it was installed along with.
fn surroundings(file: &Path, home: &Path) -> Vec<PathBuf> {
    if let Some(manager) = file.ancestors().find(|folder| DATA.installations.iter().any(|end| folder.ends_with(end))) {
        return vec![manager.to_owned(), home.join(".tool-versions")];
    }
    if let Some(packages) = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return vec![packages.to_owned()];
    }
    // The home folder and `~/.local` look like prefixes, but hold the user's own things.
    let prefix = file.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    let prefix = prefix.filter(|prefix| !home.starts_with(prefix) && !prefix.ends_with(".local"));
    let is_go = file.ends_with("go") && prefix.is_some_and(|prefix| prefix.join("pkg/tool").is_dir());
    let names = PREFIX_ENTRIES.iter().chain(GO_ENTRIES.iter().filter(|_| is_go));
    let entries = names.filter_map(|name| Some(prefix?.join(name)));
    // A link here could have been planted to lead anywhere.
    entries
        .filter(|entry| !entry.is_symlink() || entry.ends_with("lib64") && is_link_to_lib(entry))
        .chain([file.to_owned()])
        .collect()
}

fn is_link_to_lib(link: &Path) -> bool {
    link.read_link().is_ok_and(|target| target == Path::new("lib"))
}

/// The program that a script's `#!` line names.
fn interpreter(script: &Path, launch: &Launch) -> Option<PathBuf> {
    let mut head = [0; 256];
    let length = File::open(script).ok()?.read(&mut head).ok()?;
    let line = head[..length].strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    let first = words.next().filter(|first| first.starts_with('/'))?;
    match first.ends_with("/env") {
        true => find(words.find(|word| !word.starts_with('-') && !word.contains(['=', '/']))?, launch),
        false => find(first, launch),
    }
}
