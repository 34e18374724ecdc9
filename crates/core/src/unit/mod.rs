//! A unit is what capabilities are given to: the files that share one sandbox, or one native tool or server.

mod description;
mod hints;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use toolhost_files::{Vault, content_hash};
use toolhost_policy::{Capabilities, Grants, Need, NeedError, Policy, SandboxInfo, Source, StoredFor, Verdict, Waiver};
use toolhost_protocol::{Flavor, Hint};

pub use self::description::FileDescription;
use self::hints::need_behind;
pub use self::hints::without_redundant;
use crate::secrets::Secrets;
use crate::temp::{NAME_DIGITS, PREFIX};

/// A longer prompt would not be read. The rest is asked when it happens.
const MAX_ANTICIPATED_NEEDS: usize = 40;

/// One file, native tool or server in a unit.
#[derive(Clone)]
pub struct Member {
    pub source: Source,
    /// How prompts name it.
    pub label: String,
    pub tools: Vec<String>,
    pub file: Option<Arc<FileDescription>>,
    /// What the newest attempt to load the file was refused, even if that made it fail.
    pub refused: Vec<Need>,
}

impl Member {
    /// A member that has no loaded file.
    pub fn new(source: Source, label: String, tools: Vec<String>) -> Self {
        Self { source, label, tools, file: None, refused: Vec::new() }
    }
}

/// Members that share one set of capabilities, under one version of the policy.
pub struct Unit {
    pub policy: Arc<Policy>,
    /// Never empty. All hold the same grants.
    pub members: Vec<Member>,
    pub grants: Grants,
    all_code: Arc<[PathBuf]>,
    /// Seeds the name of the temp folder, so that nobody can predict it.
    salt: String,
    capabilities: OnceLock<Arc<Capabilities>>,
    key: OnceLock<u128>,
}

impl Unit {
    pub fn new(
        salt: &str,
        policy: &Arc<Policy>,
        members: Vec<Member>,
        grants: Grants,
        all_code: &Arc<[PathBuf]>,
    ) -> Self {
        let (policy, all_code, salt) = (policy.clone(), all_code.clone(), salt.to_owned());
        Self { policy, members, grants, all_code, salt, capabilities: OnceLock::new(), key: OnceLock::new() }
    }

    /// The same members under `policy`, with the grants that they all share, plus `more`.
    pub fn under(&self, policy: &Arc<Policy>, more: &Grants) -> Self {
        let mut each = self.members.iter().map(|member| policy.grants(&member.source, &member.tools));
        let first = each.next().unwrap_or_default();
        let mut shared = each.fold(first, |shared, own| shared.into_iter().filter(|need| own.contains(need)).collect());
        shared.extend(more.iter().cloned());
        Self::new(&self.salt, policy, self.members.clone(), shared, &self.all_code)
    }

    /// A copy with no grants, and a fresh temp folder.
    pub fn for_replay(&self) -> Self {
        let salt = rand::random::<u64>().to_string();
        Self::new(&salt, &self.policy, self.members.clone(), Grants::default(), &self.all_code)
    }

    /// The needs that a person has waived for any member.
    pub fn waivers(&self) -> Grants {
        self.members.iter().flat_map(|member| self.policy.waivers(&member.source)).collect()
    }

