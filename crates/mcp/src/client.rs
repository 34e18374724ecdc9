//! What a client has said about itself, in its handshake or in one request.

use std::borrow::Cow;

use rmcp::ErrorData;
use rmcp::model::{ErrorCode, ProtocolVersion};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolhost_core::Session;

use super::message::{Params, decode, text};

const MAX_NAME_BYTES: usize = 100;

/// A client's profile, and the session that its calls belong to.
pub struct Client {
    pub profile: Profile,
    pub session: Session,
}

/// A client's protocol revision, name and capabilities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub version: ProtocolVersion,
    pub name: String,
    pub abilities: Vec<Ability>,
}

/// A kind of request that a client can answer, or an extension that it has.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub enum Ability {
    Form,
    Url,
    Sampling,
    Roots,
    Tasks,
    Apps,
}

impl Client {
    pub fn new(profile: Profile) -> Self {
        Self { session: Session::new(&profile.name), profile }
    }
}

impl Profile {
    /// Without `capabilities` and `info`, gives the default profile of a client that has not described itself.
    pub fn new(version: ProtocolVersion, capabilities: Option<&RawValue>, info: Option<&RawValue>) -> Self {
        #[derive(Deserialize)]
        struct Info<'a> {
            #[serde(borrow)]
            name: Cow<'a, str>,
        }
        let name = decode::<Info>(info).map_or("mcp".into(), |info| info.name);
        let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].into();
        Self {
            version,
            name,
            abilities: decode::<Capabilities>(capabilities).map(Capabilities::abilities).unwrap_or_default(),
        }
    }

    /// From `initialize`, with the revision that both sides will use.
    pub fn from_initialize(params: &Params) -> Self {
        let wanted = text(params.protocol_version).and_then(|name| known_version(&name));
        let version = wanted.filter(ProtocolVersion::has_initialize).unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE);
        Self::new(version, params.capabilities, params.client_info)
    }

    /// Whether the client speaks a revision with no handshake, in which a server asks questions by having the request
    /// repeated.
    pub fn is_modern(&self) -> bool {
        !self.version.has_initialize()
    }
}

/// The revision of that name, if it is one that we serve.
pub fn known_version(name: &str) -> Option<ProtocolVersion> {
    ProtocolVersion::KNOWN_VERSIONS.iter().find(|version| version.as_str() == name).cloned()
}

#[derive(Deserialize)]
struct Capabilities {
    elicitation: Option<ElicitationModes>,
    sampling: Option<IgnoredAny>,
    roots: Option<IgnoredAny>,
    extensions: Option<Extensions>,
}

#[derive(Deserialize)]
struct Extensions {
    #[serde(rename = "io.modelcontextprotocol/tasks")]
    tasks: Option<IgnoredAny>,
    #[serde(rename = "io.modelcontextprotocol/ui")]
    apps: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct ElicitationModes {
    form: Option<IgnoredAny>,
    url: Option<IgnoredAny>,
}

impl Capabilities {
    fn abilities(self) -> Vec<Ability> {
        let modes = self.elicitation.as_ref();
        let declared = [
            // Naming no mode means forms, which were the only mode at first.
            (Ability::Form, modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())),
            (Ability::Url, modes.is_some_and(|modes| modes.url.is_some())),
            (Ability::Sampling, self.sampling.is_some()),
            (Ability::Roots, self.roots.is_some()),
            (Ability::Tasks, self.extensions.as_ref().is_some_and(|extensions| extensions.tasks.is_some())),
            (Ability::Apps, self.extensions.as_ref().is_some_and(|extensions| extensions.apps.is_some())),
        ];
        declared.into_iter().filter_map(|(ability, is_declared)| is_declared.then_some(ability)).collect()
    }
}

impl Ability {
    /// The method that needs this ability.
    pub fn method(self) -> &'static str {
        match self {
            Self::Form | Self::Url => "elicitation/create",
            Self::Sampling => "sampling/createMessage",
            Self::Roots => "roots/list",
            Self::Tasks => "tasks/get",
            Self::Apps => "resources/read",
        }
    }

    /// The capability with which a client declares this ability.
    fn capability(self) -> serde_json::Value {
        match self {
            Self::Form => serde_json::json!({ "elicitation": { "form": {} } }),
            Self::Url => serde_json::json!({ "elicitation": { "url": {} } }),
            Self::Sampling => serde_json::json!({ "sampling": {} }),
            Self::Roots => serde_json::json!({ "roots": {} }),
            Self::Apps => serde_json::json!({ "extensions": { "io.modelcontextprotocol/ui": {} } }),
            Self::Tasks => serde_json::json!({ "extensions": { rmcp::model::TASKS_EXTENSION_ID: {} } }),
        }
    }

    /// The error message that a tool gets when the client lacks this ability.
    pub fn unsupported_message(self) -> &'static str {
        match self {
            Self::Form => "this MCP client does not support elicitation",
            Self::Url => "this MCP client does not support URL elicitation",
            Self::Sampling => "this MCP client does not support sampling",
            Self::Roots => "this MCP client does not support roots",
            Self::Apps => "this MCP client does not support MCP Apps",
            Self::Tasks => "this MCP client does not support tasks",
        }
    }

    /// The protocol's error for a call that requires this ability.
    pub fn missing(self) -> ErrorData {
        let data = serde_json::json!({ "requiredCapabilities": self.capability() });
        ErrorData::new(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, self.unsupported_message(), Some(data))
    }
}
