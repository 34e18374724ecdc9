//! Secrets: in the system's keychain where there is one, else in an owner-only file.
//!
//! Invariant: the file says where each key's current value is. So a keychain that cannot be reached gives an error
//! instead of "not set", and an older value in the other place is never used.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fmt, fs, io};

use serde::{Deserialize, Serialize};
use toolhost_policy::{UserDirs, with_lock, write_atomic};

const VERSION: u32 = 1;
const KEYCHAIN_SERVICE: &str = "toolhost";
const VARIABLE_PREFIX: &str = "TOOLHOST_SECRET_";
const MAX_KEY_BYTES: usize = 200;

/// The longest value that can be stored.
pub const MAX_SECRET_BYTES: usize = 64 << 10;

/// Where a secret is kept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Backend {
    /// Keychain, Credential Manager or the Secret Service.
    Keychain,
    /// This owner-only file.
    File(PathBuf),
    /// This variable.
    Environment(String),
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keychain => f.write_str("the system keychain"),
            Self::File(path) => write!(f, "the owner-only file {}", path.display()),
            Self::Environment(name) => write!(f, "the variable {name}"),
        }
    }
}

/// A secret cannot be read or stored. No message holds a value.
#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("a secret's key is up to {MAX_KEY_BYTES} letters, digits and `._-/:@`, such as jira.api_token")]
    Key,
    #[error("a secret's value must be text of 1 to {MAX_SECRET_BYTES} bytes")]
    Value,
    #[error(
        "cannot use the system keychain for the secret {key}: {cause}. \
         Unlock it, or keep this secret in a file with `toolhost secrets set --file {key}`"
    )]
    Keychain { key: String, cause: String },
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} is damaged at line {line}; repair it, or remove it and set your secrets again", path.display())]
    Damaged { path: PathBuf, line: usize },
    #[error("{} was written by a newer toolhost (format {version}); upgrade to use it", path.display())]
    Newer { path: PathBuf, version: u32 },
}

/// The person's secrets. Every method blocks, and the keychain may ask the person to unlock it.
#[derive(Debug, Clone)]
pub struct Secrets {
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Store<T = BTreeMap<String, Stored>> {
    version: u32,
    secrets: T,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "in", rename_all = "lowercase")]
enum Stored {
    Keychain,
    File { value: String },
}

impl Secrets {
    /// Does not touch the disk or the keychain.
    pub fn new(dirs: &UserDirs) -> Self {
        Self { path: dirs.data.join("secrets.json") }
    }

    /// The file that changes whenever a secret does.
    pub(crate) fn file(&self) -> &std::path::Path {
        &self.path
    }

    /// The variable that supplies `key`, ahead of any stored value.
    pub fn variable(key: &str) -> String {
        VARIABLE_PREFIX.to_owned() + &key.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_ascii_uppercase()
    }

    /// Whether the variable `name` supplies a secret, and so must reach no tool as a variable.
    pub fn is_secret_variable(name: &str) -> bool {
        name.starts_with(VARIABLE_PREFIX)
    }

    /// Rejects what cannot be a key.
    pub fn check_key(key: &str) -> Result<(), SecretError> {
        let valid = key.len() <= MAX_KEY_BYTES
            && key.starts_with(char::is_alphanumeric)
            && key.chars().all(|c| c.is_alphanumeric() || "._-/:@".contains(c));
        if valid { Ok(()) } else { Err(SecretError::Key) }
    }

    /// The value of `key`, if it is set.
    pub fn get(&self, key: &str) -> Result<Option<String>, SecretError> {
        Self::check_key(key)?;
        if let Some(value) = env::var_os(Self::variable(key)).filter(|value| !value.is_empty()) {
            return value.into_string().map(Some).map_err(|_| SecretError::Value);
        }
        match self.read()?.secrets.remove(key) {
            Some(Stored::File { value }) => Ok(Some(value)),
            Some(Stored::Keychain) => keychain(key, keyring::Entry::get_password),
            None => Ok(None),
        }
    }

    /// Stores `value` in the keychain, or in the file if this system has no keychain.
    pub fn set(&self, key: &str, value: &str) -> Result<Backend, SecretError> {
        if keyring::Entry::store_status().is_err() {
            return self.set_in_file(key, value);
        }
        self.put(key, value, || keychain(key, |entry| entry.set_password(value)).map(|_| Stored::Keychain))?;
        Ok(Backend::Keychain)
    }

    /// Stores `value` in the file, for hosts that run where the keychain cannot be reached.
    pub fn set_in_file(&self, key: &str, value: &str) -> Result<Backend, SecretError> {
        if let Some(Stored::Keychain) = self.put(key, value, || Ok(Stored::File { value: value.into() }))? {
            // If this fails, the old value is left behind but never read.
            _ = keychain(key, keyring::Entry::delete_credential);
        }
        Ok(Backend::File(self.path.clone()))
    }

    /// Forgets `key`, and says whether it was stored.
    pub fn remove(&self, key: &str) -> Result<bool, SecretError> {
        self.change(|secrets| {
            if let Some(Stored::Keychain) = secrets.get(key) {
                keychain(key, keyring::Entry::delete_credential)?;
            }
            Ok(secrets.remove(key).is_some())
        })
    }

