//! The services that the host performs for a tool, each behind its check.

use std::net::IpAddr;
use std::path::PathBuf;

use futures::future::BoxFuture;
use serde_json::Value;
use toolhost_files::Touch;
use toolhost_policy::{Capabilities, Endpoint, Need, Reach, Template, Verdict, is_public_address};
use toolhost_protocol::Fault;

use super::{Access, Mode};
use crate::ClientMethod;
use crate::fetch::{FetchError, Gate, Request, Response};
use crate::secrets::Secrets;

impl Access {
    /// `path` is absolute, with links resolved.
    pub async fn touch(&self, touch: Touch, path: PathBuf) -> Result<(), Fault> {
        fn check_tree(capabilities: &Capabilities, need: &Need) -> Verdict {
            if let Need::Write(path) = need { capabilities.check_tree(path) } else { capabilities.check(need) }
        }
        match touch {
            Touch::Inspect | Touch::Read => self.authorize(&[Need::Read(path)]).await,
            Touch::Write => self.authorize(&[Need::Write(path)]).await,
            Touch::Replace => self.authorize_with(&[Need::Write(path)], check_tree).await,
        }
    }

    pub async fn variable(&self, name: &str) -> Result<String, Fault> {
        if Secrets::is_secret_variable(name) {
            return Err(self.refuse(Need::Env(name.into()), "it holds a secret; use ctx.secrets.get"));
        }
        self.authorize(&[Need::Env(name.into())]).await?;
        self.host().variable(name).ok_or_else(|| Fault::NotFound(format!("{name} is not set")))
    }

    pub async fn secret(&self, key: &str) -> Result<String, Fault> {
        self.authorize(&[Need::Secret(key.into())]).await?;
        self.host().secret(key).await.map_err(Fault::NotFound)
    }

    pub async fn fetch(&self, request: Request) -> Result<Response, FetchError> {
        self.host().fetcher.send(request, &self.unit.policy.config().providers, self).await
    }

    pub async fn connect(&self, endpoint: Endpoint) -> Result<(), Fault> {
        self.keep_to_providers(&endpoint)?;
        self.authorize_socket(endpoint).await
    }

    /// Only `fetch` passes through providers. A socket would reach the very server that one is meant to replace.
    fn keep_to_providers(&self, endpoint: &Endpoint) -> Result<(), Fault> {
        let is_there = |url| Endpoint::from_url(url) == *endpoint;
        for provider in self.unit.policy.config().providers.iter().filter(|provider| is_there(&provider.prefix)) {
            let remedy =
                format!("the provider {} applies only to `fetch`; use that, or a package built on it", provider.name);
            if provider.prefix.path() == "/" && provider.base_url.as_ref().is_some_and(|base| !is_there(base)) {
                return Err(self.refuse(Need::Net(endpoint.clone()), &remedy));
            }
            self.ledger.notice(format!("{} opens its own socket to {endpoint}, and {remedy}", self.subject()));
        }
        Ok(())
    }

    /// For a socket whose address the sandbox will look up itself, where a wildcard's promise cannot be kept.
    async fn authorize_socket(&self, endpoint: Endpoint) -> Result<(), Fault> {
        fn check_by_name(capabilities: &Capabilities, need: &Need) -> Verdict {
            match need {
                Need::Net(to)
                    if capabilities.reach(to) == Some(Reach::PublicOnly)
                        && !to.address().is_some_and(is_public_address) =>
                {
                    Verdict::Ask
                }
                _ => capabilities.check(need),
            }
        }
        self.authorize_with(&[Need::Net(endpoint)], check_by_name).await
    }

    pub async fn listen(&self, endpoint: Endpoint) -> Result<(), Fault> {
        self.answers.lock().listening = Some(endpoint.clone());
        self.authorize_socket(endpoint).await
    }

    /// The addresses that a socket may use for `endpoint`.
    pub async fn resolve(&self, endpoint: &Endpoint) -> Result<Vec<IpAddr>, Fault> {
        self.keep_to_providers(endpoint)?;
        let reach = self.reach(endpoint).await?;
        let found = tokio::net::lookup_host((endpoint.host.trim_matches(['[', ']']), 0)).await;
        let addresses: Vec<_> =
            found.map_err(|error| Fault::NotFound(error.to_string()))?.map(|found| found.ip()).collect();
        if reach == Reach::PublicOnly && !addresses.iter().copied().all(is_public_address) {
            return Err(Fault::Denied(self.refuse_address(endpoint)));
        }
        Ok(addresses)
    }

    async fn reach(&self, endpoint: &Endpoint) -> Result<Reach, Fault> {
        Access::authorize(self, &[Need::Net(endpoint.clone())]).await?;
        Ok(self.capabilities().reach(endpoint).unwrap_or(Reach::PublicOnly))
    }

    /// `ctx.ask`, `ctx.elicit`, `ctx.sample` and `ctx.roots`, with JSON text on both sides.
    pub async fn ask_client(&self, method: &str, params: &str) -> Result<String, Fault> {
        let params: Value =
            serde_json::from_str(&self.host().masker.json(params)).map_err(|error| Fault::Failed(error.to_string()))?;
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
        let _pause = self.clock.pause();
        let answer = self.ledger.cancel.run_until_cancelled(self.ledger.caller.request(method, params)).await;
        Ok(answer.unwrap_or_else(|| Err("the call was cancelled".into())).map_err(Fault::Failed)?.to_string())
    }
}

impl Gate for Access {
    fn authorize<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, Result<Reach, String>> {
        Box::pin(async move { self.reach(endpoint).await.map_err(|fault| fault.to_string()) })
    }

    fn refuse_address(&self, endpoint: &Endpoint) -> String {
        let need = Need::Net(endpoint.clone());
        let command = self.allow_line(std::slice::from_ref(&need));
        self.refuse(
            need,
            &format!("it is a private address, which a wildcard does not cover. Grant it by name:\n  {command}"),
        )
        .to_string()
    }

    fn masker(&self) -> &crate::mask::Masker {
        &self.host().masker
    }

    fn render<'a>(&'a self, template: &'a Template) -> BoxFuture<'a, Result<String, String>> {
        Box::pin(self.host().render(template))
    }
}
