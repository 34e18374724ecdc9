//! What a tool's programs may do beyond the tool itself: read the system, their installations and their profiles.

mod git;
mod installation;
mod offer;
pub(crate) mod profile;
pub(crate) mod repository;

use std::path::{Path, PathBuf};

pub use self::profile::profile_summary;
use self::profile::{DATA, Optional, Pattern, Profile, ResolvedPattern, is_within, profile};
use self::repository::Repository;
use crate::capabilities::Capabilities;
use crate::develop;
use crate::endpoint::Endpoint;
use crate::names::{is_protected_name, is_sensitive_name};
use crate::need::Need;
use crate::paths::resolve_path;
use crate::verdict::Verdict;

const MAX_ARGS: usize = 100;

/// A running program, with what it inherits from those that started it.
#[derive(Clone, Debug, Default)]
pub struct RunningProgram {
    /// The profiles of this program and its ancestors, the nearest first, each with the program's bare name if it has
    /// one.
    known: Vec<(&'static Profile, Option<String>)>,
    optional: Vec<&'static Optional>,
    installations: Vec<PathBuf>,
    /// The arguments of the programs in `known`.
    args: Vec<String>,
}

/// The paths that the profiles of a tool's granted programs give access to. They apply to all of its programs, since a
/// script may start any of them.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProfileAccess {
    read: Vec<ResolvedPattern>,
    write: Vec<ResolvedPattern>,
    settings: Vec<ResolvedPattern>,
    /// Folders that may be listed, though what is in them stays closed.
    listed: Vec<PathBuf>,
    repository: Option<Repository>,
}

impl RunningProgram {
    /// Whether it may listen beyond loopback only to test a port.
    pub fn probes_ports(&self) -> bool {
        self.known.iter().any(|(profile, _)| profile.probes_ports)
    }

    /// Whether [`Capabilities::after_exec`] could make use of a bare name for this file. If not, the caller can skip
    /// the `PATH` search.
    pub fn needs_bare_name(file: &Path, image: &Path) -> bool {
        !is_system(file) || !is_system(image) || profile_of(file).is_some()
    }
}

impl Capabilities {
    /// What `parent` becomes by executing `file`, for which the kernel loaded `image`. `name` is the file's bare name,
    /// if the host's `PATH` finds it.
    pub fn after_exec(
        &self,
        parent: &RunningProgram,
        file: &Path,
        name: Option<&str>,
        image: &Path,
        args: &[String],
    ) -> RunningProgram {
        let mut program = parent.clone();
        program.optional.retain(|optional| optional.subcommands.is_empty());
        if let Some(profile) = profile_of(file) {
            program.known.retain(|(known, _)| !std::ptr::eq(*known, profile));
            program.args.extend(args.iter().filter(|arg| !parent.args.contains(arg)).take(MAX_ARGS).cloned());
            program.known.insert(0, (profile, name.map(str::to_owned)));
            let (subcommands, chosen) = (&profile.optional.subcommands, subcommand(profile, args));
            if subcommands.is_empty() || chosen.is_some_and(|chosen| subcommands.contains(chosen)) {
                program.optional.retain(|known| !std::ptr::eq(*known, &profile.optional));
                program.optional.push(&profile.optional);
            }
        }
        if !is_system(file) || !is_system(image) {
            let is_wanted = name.is_some() || self.check(&Need::Run(file.to_string_lossy().into())).is_allowed();
            // A link in a virtual environment needs the environment as well as the interpreter.
            let link = resolve_path(file.parent().unwrap_or(file)).join(file.file_name().unwrap_or_default());
            // A tool chooses its own script's interpreter, so the interpreter's installation opens only for a script
            // that is on the host's `PATH`.
            let files = [(link, is_wanted), (resolve_path(file), is_wanted), (image.to_owned(), name.is_some())];
            let files = files.iter().filter(|(file, is_wanted)| *is_wanted || installation::manager_of(file).is_some());
            for path in files.flat_map(|(file, _)| installation::paths_of(file, &self.project().dirs.home)) {
                if !is_system(&path) && !program.installations.contains(&path) {
                    program.installations.push(path);
                }
            }
        }
        program
    }

    /// [`check`](Self::check) for a need of one of the tool's programs.
    pub fn check_program(&self, program: &RunningProgram, need: &Need) -> Verdict {
        match (need, self.check(need)) {
            // Reading the system is no effect worth a record, even where a grant covers it too.
            (Need::Read(path), Verdict::Ask | Verdict::Granted) if self.is_open_system(path) => Verdict::Free,
            (Need::Read(path), Verdict::Ask) if self.opens_for_reading(program, path) => Verdict::Free,
            (Need::Write(path), Verdict::Ask) if self.opens_for_writing(path) => Verdict::Granted,
            (Need::Read(path), Verdict::Ask) => self.check_package(path, Need::Read),
            (Need::Write(path), Verdict::Ask) => self.check_package(path, Need::Write),
            (_, verdict) => verdict,
        }
    }

