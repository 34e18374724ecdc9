//! What one sandbox may do: its grants, what is free, and what no grant opens.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::config::{ServerKind, Settings};
use crate::develop;
use crate::endpoint::{Endpoint, Reach};
use crate::names::{FoldedPath, is_harmless_variable};
use crate::need::{Grants, Need};
use crate::programs::ProfileAccess;
use crate::project::{Folder, Project};
use crate::protected::{Protected, Unwritable};
use crate::read_scope::{ReadScope, granted_by, stores};
use crate::server_folders::ServerFolders;
use crate::verdict::{Verdict, Waiver};

/// What determines a sandbox's capabilities besides its grants: its code, its server and its temp folder.
#[derive(Clone, Debug, Default)]
pub struct SandboxInfo {
    /// The sandbox's own tool or hook files, both as listed and as resolved. Their imports are left out, since
    /// importing a file must not grant access to it.
    pub own_code: Vec<PathBuf>,
    /// Every local module that any tool or hook imports, resolved, and the paths that decide where those imports lead.
    pub all_code: Arc<[PathBuf]>,
    /// The name of the mounted server, if these capabilities are for one.
    pub server: Option<String>,
    /// Its private temp folder, resolved.
    pub temp: PathBuf,
}

/// Decides the needs of one sandbox.
#[derive(Clone, Debug)]
pub struct Capabilities {
    grants: Grants,
    waivers: Grants,
    reads: ReadScope,
    writes: Vec<PathBuf>,
    /// Computed when a program first needs it.
    profile_access: OnceLock<ProfileAccess>,
    context: Arc<Context>,
}

/// The inputs that do not depend on grants, shared between clones.
#[derive(Debug)]
struct Context {
    folders: Vec<Folder>,
    project: Arc<Project>,
    all_code: Arc<[PathBuf]>,
    own_code: Vec<PathBuf>,
    scripts: Vec<PathBuf>,
    sensitive: Vec<PathBuf>,
    /// Computed at the first write, which most tools never make. Index 1 is the set that applies under `--develop`.
    protected: [OnceLock<Protected>; 2],
}

impl Capabilities {
    pub(crate) fn new(
        project: &Arc<Project>,
        folders: &[Folder],
        settings: &Settings,
        grants: Grants,
        sandbox_info: &SandboxInfo,
    ) -> Self {
        let mut reads = ReadScope::closed(project);
        reads.temp = sandbox_info.temp.clone();
        reads.sensitive = settings.sensitive.iter().map(|path| FoldedPath::new(path)).collect();
        reads.free.extend((!project.fell_back_to_home).then(|| project.root.clone()));
        reads.free.extend(
            settings
                .config
                .vault
                .clone()
                .filter(|vault| !vault.starts_with(&project.root) || project.fell_back_to_home),
        );
        sandbox_info.own_code.iter().for_each(|file| reads.free_code(file, project, folders));
        reads.sensitive.push(FoldedPath::new(&ServerFolders::parent(project)));
        if let Some((name, server)) =
            sandbox_info.server.as_ref().and_then(|name| settings.config.servers.get_key_value(name))
            && let ServerKind::Local(local) = &server.kind
        {
            reads.server = Some(local.folders.clone());
            for need in &settings.server_grants[name] {
                if let Need::Read(script) = need {
                    reads.free_code(script, project, folders);
                }
            }
        }
        let context = Arc::new(Context {
            project: project.clone(),
            folders: folders.to_vec(),
            all_code: sandbox_info.all_code.clone(),
            own_code: sandbox_info.own_code.clone(),
            scripts: [&settings.scripts[..], &settings.server_scripts].concat(),
            sensitive: settings.sensitive.clone(),
            protected: Default::default(),
        });
        Self {
            grants: Grants::default(),
            waivers: Grants::default(),
            reads,
            writes: Vec::new(),
            profile_access: OnceLock::new(),
            context,
        }
        .adding(grants)
    }

    /// These capabilities and `more`.
    pub fn with(&self, more: impl IntoIterator<Item = Need>) -> Capabilities {
        self.clone().adding(more)
    }

    /// These capabilities, less what a person chose to go on without.
    pub fn waiving(mut self, waivers: Grants) -> Self {
        let paths =
            waivers.iter().filter_map(|need| if let Need::Read(path) = need { Some(path.clone()) } else { None });
        self.reads.waived.extend(paths);
        self.waivers.extend(waivers);
        self
    }

