//! A mounted server's settings. Doc comments on the entries are the descriptions in the configuration's JSON Schema.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Setting;
use super::reader::{Reader, Result};
use crate::paths::{absolute, resolve_path};
use crate::project::Scope;
use crate::rules::mounted_name;
use crate::server_folders::ServerFolders;
use crate::template::Template;

const DEFAULT_IDLE_TIMEOUT_MS: u64 = 600_000;

/// An MCP server to mount.
#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub kind: ServerKind,
    pub timeout_ms: Option<u64>,
}

/// Where a server runs.
#[derive(Clone, Debug, PartialEq)]
pub enum ServerKind {
    Local(LocalServer),
    Remote(RemoteServer),
}

/// A program that speaks MCP on its standard input and output.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalServer {
    pub command: Template,
    pub args: Vec<Template>,
    pub env: Vec<(String, Template)>,
    pub cwd: PathBuf,
    /// `None` for a server that keeps state, and so is never stopped for being idle.
    pub idle_timeout_ms: Option<u64>,
    /// Set when the command is `npm:PACKAGE`.
    pub package: Option<Package>,
    pub is_unconfined: bool,
    pub folders: ServerFolders,
}

/// A published server that runs in our own sandbox.
#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    pub name: String,
    /// A version, a range or a tag.
    pub version: String,
    /// Beside the configuration that names the package.
    pub lock_file: PathBuf,
}

impl LocalServer {
    /// Whether its command downloads the server before it runs it.
    pub fn is_package_runner(&self) -> bool {
        let command = self.command.to_string();
        let name = command.rsplit('/').next().unwrap_or_default();
        matches!(name, "npx" | "uvx" | "uv")
    }
}

/// A server at an address.
#[derive(Clone, Debug, PartialEq)]
pub struct RemoteServer {
    pub url: Template,
    pub headers: Vec<(String, Template)>,
    /// Whether to try the older HTTP+SSE transport before Streamable HTTP.
    pub prefers_sse: bool,
    pub oauth: OAuth,
}

impl Server {
    /// Every string of its settings that may hold a variable, a secret or a file's text.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        let (first, words, pairs) = match &self.kind {
            ServerKind::Local(local) => (&local.command, &local.args[..], &local.env),
            ServerKind::Remote(remote) => (&remote.url, &[][..], &remote.headers),
        };
        [first].into_iter().chain(words).chain(pairs.iter().map(|(_, value)| value))
    }
}

/// How toolhost login signs in. Whatever is left out is discovered from the server.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
pub struct OAuth {
    /// A client that you registered. Without it, toolhost registers one.
    pub client_id: Option<String>,
    /// That client's secret, as ${secret:KEY} or ${env:NAME}.
    pub client_secret: Option<String>,
    /// The name to register under. The default is toolhost.
    pub client_name: Option<String>,
    /// The address of a Client ID Metadata Document that you host.
    pub client_metadata_url: Option<String>,
    /// The scopes to ask for.
    pub scopes: Option<Vec<String>>,
    /// The port in http://127.0.0.1:PORT/callback. The default is any free one.
    pub callback_port: Option<u16>,
    /// The address of the authorization server's metadata.
    pub auth_server_metadata_url: Option<String>,
    /// With tokenUrl, for an authorization server that publishes no metadata.
    pub authorization_url: Option<String>,
    pub token_url: Option<String>,
}

// A server as our own file writes it, and as the other formats are turned into.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
#[schemars(rename = "Server")]
pub(super) struct ServerEntry {
    #[serde(rename = "type")]
    pub transport: Option<Transport>,
    /// The program of a stdio server, which is confined to its grants, or npm:PACKAGE.
    pub command: Option<String>,
    pub args: Vec<String>,
    /// Its variables. Values may hold ${secret:KEY}, ${env:NAME} and ${data}, its own folder.
    pub env: IndexMap<String, String>,
    /// Its working directory. The default is the root.
    pub cwd: Option<String>,
    /// true runs the program with all of your access.
    pub unconfined: bool,
    /// true for a program that keeps state in memory. It is then never stopped for being idle.
    pub stateful: bool,
    /// How long a program may be idle before it is stopped. The default is 600000.
    pub idle_timeout_ms: Option<u64>,
    /// The address of an http or sse server.
    pub url: Option<String>,
    /// Values may hold ${secret:KEY} and ${env:NAME}.
    pub headers: IndexMap<String, String>,
    pub oauth: OAuth,
    /// The deadline of each call.
    pub timeout_ms: Option<u64>,
    /// false switches off this server, or one of this name from another file.
    pub enabled: Option<bool>,
}

