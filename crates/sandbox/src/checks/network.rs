//! Sockets that Deno opens itself: `node:net`, `node:tls`, `node:http` and WebSocket. `fetch` runs in the host.
//!
//! Invariant: a socket connects only to an address that the host checked, or to a host name that was granted by name.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use deno_core::{JsRuntime, op2};
use deno_error::JsErrorBox;
use deno_runtime::deno_net::ops::NetPermToken;
use deno_runtime::deno_permissions::prompter::{GetFormattedStackFn, PermissionPrompter, PromptResponse, set_prompter};
use deno_runtime::deno_permissions::{Permissions, PermissionsContainer, PermissionsOptions};
use deno_runtime::deno_tls::{RootCertStoreProvider, deno_native_certs, load_certs, rustls};
use toolhost_policy::Endpoint;
use toolhost_protocol::{EXTRA_CA_CERTS_VARIABLE, Fault, Reply, Request};

use crate::{link, workers};

/// Facts about the machine that `node:os` reports. Only `umask` changes anything: the modes of the tool's own
/// new files.
const SYSTEM_FACTS: [&str; 16] = [
    "hostname",
    "osRelease",
    "osUptime",
    "loadavg",
    "networkInterfaces",
    "systemMemoryInfo",
    "uid",
    "gid",
    "cpus",
    "homedir",
    "getegid",
    "statfs",
    "getPriority",
    "userInfo",
    "ca",
    "umask",
];

static HAS_CACHED_ANSWER: AtomicBool = AtomicBool::new(false);

pub fn install() {
    set_prompter(Box::new(AskHost));
}

/// Deno's permissions. Only network access is left undecided, so it is the only thing that the prompter can allow.
pub fn deno_permissions() -> PermissionsContainer {
    let parser = super::parser::KeepLinks::new();
    let options = PermissionsOptions {
        allow_read: Some(Vec::new()),
        allow_write: Some(Vec::new()),
        allow_env: Some(Vec::new()),
        allow_sys: Some(SYSTEM_FACTS.map(String::from).into()),
        prompt: true,
        ..Default::default()
    };
    let permissions = Permissions::from_options(&parser, &options).expect("literal permissions");
    PermissionsContainer::new(Arc::new(parser), permissions)
}

/// Resets Deno's permissions. Deno caches a prompt's answer forever, which would outlast "once" and hide a later grant.
pub fn forget_network_answers(runtime: &JsRuntime) {
    if HAS_CACHED_ANSWER.swap(false, Ordering::Relaxed) {
        runtime.op_state().borrow_mut().put(deno_permissions());
    }
}

/// The host name for a `NetPermToken` whose addresses the host has checked. Deno prompts for a token's name instead of
/// its addresses, and [`AskHost`] allows this one. It never resolves, so it is useless without a token.
fn checked_name(port: u16) -> String {
    format!("port-{port}.checked.invalid")
}

/// Forwards Deno's network permission prompts to the host.
struct AskHost;

impl PermissionPrompter for AskHost {
    fn prompt(
        &mut self,
        message: &str,
        _: &str,
        api: Option<&str>,
        _: bool,
        _: Option<GetFormattedStackFn>,
    ) -> PromptResponse {
        HAS_CACHED_ANSWER.store(true, Ordering::Relaxed);
        workers::after_this_turn(|state| state.put(deno_permissions()));
        let target = message.strip_prefix("net access to \"").and_then(|rest| rest.strip_suffix('"'));
        let listens = api.is_some_and(|api| api.contains(".listen"));
        let request = if listens { Request::Listen } else { Request::Connect };
        let is_allowed = target.and_then(|target| Endpoint::parse(target).ok()).is_some_and(|endpoint| {
            endpoint.port.is_some_and(|port| endpoint.host == checked_name(port))
                || link::ask_blocking(request(endpoint), &[]).is_ok()
        });
        if is_allowed { PromptResponse::Allow } else { PromptResponse::Deny }
    }
}

/// Replaces `op_node_getaddrinfo`: the host resolves the name, and checks both the name and its addresses.
#[op2]
#[cppgc]
pub async fn op_resolve_host(
    #[string] hostname: String,
    port: Option<u16>,
    #[smi] family: i32,
) -> Result<NetPermToken, JsErrorBox> {
    let endpoint = Endpoint::new(&hostname, port);
    let addresses = match link::ask(0, Request::Resolve(endpoint)).await {
        Ok(Reply::Addresses(addresses)) => addresses,
        Err(Fault::Denied(message)) => return Err(JsErrorBox::new("NotCapable", message)),
        other => return Err(JsErrorBox::generic(other.err().unwrap_or_else(link::unexpected).to_string())),
    };
    let wanted = addresses.iter().filter(|address| family != if address.is_ipv4() { 6 } else { 4 });
    let hostname = port.map_or(hostname, checked_name);
    Ok(NetPermToken { hostname, port, resolved_ips: wanted.map(ToString::to_string).collect() })
}

/// The machine's certificate authorities, read when a socket first needs them.
#[derive(Default)]
pub struct SystemCertificates(OnceLock<rustls::RootCertStore>);

impl RootCertStoreProvider for SystemCertificates {
    fn get_or_try_init(&self) -> Result<&rustls::RootCertStore, JsErrorBox> {
        Ok(self.0.get_or_init(|| {
            let mut store = rustls::RootCertStore::empty();
            let found = deno_native_certs::load_native_certs().unwrap_or_default();
            store.add_parsable_certificates(found.into_iter().map(|certificate| certificate.0.into()));
            let bundle =
                std::env::var_os(EXTRA_CA_CERTS_VARIABLE).and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
            store.add_parsable_certificates(load_certs(&mut &bundle[..]).unwrap_or_default());
            store
        }))
    }
}
