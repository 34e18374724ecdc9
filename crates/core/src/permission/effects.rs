//! The permission check for each kind of effect: files, variables, secrets, the network and requests to the client.

use std::io;
use std::net::IpAddr;
use std::path::Path;

use futures::future::BoxFuture;
use serde_json::Value;
use toolhost_files::{Change, PathAccess, guarded_paths_beneath};
use toolhost_policy::{
    Capabilities, Endpoint, FileKind, Need, Provider, Reach, Source, Template, Verdict, resolve_path, shell_quote,
};
use toolhost_protocol::Fault;
use toolhost_undo::Reason;

use super::{Access, Mode, Refusal};
use crate::caller::ClientMethod;
use crate::fetch::{FetchError, Gate, Request, Response};
use crate::login::LoginError;
use crate::mask::Masker;
use crate::plugin_storage::StorageRequest;
use crate::secrets::Secrets;

impl Access {
    /// Checks that a file may be inspected, read or written. `path` is absolute, with links resolved.
    pub async fn path_access(&self, path_access: PathAccess, path: &Path) -> Result<(), Refusal> {
        let capabilities = self.capabilities();
        let verdict = match path_access {
            PathAccess::Inspect => capabilities.read_scope().check_inspect(path),
            PathAccess::Read => capabilities.read_scope().check_open(path)?,
            PathAccess::Write => return self.authorize(&[Need::Write(path.into())]).await,
        };
        if verdict == Verdict::Free { Ok(()) } else { self.authorize(&[Need::Read(path.into())]).await }
    }

    /// Allows a change to files, and saves what it will replace.
    pub async fn change(&self, change: Change) -> Result<(), Refusal> {
        fn check_tree(capabilities: &Capabilities, need: &Need) -> Verdict {
            if let Need::Write(path) = need { capabilities.check_tree(path) } else { capabilities.check(need) }
        }
        if let Some((path, error)) = change.certain_failure()
            && self.capabilities().read_scope().check_inspect(path).is_allowed()
        {
            return Err(error.into());
        }
        let needs: Vec<_> = change.paths().map(|path| Need::Write(path.into())).collect();
        self.authorize_with(&needs, if change.is_recursive() { check_tree } else { Capabilities::check }).await?;
        if change.is_recursive() && change.paths().next().is_some_and(Path::is_dir) {
            let change = change.clone();
            let guarded = tokio::task::spawn_blocking(move || guarded_paths_beneath(&change)).await;
            for path in guarded.map_err(io::Error::other)? {
                self.authorize(&[Need::Write(path)]).await?;
            }
        }
        let (call_state, temp) = (self.call_state.clone(), self.unit.temp());
        let saved = match call_state.journal().save_if_quick(&change, Some(&temp)) {
            Some(saved) => saved,
            None => {
                let save = move || call_state.journal().save_outside(&change, Some(&temp));
                tokio::task::spawn_blocking(save).await.map_err(io::Error::other)?
            }
        };
        Ok(saved.inspect_err(|error| self.call_state.notice(error.to_string())).map_err(io::Error::other)?)
    }

    pub async fn variable(&self, name: &str) -> Result<String, Fault> {
        if Secrets::is_secret_variable(name) {
            return Err(self.refuse(Need::Env(name.into()), "it holds a secret; use ctx.secrets.get").into());
        }
        self.authorize(&[Need::Env(name.into())]).await?;
        self.services().variable(name).ok_or_else(|| Fault::NotFound(format!("{name} is not set")))
    }

    pub async fn secret(&self, key: &str) -> Result<String, Fault> {
        self.authorize(&[Need::Secret(key.into())]).await?;
        self.services().secret(key).await.map_err(|error| Fault::NotFound(error.to_string()))
    }

    pub async fn fetch(&self, request: Request) -> Result<Response, FetchError> {
        self.services().fetcher.send(request, &self.unit.policy.config().providers, self).await
    }

    /// Checks a socket connection whose address the sandbox will look up itself.
    pub async fn connect(&self, endpoint: Endpoint) -> Result<(), Refusal> {
        if self.is_own_program(&endpoint) {
            return Ok(());
        }
        self.check_provider_bypass(&endpoint)?;
        self.authorize_with(&[Need::Net(endpoint.clone())], Capabilities::check_socket).await?;
        self.note_request(&endpoint);
        Ok(())
    }

    /// Refuses a socket to a host that a provider replaces entirely, and adds a notice for any other provider's host.
    /// Providers apply only to `fetch`, so a socket would bypass them.
    fn check_provider_bypass(&self, endpoint: &Endpoint) -> Result<(), Refusal> {
        let is_there = |url| Endpoint::from_url(url) == *endpoint;
        for provider in self.unit.policy.config().providers.iter().filter(|provider| is_there(&provider.prefix)) {
            let remedy =
                format!("the provider {} applies only to `fetch`; use that, or a package built on it", provider.name);
            if provider.prefix.path() == "/" && provider.base_url.as_ref().is_some_and(|base| !is_there(base)) {
                return Err(self.refuse(Need::Net(endpoint.clone()), &remedy));
            }
            self.call_state.notice(format!("{} opens its own socket to {endpoint}, and {remedy}", self.subject()));
        }
        Ok(())
    }

    pub async fn listen(&self, endpoint: Endpoint) -> Result<(), Refusal> {
        self.answers.lock().listening = Some(endpoint.clone());
        self.authorize_with(&[Need::Net(endpoint.clone())], Capabilities::check_socket).await?;
        self.instance.add_server(&endpoint);
        Ok(())
    }

