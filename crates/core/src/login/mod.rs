//! OAuth logins, for mounted servers and providers. The tokens are kept with the secrets.
//!
//! Invariant: a login is keyed by address and not by name, so a project cannot send its token to a server of its own.
//!
//! Invariant: one process at a time renews a login. Authorization servers revoke one whose refresh token is used twice.

mod sign_in;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore,
    OAuthClientConfig, StoredCredentials, default_oauth_http_client,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolhost_files::Observation;
use toolhost_policy::{UserDirs, digest, with_lock};
use url::Url;

pub use self::sign_in::SignIn;
use crate::mask::Masker;
use crate::secrets::{SecretError, Secrets};

/// Secrets whose key starts with this are logins, which no tool and no configured string may read.
pub(crate) const KEY_PREFIX: &str = "login:";
const VERSION: u32 = 1;
/// A token is renewed this long before it expires, or after half its life if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

/// Why there is no token. No message holds one.
#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    /// Only signing in again helps.
    #[error("the login has expired")]
    Expired,
    #[error("the stored login cannot be read, perhaps because a newer toolhost wrote it; sign in again")]
    Unreadable,
    #[error(transparent)]
    Store(#[from] SecretError),
    #[error(transparent)]
    Protocol(#[from] AuthError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// The person's login at one address, whether or not they have signed in. Clones share what was last read.
#[derive(Clone)]
pub struct Login(Arc<Shared>);

struct Shared {
    address: Url,
    key: String,
    secrets: Secrets,
    masker: Arc<Masker>,
    lock_file: PathBuf,
    challenge_file: PathBuf,
    /// The cached token, with the state of the secrets file when it was read, so that few requests need the keychain.
    last_read: Mutex<Option<(Observation, Option<Token>)>>,
}

/// A stored login. It has all that renewal needs, so discovery is not repeated.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: u32,
    /// What the tokens were issued for.
    resource: Url,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
    credentials: StoredCredentials,
}

#[derive(Clone)]
struct Token {
    value: String,
    renew_at: Option<SystemTime>,
}

impl Stored {
    fn token(&self) -> Token {
        let response = json!(self.credentials.token_response);
        let life = self.credentials.token_received_at.zip(response["expires_in"].as_u64());
        let renew_at = life.and_then(|(received, life)| {
            let life = Duration::from_secs(life);
            (SystemTime::UNIX_EPOCH + Duration::from_secs(received)).checked_add(life - RENEWAL_MARGIN.min(life / 2))
        });
        let can_be_renewed = response["refresh_token"] != Value::Null;
        Token {
            value: response["access_token"].as_str().unwrap_or_default().into(),
            renew_at: renew_at.filter(|_| can_be_renewed),
        }
    }

    async fn renew(&mut self) -> Result<(), LoginError> {
        let client = Arc::new(default_oauth_http_client()?);
        let mut manager = AuthorizationManager::new_with_oauth_http_client(self.resource.clone(), client).await?;
        let store = InMemoryCredentialStore::new();
        store.save(self.credentials.clone()).await?;
        manager.set_credential_store(store.clone());
        manager.set_metadata(self.metadata.clone());
        let mut config = OAuthClientConfig::new(&self.credentials.client_id, self.resource.as_str());
        config.client_secret = self.client_secret.clone();
        manager.configure_client(config)?;
        manager.refresh_token().await.map_err(|error| match error {
            AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_) => LoginError::Expired,
            other => other.into(),
        })?;
        self.credentials = store.load().await?.ok_or(LoginError::Expired)?;
        Ok(())
    }
}

impl Login {
    /// Does not read the stored login yet.
    pub(crate) fn new(dirs: &UserDirs, masker: &Arc<Masker>, address: &Url) -> Self {
        let id = digest(&[address.as_str().trim_end_matches('/').as_bytes()]);
        let host: String =
            address.host_str().unwrap_or_default().chars().filter(|c| !"[]".contains(*c)).take(100).collect();
        Self(Arc::new(Shared {
            address: address.clone(),
            key: format!("{KEY_PREFIX}{host}:{}", &id[..32]),
            secrets: Secrets::new(dirs),
            masker: masker.clone(),
            lock_file: dirs.state.join("logins").join(&id),
            challenge_file: dirs.state.join("logins").join(&id).with_extension("challenge"),
            last_read: Mutex::default(),
        }))
    }

    /// A current access token, masked from now on. `None` if nobody has signed in.
    pub async fn token(&self) -> Result<Option<String>, LoginError> {
        let known = self.0.last_read.lock().clone().filter(|(file, _)| file.is_current());
        let token = match known {
            Some((_, token)) => token,
            None => self.blocking(Shared::read_token).await?,
        };
        match token {
            Some(token) if token.renew_at.is_some_and(|time| time <= SystemTime::now()) => {
                self.renew(token.value).await.map(Some)
            }
            token => Ok(token.map(|token| token.value)),
        }
    }

    /// A token to use in place of `stale`, which has expired or was refused.
    pub async fn renew(&self, stale: String) -> Result<String, LoginError> {
        let runtime = tokio::runtime::Handle::current();
        // This runs to its end even if the call is cancelled, which would otherwise lose the new refresh token.
        self.locked(move |login| {
            let mut stored = login.read()?.ok_or(LoginError::Expired)?;
            // Another process may have renewed it while this one waited for the lock.
            if stored.token().value == stale {
                runtime.block_on(stored.renew())?;
                login.write(&stored)?;
            }
            Ok(stored.token().value)
        })
        .await
    }

    /// Keeps a server's `WWW-Authenticate` header for the next sign-in, since it names the scopes that are lacking.
    pub fn note_challenge(&self, challenge: &str) {
        toolhost_files::write_cached(&self.0.challenge_file, &challenge);
    }

    /// Forgets the tokens, and says whether there were any.
    pub async fn forget(&self) -> Result<bool, LoginError> {
        self.locked(|login| Ok(login.secrets.remove(&login.key)?)).await
    }

    async fn locked<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Shared) -> Result<T, LoginError> + Send + 'static,
    ) -> Result<T, LoginError> {
        self.blocking(|login| with_lock(&login.lock_file, || change(login))?).await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> Result<T, LoginError> + Send + 'static,
    ) -> Result<T, LoginError> {
        let shared = self.0.clone();
        tokio::task::spawn_blocking(move || work(&shared)).await.map_err(std::io::Error::other)?
    }
}

impl Shared {
    fn read_token(&self) -> Result<Option<Token>, LoginError> {
        let file = Observation::stamp(self.secrets.file());
        let token = self.read()?.map(|stored| stored.token());
        *self.last_read.lock() = Some((file, token.clone()));
        Ok(token)
    }

    fn read(&self) -> Result<Option<Stored>, LoginError> {
        let Some(text) = self.secrets.get(&self.key)? else { return Ok(None) };
        let stored = serde_json::from_str(&text).ok().filter(|stored: &Stored| stored.version <= VERSION);
        let stored = stored.ok_or(LoginError::Unreadable)?;
        self.masker.add(&stored.token().value);
        Ok(Some(stored))
    }

    fn write(&self, stored: &Stored) -> Result<(), LoginError> {
        self.masker.add(&stored.token().value);
        self.secrets.set(&self.key, &json!(stored).to_string())?;
        Ok(())
    }
}