    fn adding(mut self, more: impl IntoIterator<Item = Need>) -> Self {
        self.profile_access.take();
        let mut more: Vec<Need> = more.into_iter().collect();
        if more.contains(&Need::Develop) {
            more.extend(develop::implied_grants(&self.context.project));
        }
        for need in more.into_iter().filter(|need| self.grants.insert(need.clone())) {
            if let Need::Read(path) | Need::Write(path) = &need {
                self.reads.granted.push(path.clone());
            }
            if let Need::Write(path) = need {
                self.writes.push(path);
            }
        }
        self
    }

    /// Decides one need. Paths are absolute, with symlinks resolved.
    pub fn check(&self, need: &Need) -> Verdict {
        let verdict = self.check_grants(need);
        // A grant that is narrower than a waiver overrides it.
        let has_exception = |waiver: &Need| {
            let mut grants = self.grants.iter();
            grants.any(|grant| grant.covers(need) && waiver.forbids(grant) && !grant.covers(waiver))
        };
        let applies = |waiver: &Need| waiver.forbids(need) && !(verdict.is_allowed() && has_exception(waiver));
        match (need, verdict) {
            (Need::Read(_), _) | (Need::Write(_), Verdict::Free) | (_, Verdict::Waived(_)) => verdict,
            _ if self.waivers.iter().any(applies) => Verdict::CHOSEN,
            _ => verdict,
        }
    }

    fn check_grants(&self, need: &Need) -> Verdict {
        match need {
            Need::Read(path) => self.reads.check(path),
            Need::Write(path) => self.check_write(path),
            Need::Env(name) if is_own_credential(name) => Verdict::ungrantable(OWN_CREDENTIAL),
            Need::Env(name) if is_harmless_variable(name) => Verdict::Free,
            _ if self.grants.covers(need) => Verdict::Granted,
            _ => Verdict::Ask,
        }
    }

    /// [`check`](Self::check) for a socket whose owner resolves the host name itself. A wildcard grant covers only
    /// public addresses, which cannot be enforced on such a socket, so it is enough only for a literal public address.
    pub fn check_socket(&self, need: &Need) -> Verdict {
        let is_unchecked = |to: &Endpoint| {
            self.reach(to).is_some_and(|reach| to.address().map_or(reach != Reach::Named, |ip| !reach.admits(ip)))
        };
        match (need, self.check(need)) {
            (Need::Net(endpoint), Verdict::Granted) if is_unchecked(endpoint) => Verdict::Ask,
            (_, verdict) => verdict,
        }
    }

    /// Whether these allow all that `earlier` allowed.
    pub fn includes(&self, earlier: &Capabilities) -> bool {
        earlier.grants.iter().all(|need| self.grants.contains(need) || self.check(need).is_allowed())
            && self.waivers.iter().all(|need| earlier.waivers.contains(need) || earlier.allows_none_of(need))
    }

    /// Whether all that `waiver` forbids is undecided here, so that it takes nothing away.
    fn allows_none_of(&self, waiver: &Need) -> bool {
        // A folder may hold files that are free.
        let is_folder = matches!(waiver, Need::Read(path) | Need::Write(path) if path.is_dir());
        !is_folder
            && self.check_lookup(waiver) == Verdict::Ask
            && !self.grants.iter().any(|grant| waiver.forbids(grant))
    }

    /// Whether these are the capabilities of a mounted server, which has package stores of its own.
    pub(crate) fn is_server(&self) -> bool {
        self.reads.server.is_some()
    }

    fn check_write(&self, path: &Path) -> Verdict {
        let folded = FoldedPath::new(path);
        if let Some(verdict) = self.reads.fixed_verdict(path, &folded) {
            return verdict;
        }
        if let Some(own) = self.reads.server.as_ref().filter(|own| own.holds(path)) {
            return if own.is_writable(path) { Verdict::Free } else { Verdict::ungrantable("toolhost manages it") };
        }
        let protected = self.protected();
        if let Some(why) = protected.unwritable.why(&folded) {
            return Verdict::ungrantable(why);
        }
        // Moving a credential to an ordinary name would open it to reading.
        let depths =
            [self.reads.sensitive_depth(&folded), folded.protected_depth(), folded.depth_within(&protected.folded)];
        granted_by(&self.writes, path, depths.into_iter().max().flatten())
    }