    /// The addresses that a socket may use for `endpoint`. Without a port it is only a lookup.
    pub async fn resolve(&self, endpoint: &Endpoint) -> Result<Vec<IpAddr>, Fault> {
        self.check_provider_bypass(endpoint)?;
        let reach = self.reach(endpoint).await?;
        let found = tokio::net::lookup_host((endpoint.host.trim_matches(['[', ']']), 0)).await;
        let addresses: Vec<_> =
            found.map_err(|error| Fault::NotFound(error.to_string()))?.map(|found| found.ip()).collect();
        if !addresses.iter().all(|address| reach.admits(*address)) {
            return Err(Fault::Denied(self.refuse_address(endpoint)));
        }
        if endpoint.port.is_some() {
            self.note_request(endpoint);
        }
        Ok(addresses)
    }

    async fn reach(&self, endpoint: &Endpoint) -> Result<Reach, Refusal> {
        if self.is_own_program(endpoint) {
            return Ok(Reach::Named);
        }
        Access::authorize(self, &[Need::Net(endpoint.clone())]).await?;
        Ok(self.capabilities().reach(endpoint).unwrap_or(Reach::PublicOnly))
    }

    /// Whether one of the tool's own programs serves `endpoint`, so that no grant is needed. Always false while the
    /// code may not act, or it could act through that program.
    fn is_own_program(&self, endpoint: &Endpoint) -> bool {
        self.instance.programs.serves(endpoint) && self.mode != Mode::Loading && !self.instance.has_undecided()
    }

    /// Notes that the call is about to reach a host. The tool's own servers do not count.
    pub fn note_request(&self, endpoint: &Endpoint) {
        if !self.instance.has_server(endpoint) && !self.instance.programs.serves(endpoint) {
            self.call_state.mark_irreversible(&endpoint.to_string(), Reason::Request);
        }
    }

    /// Runs a plugin's storage operation. No grant is needed, since a plugin reaches only what it stored itself.
    async fn use_storage(&self, request: &str) -> Result<String, Fault> {
        let failed = |cause: &dyn std::fmt::Display| Fault::Failed(format!("ctx.storage: {cause}"));
        let StorageRequest { file, operation } = serde_json::from_str(request).map_err(|error| failed(&error))?;
        let policy = self.unit.policy.clone();
        let is_plugin = |path: &std::path::Path| {
            policy.folders().iter().any(|folder| folder.kind == FileKind::Plugin && folder.holds(path))
        };
        let plugin = self.unit.members.iter().find_map(|member| match &member.source {
            Source::File { path, .. } if is_plugin(path) && file.to_file_path() == Ok(resolve_path(path)) => {
                Some(path.clone())
            }
            _ => None,
        });
        let plugin = plugin.ok_or_else(|| failed(&"only a plugin has storage"))?;
        let done = tokio::task::spawn_blocking(move || operation.perform(&plugin, &policy.project().dirs)).await;
        Ok(done.map_err(|error| failed(&error))?.map_err(|error| failed(&error))?.to_string())
    }

    /// Serves `ctx.ask`, `ctx.elicit`, `ctx.sample`, `ctx.roots` and a plugin's `ctx.storage`. Takes and returns JSON
    /// text.
    pub async fn ask_client(&self, method: &str, params: &str) -> Result<String, Fault> {
        if method == "storage" {
            return self.use_storage(params).await;
        }
        let params: Value = serde_json::from_str(&self.services().masker.json(params))
            .map_err(|error| Fault::Failed(error.to_string()))?;
        let method = match method {
            _ if self.mode != Mode::Calling => {
                return Err(Fault::Failed(format!("ctx.{method}() only works during a call")));
            }
            "elicit" => ClientMethod::Elicit,
            "sample" => ClientMethod::Sample,
            "roots" => ClientMethod::Roots,
            _ => {
                let question =
                    serde_json::from_value(params).map_err(|error| Fault::Failed(format!("ask(): {error}")))?;
                return self.answer(question).await.map(|()| "null".into());
            }
        };
        let _pause = self.pause();
        let answer = self.call_state.cancel.run_until_cancelled(self.call_state.caller.request(method, params)).await;
        Ok(answer.unwrap_or_else(|| Err("the call was cancelled".into())).map_err(Fault::Failed)?.to_string())
    }
}

impl Gate for Access {
    fn authorize<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, Result<Reach, FetchError>> {
        Box::pin(async move {
            let reach = self.reach(endpoint).await.map_err(|refusal| FetchError::Denied(refusal.to_string()))?;
            self.note_request(endpoint);
            Ok(reach)
        })
    }

    fn refuse_address(&self, endpoint: &Endpoint) -> String {
        let need = Need::Net(endpoint.clone());
        let command = self.command("allow", std::slice::from_ref(&need));
        let why = format!("it is a private address, which a wildcard does not cover. Grant it by name:\n  {command}");
        let message = format!("{} may not {need}: {why}", self.subject());
        self.call_state.stop();
        self.stop_unanswered(vec![need], None, message).to_string()
    }

    fn token<'a>(&'a self, provider: &'a Provider, refused: Option<String>) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(async move {
            let login = self.services().login(provider.address());
            let token = match refused {
                Some(refused) => login.renew(refused).await.map(Some),
                None => login.token().await,
            };
            let why = match token {
                Ok(Some(token)) => return Ok(token),
                Ok(None) => "nobody has signed in".into(),
                Err(error @ (LoginError::Expired | LoginError::Unreadable)) => error.to_string(),
                Err(error) => return Err(Fault::Failed(error.to_string())),
            };
            let command = self.services().project.command(&format!("toolhost login {}", shell_quote(&provider.name)));
            Err(Fault::Failed(format!("{why}; a person can run `{command}`")))
        })
    }

    fn masker(&self) -> &Masker {
        &self.services().masker
    }

    fn render<'a>(&'a self, template: &'a Template) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(async { self.services().render(template).await.map_err(|error| Fault::Failed(error.to_string())) })
    }
}