    /// Each key with the place that its value comes from. A key known only from a variable is given in lower case.
    pub fn list(&self) -> Result<Vec<(String, Backend)>, SecretError> {
        let names =
            env::vars_os().filter(|(_, value)| !value.is_empty()).filter_map(|(name, _)| name.into_string().ok());
        let mut variables: Vec<String> = names.filter(|name| Self::is_secret_variable(name)).collect();
        let mut listed = BTreeMap::new();
        for (key, stored) in self.read()?.secrets {
            let backend = match (variables.iter().position(|name| *name == Self::variable(&key)), stored) {
                (Some(index), _) => Backend::Environment(variables.swap_remove(index)),
                (None, Stored::Keychain) => Backend::Keychain,
                (None, Stored::File { .. }) => Backend::File(self.path.clone()),
            };
            listed.insert(key, backend);
        }
        for name in variables {
            listed.insert(name[VARIABLE_PREFIX.len()..].to_lowercase(), Backend::Environment(name));
        }
        Ok(listed.into_iter().collect())
    }

    /// Returns where the previous value was.
    fn put(
        &self,
        key: &str,
        value: &str,
        store: impl FnOnce() -> Result<Stored, SecretError>,
    ) -> Result<Option<Stored>, SecretError> {
        Self::check_key(key)?;
        if value.is_empty() || value.len() > MAX_SECRET_BYTES {
            return Err(SecretError::Value);
        }
        self.change(|secrets| Ok(secrets.insert(key.into(), store()?)))
    }

    fn change<T>(
        &self,
        change: impl FnOnce(&mut BTreeMap<String, Stored>) -> Result<T, SecretError>,
    ) -> Result<T, SecretError> {
        let locked = || {
            let mut store = self.read()?;
            let outcome = change(&mut store.secrets)?;
            let text = serde_json::to_vec_pretty(&store).expect("the store is plain data");
            write_atomic(&self.path, &text).map_err(|cause| self.file_error(cause))?;
            Ok(outcome)
        };
        with_lock(&self.path, locked).map_err(|cause| self.file_error(cause))?
    }

    fn read(&self) -> Result<Store, SecretError> {
        let text = match fs::read_to_string(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Store { version: VERSION, secrets: BTreeMap::new() });
            }
            read => read.map_err(|cause| self.file_error(cause))?,
        };
        let text = text.trim_start_matches('\u{feff}');
        // serde's own message could quote a value.
        let damaged = |error: serde_json::Error| SecretError::Damaged { path: self.path.clone(), line: error.line() };
        match serde_json::from_str::<Store<Option<serde::de::IgnoredAny>>>(text).map_err(damaged)?.version {
            ..=VERSION => serde_json::from_str(text).map_err(damaged),
            version => Err(SecretError::Newer { path: self.path.clone(), version }),
        }
    }

    fn file_error(&self, cause: io::Error) -> SecretError {
        SecretError::File { path: self.path.clone(), cause }
    }
}

/// Runs `action` on the keychain's entry for `key`. An entry that is not there gives `None`.
fn keychain<T>(
    key: &str,
    action: impl FnOnce(&keyring::Entry) -> keyring::Result<T>,
) -> Result<Option<T>, SecretError> {
    let failed = |cause: &keyring::Error| SecretError::Keychain { key: key.into(), cause: cause.to_string() };
    keyring::Entry::store_status().as_ref().map_err(failed)?;
    match keyring::Entry::new(KEYCHAIN_SERVICE, key).and_then(|entry| action(&entry)) {
        Ok(value) => Ok(Some(value)),
        Err(keyring::Error::NoEntry) => Ok(None),
        Err(cause) => Err(failed(&cause)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets() -> (tempfile::TempDir, Secrets) {
        let home = tempfile::tempdir().unwrap();
        let secrets = Secrets::new(&UserDirs::under(home.path()));
        (home, secrets)
    }

    #[test]
    fn concurrent_changes_are_all_kept() {
        let (_home, secrets) = secrets();
        let keys = ["a.one", "b.two", "c.three", "令牌"];
        std::thread::scope(|scope| {
            keys.iter().for_each(|key| _ = scope.spawn(|| secrets.set_in_file(key, key).unwrap()))
        });
        assert!(keys.iter().all(|key| secrets.get(key).unwrap().as_deref() == Some(key)));
        assert!(secrets.remove("a.one").unwrap() && !secrets.remove("a.one").unwrap());
        assert_eq!(secrets.get("a.one").unwrap(), None);
    }

    #[test]
    fn a_damaged_or_newer_file_is_neither_quoted_nor_overwritten() {
        let (_home, secrets) = secrets();
        for (text, expected) in [(r#"{"version":1,"secrets":"hunter2"}"#, "damaged"), (r#"{"version":2}"#, "newer")] {
            write_atomic(&secrets.path, text.as_bytes()).unwrap();
            let message = secrets.set_in_file("key", "value").unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
            assert_eq!(fs::read_to_string(&secrets.path).unwrap(), text);
        }
    }

    #[test]
    fn keys_map_to_variables() {
        assert_eq!(Secrets::variable("jira.api_token"), "TOOLHOST_SECRET_JIRA_API_TOKEN");
        assert!(["", "-x", "a b", "key=value", "a\n"].iter().all(|key| Secrets::check_key(key).is_err()));
    }
}
