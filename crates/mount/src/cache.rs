//! Caches a server's capabilities, instructions and lists on disk, so that it can be listed without being started.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rmcp::model::ServerCapabilities;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolhost_core::Host;
use toolhost_core::mask::Masker;
use toolhost_files::{Observation, content_hash, read_cached, sweep_cache, write_cached};
use toolhost_policy::{Server, ServerKind, Variable};

/// What a server last reported about itself.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct Description {
    pub capabilities: ServerCapabilities,
    pub instructions: Option<String>,
    /// Keyed by [`Entry::KEY`](super::lists::Entry::KEY). A list that the server has never given is absent.
    pub lists: BTreeMap<String, Vec<Value>>,
}

/// One server's [`Description`], in memory and on disk.
pub struct Cache {
    file: PathBuf,
    /// A hash of everything that the description is likely to depend on. A saved description with another key is
    /// ignored.
    key: u128,
    masker: Arc<Masker>,
    description: Mutex<Option<Description>>,
}

impl Cache {
    pub fn open(host: &Host, name: &str, server: &Server) -> Self {
        let project = host.project();
        let file_name = content_hash(format!("{:?}", (&project.root, name)).as_bytes());
        let (file, key) = (project.dirs.cache.join(format!("servers/{file_name:032x}")), key_of(server));
        let saved = read_cached::<(u128, String)>(&file).filter(|(saved_key, _)| *saved_key == key);
        let description = Mutex::new(saved.and_then(|(_, json)| serde_json::from_str(&json).ok()));
        Self { file, key, masker: host.masker().clone(), description }
    }

    /// `None` until the server has listed its tools once.
    pub fn get(&self) -> MutexGuard<'_, Option<Description>> {
        self.description.lock()
    }

    /// Applies `change`. If the description changed, saves it and returns true.
    pub fn update(&self, change: impl FnOnce(&mut Description)) -> bool {
        let mut known = self.get();
        let before = known.clone();
        change(known.get_or_insert_default());
        let has_changed = *known != before;
        if has_changed {
            write_cached(&self.file, &(self.key, self.masker.json(&json!(*known).to_string())));
            sweep_cache(self.file.parent().unwrap_or(&self.file));
        }
        has_changed
    }
}

/// Hashes the settings, the variables in them, and the files that the command names, so that editing a script
/// invalidates the cache.
fn key_of(server: &Server) -> u128 {
    // Reading a secret could ask the person to unlock the keychain.
    let mut without_secrets = |variable: Variable<'_>| match variable {
        Variable::Env(name) => Ok(std::env::var(name).ok()),
        Variable::Secret(_) => Ok(Some(String::new())),
    };
    let texts: Vec<_> = server.templates().map(|template| template.render(&mut without_secrets).ok()).collect();
    let files: Vec<_> = match &server.kind {
        ServerKind::Local(local) => {
            let named = texts[..=local.args.len()].iter().flatten().map(|word| local.cwd.join(word));
            named.filter(|path| path.is_file()).map(|path| Observation::stamp(&path)).collect()
        }
        ServerKind::Remote(_) => Vec::new(),
    };
    content_hash(format!("{:?}", (env!("CARGO_PKG_VERSION"), server, texts, files)).as_bytes())
}
