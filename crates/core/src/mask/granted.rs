//! Masks whatever is granted in a project before any call, so that a secret is also hidden where a tool merely comes
//! across it, as in a log file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use toolhost_files::Observation;
use toolhost_policy::{Need, Policy, Server, Template, is_sensitive_name};

use super::Masker;
use super::credentials::variables_like;
use crate::secrets::Secrets;

/// A locked keychain may wait for a person. Going on is safe, since no tool can read from it until it is unlocked.
const KEYCHAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Tracks which granted secrets have been added to the masker.
#[derive(Default)]
pub struct GrantedSecrets(Mutex<Option<Seen>>);

struct Seen {
    policy: Arc<Policy>,
    /// The files that the secrets came from.
    files: Vec<Observation>,
    /// Fires once the stored secrets are masked too.
    loaded: CancellationToken,
}

impl GrantedSecrets {
    /// Adds the granted secrets to `masker`, unless the policy, the granted files and the stored secrets are unchanged.
    pub async fn mask(&self, policy: &Arc<Policy>, secrets: &Secrets, masker: &Arc<Masker>) {
        let loading = {
            let seen = &mut *self.0.lock();
            seen.take_if(|seen| !Arc::ptr_eq(&seen.policy, policy) || !seen.files.iter().all(Observation::is_current));
            let Seen { loaded, .. } = seen.get_or_insert_with(|| Seen::load(policy, secrets, masker));
            (!loaded.is_cancelled()).then(|| loaded.clone())
        };
        if let Some(loaded) = loading {
            Box::pin(loaded.cancelled_owned()).await;
        }
    }
}

impl Seen {
    fn load(policy: &Arc<Policy>, secrets: &Secrets, masker: &Arc<Masker>) -> Self {
        let config = policy.config();
        let headers = config.providers.iter().flat_map(|provider| &provider.headers).map(|(_, value)| value);
        let configured = headers.chain(config.servers.values().flat_map(Server::templates)).flat_map(Template::needs);
        let (mut keys, mut files) = (BTreeSet::new(), Vec::new());
        for need in &configured.chain(policy.all_grants().cloned()).collect::<BTreeSet<_>>() {
            match need {
                Need::Env(pattern) => {
                    variables_like(pattern).iter().for_each(|(name, value)| masker.add_variable(name, value))
                }
                Need::Read(path) | Need::Write(path) if is_sensitive_name(path) => {
                    for file in with_entries(path) {
                        files.push(Observation::stamp(&file));
                        masker.add_file(&file);
                    }
                }
                Need::Secret(key) => drop(keys.insert(key.clone())),
                _ => {}
            }
        }

        let loaded = CancellationToken::new();
        let done = loaded.clone().drop_guard();
        if !keys.is_empty() {
            files.push(Observation::stamp(secrets.file()));
            let (secrets, masker) = (secrets.clone(), masker.clone());
            let reading = tokio::task::spawn_blocking(move || mask_stored(&keys, &secrets, &masker));
            tokio::spawn(async move {
                tokio::time::timeout(KEYCHAIN_TIMEOUT, reading).await.ok();
                drop(done);
            });
        }
        Self { policy: policy.clone(), files, loaded }
    }
}

/// A grant may name a folder, such as `~/.aws`.
fn with_entries(path: &Path) -> impl Iterator<Item = PathBuf> {
    path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).chain([path.to_owned()])
}

/// Masks the stored secrets that match `patterns`. Read errors are ignored here, and reported to the tool that asks.
fn mask_stored(patterns: &BTreeSet<String>, secrets: &Secrets, masker: &Masker) {
    // A key that only a variable supplies is known by that variable's spelling alone.
    let is_granted = |key: &String| {
        let variable = Secrets::variable(key);
        patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => variable.starts_with(&Secrets::variable(start)),
            None => variable == Secrets::variable(pattern),
        })
    };
    for key in secrets.list().unwrap_or_default().into_iter().map(|(key, _)| key).filter(is_granted) {
        secrets.get(&key).into_iter().flatten().for_each(|value| masker.add(&value));
    }
}