    /// [`check_program`](Self::check_program) for opening an existing path. A name such as `.env` marks only a file as
    /// a secret, since a folder of that name is often a virtual environment.
    pub fn check_program_read(&self, program: &RunningProgram, need: &Need) -> Verdict {
        match (need, self.check_program(program, need)) {
            (Need::Read(path), Verdict::Ask) => self.read_scope().check_open(path).unwrap_or(Verdict::Ask),
            (_, verdict) => verdict,
        }
    }

    /// [`check_program`](Self::check_program) for creating an entry. The parent folders of a writable path may be
    /// created too.
    pub fn check_program_create(&self, program: &RunningProgram, need: &Need) -> Verdict {
        match (need, self.check_program(program, need)) {
            (Need::Write(folder), Verdict::Ask) if !is_sensitive_name(folder) && !is_protected_name(folder) => {
                let granted = self
                    .grants()
                    .iter()
                    .filter_map(|grant| if let Need::Write(path) = grant { Some(&**path) } else { None });
                let mut places = granted.chain(self.profile_access().write.iter().filter_map(ResolvedPattern::path));
                if places.any(|place| place != folder && is_within(place, folder)) {
                    Verdict::Granted
                } else {
                    Verdict::Ask
                }
            }
            (_, verdict) => verdict,
        }
    }

    /// [`check_tree`](Self::check_tree) for a program.
    pub fn check_program_tree(&self, program: &RunningProgram, need: &Need) -> Verdict {
        let Need::Write(path) = need else { return self.check_program(program, need) };
        // A link in place of a store itself would move the store to wherever it leads.
        let is_store = self
            .profile_access()
            .write
            .iter()
            .any(|place| matches!(place, ResolvedPattern::Beneath(store) if store == path));
        match self.check_tree(path) {
            Verdict::Ask if !is_store && self.check(need) == Verdict::Ask => self.check_program(program, need),
            verdict => verdict,
        }
    }

    fn is_open_system(&self, path: &Path) -> bool {
        let is_in = |folders: &[String]| folders.iter().any(|folder| is_within(path, folder));
        let home = &self.project().dirs.home;
        is_system(path)
            && (!self.is_sensitive(package_folder(path).unwrap_or(path)) || is_in(&DATA.system.certificates))
            && !is_in(&DATA.system.closed)
            && !(is_system(home) && is_within(path, home))
    }

    fn opens_for_reading(&self, program: &RunningProgram, path: &Path) -> bool {
        let ProfileAccess { read, write, settings, listed, repository } = self.profile_access();
        let is_installed = program.installations.iter().any(|folder| is_within(path, folder));
        let is_in_repository = |repository @ Repository { worktree, history }: &Repository| {
            is_within(path, history) && (!self.is_sensitive(path) || path.ends_with("config"))
                || is_within(path, worktree)
                    && (!self.is_sensitive(path) || program.is_git() && repository.is_in_index(path) == Some(true))
        };
        is_installed && !self.is_sensitive(package_folder(path).unwrap_or(path))
            || read.iter().chain(write).any(|place| place.holds(path))
            || repository.as_ref().is_some_and(is_in_repository)
            || settings.iter().any(|place| place.path() == Some(path)) && !develop::holds_credentials(path)
            || listed.iter().any(|folder| folder == path) && path.is_dir()
    }

    fn opens_for_writing(&self, path: &Path) -> bool {
        // A tool that may write a linked worktree may also commit in it, although the git folder is elsewhere.
        let is_history = |Repository { worktree, history }: &Repository| {
            path.strip_prefix(history)
                .is_ok_and(|rest| self.check(&Need::Write(worktree.join(".git").join(rest))).is_allowed())
        };
        let ProfileAccess { write, repository, .. } = self.profile_access();
        write.iter().any(|place| place.holds(path)) || repository.as_ref().is_some_and(is_history)
    }

    fn check_package(&self, path: &Path, need: fn(PathBuf) -> Need) -> Verdict {
        package_folder(path).map_or(Verdict::Ask, |folder| self.check(&need(folder.into())))
    }

