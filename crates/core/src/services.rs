//! The state that every part of a host shares: its project, policy, stores and log. None of it depends on tools.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use toolhost_policy::{Project, Template, TemplateError, Variable, shell_quote};
use toolhost_protocol::Level;
use url::Url;

use crate::audit::{AuditLog, Record};
use crate::caller::{Choice, LogLine, Prompt, Session};
use crate::current_policy::CurrentPolicy;
use crate::fetch::Fetcher;
use crate::login::{self, Login};
use crate::mask::Masker;
use crate::secrets::{SecretError, Secrets};
use crate::temp::TempFolders;

pub type LogSink = Box<dyn Fn(&LogLine) + Send + Sync>;
pub type CallObserver = Box<dyn Fn(&Record, Option<&str>) + Send + Sync>;
pub type PromptHandler = Box<dyn Fn(Prompt) -> BoxFuture<'static, Option<Choice>> + Send + Sync>;

/// One host's shared state and callbacks.
pub struct Services {
    pub project: Arc<Project>,
    pub policy: CurrentPolicy,
    /// The host watches files and keeps a spare sandbox.
    pub is_long_lived: bool,
    pub audit: AuditLog,
    pub undo: toolhost_undo::Store,
    pub secrets: Secrets,
    /// OAuth logins, by the address that they are for.
    pub logins: Mutex<HashMap<Url, Login>>,
    pub masker: Arc<Masker>,
    pub temp: Arc<TempFolders>,
    pub fetcher: Fetcher,
    pub on_ask: Option<PromptHandler>,
    pub on_log: Option<LogSink>,
    pub on_call_end: Option<CallObserver>,
    /// For the embedding program's own calls, loads, and effects outside any call.
    pub session: Arc<Session>,
    pub calls_made: AtomicU64,
    /// The files that import code of the project's own, which `--develop` could change. The registry keeps it current.
    pub importers: parking_lot::Mutex<Vec<String>>,
}

/// Why a secret, or a configured string that may hold one, has no value.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("the secret `{0}` is not set; set it with `toolhost secrets set {key}`", key = shell_quote(.0))]
    Unset(String),
    #[error("`{0}` is a login, which only toolhost reads; use it through a provider with `oauth`")]
    Login(String),
    #[error(transparent)]
    Store(#[from] SecretError),
    #[error(transparent)]
    Template(#[from] TemplateError),
    #[error(transparent)]
    Interrupted(#[from] tokio::task::JoinError),
}

impl Services {
    /// Masks a line, logs it, and returns it for the caller's own log.
    pub fn log(&self, level: Level, origin: &str, message: &str, fields: &str) -> LogLine {
        let fields = (!fields.is_empty()).then(|| self.masker.json(fields).into_owned());
        let line = LogLine { level, origin: origin.into(), message: self.masker.text(message).into_owned(), fields };
        if let Some(sink) = &self.on_log {
            sink(&line);
        }
        line
    }

    /// The person's login at `address`.
    pub fn login(&self, address: &Url) -> Login {
        let new = || Login::new(&self.project.dirs, &self.masker, address);
        self.logins.lock().entry(address.clone()).or_insert_with(new).clone()
    }

    /// A stored secret, masked from now on.
    pub async fn secret(self: &Arc<Self>, key: &str) -> Result<String, ValueError> {
        if key.starts_with(login::KEY_PREFIX) {
            return Err(ValueError::Login(key.into()));
        }
        let (services, name) = (self.clone(), key.to_owned());
        let found = tokio::task::spawn_blocking(move || services.secrets.get(&name)).await??;
        let value = found.ok_or_else(|| ValueError::Unset(key.into()))?;
        self.masker.add(&value);
        Ok(value)
    }

    /// Reads one of the host's environment variables. Any secret in it is masked from now on.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = std::env::var(name).ok()?;
        self.masker.add_variable(name, &value);
        Some(value)
    }

    /// Fills in a configured string. The secrets in it are masked from now on.
    pub async fn render(self: &Arc<Self>, template: &Template) -> Result<String, ValueError> {
        let mut secrets = HashMap::new();
        for key in template.secrets().map(str::to_owned).collect::<Vec<_>>() {
            let value = self.secret(&key).await?;
            secrets.insert(key, value);
        }
        Ok(template.render(&mut |variable| match variable {
            Variable::Env(name) => Ok(self.variable(name)),
            Variable::Secret(key) => Ok(secrets.get(key).cloned()),
        })?)
    }
}