    /// Decides removing a whole folder, renaming from or onto one, or putting a link in its place.
    pub fn check_tree(&self, dir: &Path) -> Verdict {
        let whole = Need::Write(dir.to_owned());
        let verdict = self.check(&whole);
        if matches!(verdict, Verdict::Free | Verdict::Waived(_)) {
            return verdict;
        }
        if self.waivers.iter().any(|waiver| whole.covers(waiver)) {
            return Verdict::CHOSEN;
        }
        let (folded, protected) = (FoldedPath::new(dir), self.protected());
        let is_beneath = |path: &Path| FoldedPath::new(path).within(&folded);
        let Unwritable { audit_log, cache } = &protected.unwritable;
        if self.stores().iter().chain([audit_log, cache]).any(|path| is_beneath(path)) {
            return Verdict::ungrantable("it holds toolhost's own records");
        }
        let mut beneath =
            protected.paths.iter().zip(&protected.folded).filter(|(_, f)| f.within(&folded) && **f != folded);
        if beneath.any(|(path, _)| !self.check_write(path).is_allowed()) {
            return Verdict::ungrantable("it holds tools, hooks or configuration, which are granted one by one");
        }
        match folded.holds_protected_names() && verdict == Verdict::Granted {
            true => granted_by(&self.writes, dir, Some(folded.depth())),
            false => verdict,
        }
    }

    /// How `endpoint` is granted, if it is.
    pub fn reach(&self, endpoint: &Endpoint) -> Option<Reach> {
        let reaches = self.grants.iter().filter_map(|need| match need {
            Need::Net(granted) => granted.reach(endpoint),
            _ => None,
        });
        reaches.max_by_key(|reach| *reach == Reach::Named)
    }

    pub(crate) fn project(&self) -> &Project {
        &self.context.project
    }

    /// Everything that was granted.
    pub fn grants(&self) -> &Grants {
        &self.grants
    }

    /// The part that decides reads.
    pub fn read_scope(&self) -> &ReadScope {
        &self.reads
    }

    /// [`check`](Self::check) for a DNS lookup. A grant for any port of the host allows it.
    pub fn check_lookup(&self, need: &Need) -> Verdict {
        let Need::Net(Endpoint { host, .. }) = need else { return self.check(need) };
        let decided = self.grants.iter().chain(&self.waivers);
        let ports = decided.filter_map(|need| if let Need::Net(endpoint) = need { Some(endpoint.port) } else { None });
        let verdicts = ports.map(|port| self.check(&Need::Net(Endpoint { host: host.clone(), port })));
        verdicts
            .filter(|verdict| *verdict != Verdict::Ask)
            .max_by_key(|verdict| verdict.is_allowed())
            .unwrap_or(Verdict::Ask)
    }

    /// The undecided writes that [`check_tree`](Self::check_tree) needs besides that of `dir` itself.
    pub fn protected_beneath(&self, dir: &Path) -> Vec<Need> {
        let (folded, protected) = (FoldedPath::new(dir), self.protected());
        let beneath = protected.paths.iter().zip(&protected.folded).filter(|(_, f)| f.within(&folded) && **f != folded);
        beneath.map(|(path, _)| Need::Write(path.clone())).filter(|need| self.check(need) == Verdict::Ask).collect()
    }

    /// Whether `--develop` is granted.
    pub fn develops(&self) -> bool {
        self.grants.contains(&Need::Develop)
    }

    pub(crate) fn is_sensitive(&self, path: &Path) -> bool {
        self.reads.sensitive_depth(&FoldedPath::new(path)).is_some()
    }

    pub(crate) fn profile_access(&self) -> &ProfileAccess {
        self.profile_access.get_or_init(|| self.find_profile_access())
    }

    fn protected(&self) -> &Protected {
        self.context.protected(self.develops())
    }

    /// toolhost's data and state folders, which no tool may read or write.
    pub fn stores(&self) -> Vec<PathBuf> {
        stores(&self.context.project)
    }
}

impl Context {
    fn protected(&self, develops: bool) -> &Protected {
        self.protected[usize::from(develops)].get_or_init(|| {
            let (configured, code) =
                (self.scripts.iter().chain(&self.sensitive), self.all_code.iter().chain(&self.own_code));
            Protected::new(&self.project, &self.folders, configured, code, develops)
        })
    }
}

const OWN_CREDENTIAL: &str = "it is one of toolhost's own credentials";

fn is_own_credential(variable: &str) -> bool {
    variable.starts_with("TOOLHOST_") && crate::names::looks_secret(variable)
}

/// Why no grant can give `need`, if none can.
pub(crate) fn never_grantable(need: &Need, project: &Project) -> Option<&'static str> {
    let path = match need {
        Need::Read(path) | Need::Write(path) => path,
        Need::Env(name) => return is_own_credential(name).then_some(OWN_CREDENTIAL),
        _ => return None,
    };
    let folded = FoldedPath::new(path);
    match ReadScope::closed(project).fixed_verdict(path, &folded) {
        Some(Verdict::Waived(Waiver::Ungrantable(why))) => Some(why),
        _ if matches!(need, Need::Write(_)) => Unwritable::new(project).why(&folded),
        _ => None,
    }
}
