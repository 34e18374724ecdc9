//! Persistent storage for opencode 2 plugins: JSON values by key, kept separately for each plugin file.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolhost_policy::{UserDirs, digest, with_lock, write_atomic};

const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: usize = 16 << 20;

/// What `runtime-js/src/formats/opencode2.ts` sends.
#[derive(Debug, Deserialize)]
pub struct StorageRequest {
    /// The URL of the plugin, since several can share a sandbox.
    pub file: url::Url,
    pub operation: StorageOperation,
}

/// One use of a plugin's storage.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StorageOperation {
    /// Returns a list that holds the value, or an empty list.
    Get(String),
    Set(String, Value),
    Remove(String),
    /// Returns the keys with this prefix, in order, each with its value.
    Scan(String),
}

/// Why a plugin's storage cannot be used. It is left as it was.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the plugin's storage in {}: {cause}", file.display())]
pub struct PluginStorageError {
    file: PathBuf,
    cause: io::Error,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    version: u32,
    /// The plugin's path, for a person who opens the file, whose own name is a digest.
    plugin: String,
    values: BTreeMap<String, Value>,
}

impl StorageOperation {
    /// Runs the operation on `plugin`'s storage. Storage is keyed by path, because a plugin could claim another's id.
    pub fn perform(self, plugin: &Path, dirs: &UserDirs) -> Result<Value, PluginStorageError> {
        let name = digest(&[plugin.as_os_str().as_encoded_bytes()]);
        let file = dirs.data.join("plugins").join(&name[..32]).with_extension("json");
        let change = |edit: &dyn Fn(&mut BTreeMap<String, Value>)| {
            with_lock(&file, || {
                let mut values = read(&file)?;
                edit(&mut values);
                write(&file, &Stored { version: FORMAT_VERSION, plugin: plugin.display().to_string(), values })
            })?
            .map(|()| Value::Null)
        };
        let outcome = match self {
            Self::Get(key) => read(&file).map(|mut values| Value::from_iter(values.remove(&key))),
            Self::Scan(prefix) => read(&file).map(|values| {
                values.iter().filter(|(key, _)| key.starts_with(&prefix)).map(|entry| json!(entry)).collect()
            }),
            Self::Set(key, value) => change(&|values| drop(values.insert(key.clone(), value.clone()))),
            Self::Remove(key) => change(&|values| drop(values.remove(&key))),
        };
        outcome.map_err(|cause| PluginStorageError { file, cause })
    }
}

fn read(file: &Path) -> io::Result<BTreeMap<String, Value>> {
    let stored: Stored = match std::fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        bytes => serde_json::from_slice(&bytes?)?,
    };
    match stored.version {
        FORMAT_VERSION => Ok(stored.values),
        _ => Err(io::Error::other("a newer toolhost wrote it; upgrade this one")),
    }
}

fn write(file: &Path, stored: &Stored) -> io::Result<()> {
    let bytes = serde_json::to_vec(stored)?;
    if bytes.len() > MAX_BYTES {
        return Err(io::Error::other(format!("it would be over the limit of {} MB", MAX_BYTES >> 20)));
    }
    write_atomic(file, &bytes)
}