/// How a server is reached. Without it, `command` means `stdio` and `url` means `http`.
#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Transport {
    #[serde(alias = "local")]
    Stdio,
    #[serde(alias = "remote", alias = "streamable_http", alias = "streamable-http")]
    Http,
    Sse,
}

impl Reader<'_> {
    pub fn server(&self, keys: &[&str], name: &str, entry: ServerEntry) -> Result<Setting> {
        let (name, timeout_ms) = (name.to_owned(), self.in_range(keys, entry.timeout_ms, 1)?);
        let template = |text: &String| self.template(keys, text);
        let kind = match (entry.transport, &entry.command, &entry.url, entry.enabled) {
            (_, None, None, Some(enabled)) => return Ok(Setting::Switch { name, enabled }),
            (None | Some(Transport::Stdio), Some(command), None, _) => {
                let (root, home) = (&self.project.root, &self.project.dirs.home);
                let idle_timeout_ms = self.in_range(keys, entry.idle_timeout_ms, 1)?.unwrap_or(DEFAULT_IDLE_TIMEOUT_MS);
                let variable = |(name, text): (&String, _)| Ok((name.clone(), template(text)?));
                ServerKind::Local(LocalServer {
                    command: template(command)?,
                    args: entry.args.iter().map(template).collect::<Result<_>>()?,
                    env: entry.env.iter().map(variable).collect::<Result<_>>()?,
                    cwd: resolve_path(&absolute(entry.cwd.as_deref().unwrap_or("."), root, home)),
                    package: self.package(keys, &name, command, entry.unconfined)?,
                    is_unconfined: entry.unconfined,
                    folders: ServerFolders::new(self.project, &name, self.file.scope),
                    idle_timeout_ms: (!entry.stateful).then_some(idle_timeout_ms),
                })
            }
            (None | Some(Transport::Http | Transport::Sse), None, Some(url), _) => ServerKind::Remote(RemoteServer {
                url: template(url)?,
                headers: self.headers(keys, &entry.headers)?,
                prefers_sse: entry.transport == Some(Transport::Sse),
                oauth: self.oauth(keys, entry.oauth)?,
            }),
            _ => return Err(self.error(keys, "a stdio server has a `command`, and an http or sse server has a `url`")),
        };
        Ok(Setting::Server {
            name,
            server: Box::new(Server { kind, timeout_ms }),
            enabled: entry.enabled != Some(false),
        })
    }

    fn package(&self, keys: &[&str], server: &str, command: &str, is_unconfined: bool) -> Result<Option<Package>> {
        let Some(specifier) = command.strip_prefix("npm:") else { return Ok(None) };
        let (name, version) =
            specifier.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((specifier, "latest"));
        if name.is_empty() || version.contains([':', '/']) {
            return Err(self.error(keys, "write a package as npm:NAME or npm:NAME@VERSION"));
        }
        if is_unconfined {
            return Err(self.error(keys, "an npm: server always runs in the sandbox; use npx to run it unconfined"));
        }
        let folder = match self.file.scope {
            Scope::Project => self.project.root.join(".toolhost"),
            Scope::User => resolve_path(&self.project.dirs.config),
        };
        let lock_file =
            folder.join("servers").join(mounted_name(server, "").trim_end_matches('_')).with_extension("lock");
        Ok(Some(Package { name: name.into(), version: version.into(), lock_file }))
    }

    pub fn oauth(&self, keys: &[&str], oauth: OAuth) -> Result<OAuth> {
        let keys = [keys, &["oauth"]].concat();
        if oauth.authorization_url.is_some() != oauth.token_url.is_some() {
            return Err(self.error(&keys, "`authorizationUrl` and `tokenUrl` go together"));
        }
        if oauth.client_secret.is_some() && oauth.client_id.is_none() {
            return Err(self.error(&keys, "`clientSecret` needs a `clientId`"));
        }
        Ok(oauth)
    }
}
