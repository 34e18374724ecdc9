//! Storing secrets. Only a tool that is granted one reads it back.

use toolhost_core::secrets::{self as engine, SecretError};
use toolhost_policy::UserDirs;

use super::Error;

/// What `toolhost secrets` does. Every method blocks, and the keychain may ask the person to unlock it.
#[derive(Clone, Debug)]
pub struct Secrets(engine::Secrets);

impl Secrets {
    /// The longest value that can be stored.
    pub const MAX_BYTES: usize = engine::MAX_SECRET_BYTES;
    /// A shorter value is not masked in output.
    pub const LEAST_MASKED_BYTES: usize = toolhost_core::mask::MIN_SECRET_BYTES;

    /// The user's own. For a host with another home folder, use [`Project::secrets`](super::Project::secrets).
    pub fn of_user() -> Self {
        Self::in_folders(&UserDirs::from_env())
    }

    pub(super) fn in_folders(dirs: &UserDirs) -> Self {
        Self(engine::Secrets::new(dirs))
    }

    /// Rejects what cannot be a key, so that nobody is asked for its value in vain.
    pub fn check_key(key: &str) -> Result<(), Error> {
        engine::Secrets::check_key(key).map_err(error)
    }

    /// The environment variable that supplies `key`, ahead of any stored value.
    pub fn variable(key: &str) -> String {
        engine::Secrets::variable(key)
    }

    /// Each key, with where its value comes from in words.
    pub fn list(&self) -> Result<Vec<(String, String)>, Error> {
        Ok(self.0.list().map_err(error)?.into_iter().map(|(key, place)| (key, place.to_string())).collect())
    }

    /// Stores `value` in the keychain, or in an owner-only file where there is none. Says where, in words.
    pub fn set(&self, key: &str, value: &str) -> Result<String, Error> {
        Ok(self.0.set(key, value).map_err(error)?.to_string())
    }

    /// Like [`Secrets::set`], always in the file, for hosts that run where the keychain cannot be reached.
    pub fn set_in_file(&self, key: &str, value: &str) -> Result<String, Error> {
        Ok(self.0.set_in_file(key, value).map_err(error)?.to_string())
    }

    /// Forgets `key`, and says whether it was stored.
    pub fn remove(&self, key: &str) -> Result<bool, Error> {
        self.0.remove(key).map_err(error)
    }
}

fn error(cause: SecretError) -> Error {
    if matches!(cause, SecretError::Key | SecretError::Value) { Error::invalid(cause) } else { Error::failed(cause) }
}