    /// Whether `program` is known to do without `need`.
    pub fn is_optional(&self, program: &RunningProgram, need: &Need) -> bool {
        let any =
            |patterns: &[Pattern], path| patterns.iter().any(|pattern| pattern.resolve(self.project()).holds(path));
        program.optional.iter().copied().chain([&DATA.system.optional]).any(|optional| match need {
            Need::Read(path) => any(&optional.read, path),
            Need::Write(path) => any(&optional.write, path),
            Need::Net(to) if program.args.iter().any(|arg| arg.contains(&to.host)) => false,
            Need::Net(to) => {
                optional.net.iter().any(|host| Endpoint::parse(host).is_ok_and(|host| host.reach(to).is_some()))
            }
            _ => false,
        })
    }

    /// The variables that a program starts with unless the tool has set them. `cwd` is resolved.
    pub fn program_variables(&self, cwd: &Path, temp: &Path) -> Vec<(String, String)> {
        let registries = DATA.develop.registry_variables.iter().filter(|_| self.develops() || self.is_server());
        let names =
            self.granted_profiles().flat_map(|profile| &profile.inherit).chain(&DATA.system.inherit).chain(registries);
        let inherited = names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        let inherited = inherited.filter(|(name, value)| !develop::is_credential(name, value));
        let set = self.granted_profiles().flat_map(|profile| profile.set.clone());
        // A cache that may not be written moves to the temp folder, so that a tool that only reads is never asked.
        let caches = DATA.caches.iter().filter_map(|(name, place)| {
            let usual = place.expand(cwd, &self.project().dirs.home);
            let moved = temp.join(usual.file_name()?).to_string_lossy().into_owned();
            let is_writable = self
                .check_program(&RunningProgram::default(), &Need::Write(self.project().resolve(&usual)))
                .is_allowed();
            (!is_writable).then(|| (name.clone(), moved))
        });
        inherited.chain(set).chain(caches).collect()
    }

    fn granted_profiles(&self) -> impl Iterator<Item = &'static Profile> {
        let is_held = |name: &String| self.check(&Need::Run(name.clone())).is_allowed();
        DATA.profiles.iter().filter(move |profile| profile.programs.iter().any(is_held))
    }

    pub(crate) fn find_profile_access(&self) -> ProfileAccess {
        let (project, mut profile_access) = (self.project(), ProfileAccess::default());
        // Skip a path that resolves to a credential, or to the home folder or above. A link can lead anywhere, and
        // names beneath these paths are not checked for credentials.
        let is_safe = |path: &Path| !project.dirs.home.starts_with(path) && !is_sensitive_name(path);
        let places = |patterns: &'static [Pattern]| patterns.iter().map(|pattern| pattern.resolve(project));
        let safe = |patterns| places(patterns).filter(|place| place.path().is_some_and(is_safe));
        for profile in self.granted_profiles() {
            profile_access.read.extend(safe(&profile.read));
            profile_access.write.extend(safe(&profile.write).filter(|_| !self.is_server()));
            profile_access.settings.extend(places(&profile.settings));
            if profile.repository {
                profile_access.repository = Repository::around(project);
            }
        }
        if self.develops() {
            profile_access.write.extend(safe(&DATA.develop.write));
            profile_access.settings.extend(places(&DATA.develop.settings));
            // Bundlers list each folder above the project, in search of its settings.
            profile_access.listed.extend(project.root.ancestors().map(Path::to_owned));
        }
        // Programs search `PATH` by listing its folders, and open a store's parent folder to sync their changes.
        let above_stores = profile_access.write.iter().filter_map(|place| place.path()?.parent().map(Path::to_owned));
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let search_path = std::env::split_paths(&search_path).filter(|folder| folder.is_absolute());
        let folders = search_path.map(|folder| resolve_path(&folder)).chain(above_stores);
        profile_access.listed.extend(folders.filter(|folder| is_safe(folder)).chain(["/".into()]));
        profile_access
            .settings
            .retain(|place| place.path().is_some_and(|path| path.ends_with(".npmrc") || is_safe(path)));
        profile_access
    }
}

fn is_system(path: &Path) -> bool {
    DATA.system.read.iter().any(|folder| is_within(path, folder))
}

/// The profile that matches the file's name, wherever the file is. It is used only to choose prompts and optional
/// needs, and grants no access.
fn profile_of(file: &Path) -> Option<&'static Profile> {
    profile(file.file_name()?.to_str()?)
}

/// The outermost folder of installed packages that holds `path`.
fn package_folder(path: &Path) -> Option<&Path> {
    path.ancestors()
        .filter(|folder| {
            folder.file_name().is_some_and(|name| DATA.package_folders.iter().any(|known| name == &**known))
        })
        .last()
}

fn subcommand<'a>(profile: &Profile, args: &'a [String]) -> Option<&'a String> {
    let mut words = args.iter().skip(1);
    loop {
        match words.next()? {
            option if profile.options_with_value.contains(option) => _ = words.next(),
            option if option.starts_with('-') => {}
            word => return Some(word),
        }
    }
}