    /// Whether some tool imports this file, or writing it would change where one of a tool's imports resolves.
    pub fn is_code_of_a_tool(&self, file: &Path) -> bool {
        self.all_code.iter().any(|code| code == file)
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<FileDescription>> {
        self.members.iter().filter_map(|member| member.file.as_ref())
    }

    /// Equal for two units exactly when one sandbox can serve both. Other grants are checked as they are used.
    pub fn key(&self) -> u128 {
        *self.key.get_or_init(|| {
            let versions: Vec<_> = self.files().map(|file| file.version).collect();
            let held: Vec<_> = self.grants.iter().filter(|need| matches!(need, Need::Env(_))).collect();
            let config = self.policy.config();
            content_hash(format!("{versions:?}{held:?}{:?}{}", config.vault, config.limits.memory_mb).as_bytes())
        })
    }

    /// Whether a new sandbox could behave differently from one that has served calls.
    pub fn keeps_state(&self) -> bool {
        self.files().any(|file| file.manifest.keeps_state)
    }

    pub fn flavor(&self) -> Flavor {
        self.files().map(|file| file.manifest.flavor).max().unwrap_or_default()
    }

    pub fn temp(&self) -> PathBuf {
        let name = content_hash(format!("{}{}", self.salt, self.members[0].label).as_bytes()) as u64;
        toolhost_policy::resolve_path(&std::env::temp_dir()).join(format!("{PREFIX}{name:0NAME_DIGITS$x}"))
    }

    pub fn vault(&self) -> Option<Vault> {
        self.policy.config().vault.clone().map(Vault::new)
    }

    pub fn capabilities(&self) -> &Arc<Capabilities> {
        self.capabilities.get_or_init(|| {
            let listed = self.members.iter().filter_map(|member| match &member.source {
                Source::File { path, .. } => Some([path.clone(), toolhost_policy::resolve_path(path)]),
                _ => None,
            });
            let sandbox_info = SandboxInfo {
                own_code: listed.flatten().collect(),
                all_code: self.all_code.clone(),
                server: if let Source::Server(name) = &self.members[0].source { Some(name.clone()) } else { None },
                temp: self.temp(),
            };
            Arc::new(self.policy.capabilities(self.grants.clone(), &sandbox_info).waiving(self.waivers()))
        })
    }

    /// Whether a sandbox holds this variable of the host's. Secrets passed by variable go only through `ctx.secrets`.
    pub fn holds_variable(&self, name: &str) -> bool {
        !Secrets::is_secret_variable(name) && self.capabilities().check(&Need::Env(name.into())).is_allowed()
    }

    /// The variables that are granted by name and that the host was not given. A grant for every tool counts only where
    /// the code names the variable.
    pub fn unset_variables(&self) -> Vec<&str> {
        let is_for_this = |need: &Need, name: &String| {
            let is_named = self.files().map(|file| &file.manifest).any(|manifest| {
                manifest.variables.contains(name)
                    || manifest.hints.iter().any(|hint| matches!(hint, Hint::Variable(named) if named == name))
            });
            let standing = self.policy.explain(&self.members[0].source, &self.members[0].tools);
            is_named
                || standing.iter().any(|(granted, _, stored)| granted == need && *stored != Some(StoredFor::Folder))
        };
        let unset = self.grants.iter().filter_map(|need| match need {
            Need::Env(name) if !name.ends_with('*') && std::env::var_os(name).is_none() && is_for_this(need, name) => {
                Some(name.as_str())
            }
            _ => None,
        });
        unset.collect()
    }

    /// What the files were refused while loading, and is still undecided.
    pub fn refused_at_load(&self) -> Vec<Need> {
        self.went_without_at_load(Verdict::Ask)
    }

    /// What the files were refused while loading, because a person waived it.
    pub fn waived_at_load(&self) -> Vec<Need> {
        self.went_without_at_load(Verdict::Waived(Waiver::Chosen))
    }

    fn went_without_at_load(&self, verdict: Verdict) -> Vec<Need> {
        let refused = self.members.iter().flat_map(|member| &member.refused);
        let refused = refused.filter(|need| matches!(need, Need::Env(_) | Need::Read(_)));
        refused.filter(|need| self.capabilities().check(need) == verdict).cloned().collect()
    }

    /// The needs in the tools' own `permissions`.
    pub fn declared(&self) -> Vec<Need> {
        let lists = self.files().flat_map(|file| &file.manifest.tools).filter_map(|tool| tool.permissions.as_deref());
        lists.flat_map(|json| parse_permissions(json, &self.policy).unwrap_or_default()).collect()
    }

    /// The needs that the files declare, were refused while loading, or hint at, except those that the unit or `more`
    /// already covers.
    pub fn anticipated(&self, more: &Grants) -> Vec<Need> {
        let hints = self.files().flat_map(|file| &file.manifest.hints);
        let hinted = hints.filter_map(|hint| need_behind(hint, &self.policy, &self.grants));
        let capabilities = self.capabilities().with(more.iter().cloned());
        let all: Grants =
            self.declared().into_iter().chain(self.refused_at_load()).chain(hinted).map(as_enforced).collect();
        let is_open = |need: &&Need| match need {
            Need::Env(name) if !name.ends_with('*') && std::env::var_os(name).is_none() => false,
            _ if self.members.iter().any(|member| self.policy.is_refused(&member.source, need)) => false,
            _ => capabilities.check(need) == Verdict::Ask,
        };
        without_redundant(all.iter().filter(is_open).take(MAX_ANTICIPATED_NEEDS).cloned().collect(), &capabilities)
    }
}

/// Where the kernel cannot confine a program, only full access would run it, so that is what a prompt asks for.
fn as_enforced(need: Need) -> Need {
    match need {
        Need::Run(program) if toolhost_confine::obstacle().is_some() => Need::Unconfined(program),
        other => other,
    }
}

/// What is wrong with a tool's declared `permissions`.
#[derive(Debug, thiserror::Error)]
pub enum PermissionsError {
    #[error(r#"it must hold lists of strings, as in {{ run: ["git"] }}"#)]
    Shape(#[from] serde_json::Error),
    #[error(transparent)]
    Need(#[from] NeedError),
}

/// A tool's declared `permissions`.
pub fn parse_permissions(json: &str, policy: &Policy) -> Result<Vec<Need>, PermissionsError> {
    let project = policy.project();
    let lists: BTreeMap<String, Vec<String>> = serde_json::from_str(json)?;
    let needs = lists.iter().flat_map(|(kind, texts)| {
        texts.iter().map(move |text| Need::parse(kind, text, &project.root, &project.dirs.home))
    });
    Ok(needs.collect::<Result<_, _>>()?)
}
