//! Which model to talk to, and where.

use std::fmt;

use reqwest::Url;
use reqwest::header::HeaderValue;

use super::RunError;
use super::endpoint::Endpoint;

/// A model behind an OpenAI-compatible endpoint. There is no default for either.
///
/// ```
/// let local = toolhost::Model::default().base_url("http://127.0.0.1:8080/v1").name("qwen3");
/// let configured = toolhost::Model::from_env();
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Model {
    name: Option<String>,
    base_url: Option<String>,
    api_key: Option<String>,
    /// `CODY_MODEL_API_KEY`, and `CODY_MODEL_BASE_URL` if that is set. The key is then sent to no other origin.
    cody_key: Option<(String, Option<String>)>,
}

impl Model {
    /// Reads `TOOLHOST_MODEL`, `TOOLHOST_MODEL_BASE_URL` and `TOOLHOST_MODEL_API_KEY`, or else their `CODY_` namesakes.
    pub fn from_env() -> Self {
        let variable = |name: &str| Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty());
        let cody_url = variable("CODY_MODEL_BASE_URL");
        Self {
            name: variable("TOOLHOST_MODEL").or_else(|| variable("CODY_MODEL")),
            base_url: variable("TOOLHOST_MODEL_BASE_URL").or_else(|| cody_url.clone()),
            api_key: variable("TOOLHOST_MODEL_API_KEY"),
            cody_key: variable("CODY_MODEL_API_KEY").map(|key| (key, cody_url)),
        }
    }

    /// The name that the endpoint knows the model by.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// What comes before `/chat/completions`, usually ending in `/v1`.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Sent as a bearer token. A local server usually needs none.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    pub(super) async fn connect(&self, host: &toolhost_core::Host) -> Result<Endpoint, RunError> {
        let wrong = |message: &str| RunError::Settings(message.into());
        let base = self
            .base_url
            .as_deref()
            .ok_or_else(|| wrong("no model endpoint is set; give its base URL, or set TOOLHOST_MODEL_BASE_URL"))?;
        let model = self.name.clone().ok_or_else(|| wrong("no model is set; give its name, or set TOOLHOST_MODEL"))?;
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
        let mut url = url.ok_or_else(|| wrong("the model's base URL must look like https://HOST/v1, with no query"))?;
        let is_for_here = |own: &str| Url::parse(own).is_ok_and(|own| own.origin() == url.origin());
        let cody_key = self.cody_key.as_ref().filter(|(_, own)| own.as_deref().is_none_or(is_for_here));
        let key = self.api_key.as_ref().or(cody_key.map(|(key, _)| key)).map_or("", |key| key.trim());
        HeaderValue::from_str(key)
            .map_err(|_| wrong("the model's API key holds a character that HTTP does not allow"))?;
        host.masker().add_if_distinctive(key);

        let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        url.set_path(&format!("{base}/chat/completions"));
        let builder = toolhost_core::fetch::client_for(&url);
        let failed = |error: &(dyn std::error::Error + 'static)| RunError::Endpoint(crate::with_causes(error));
        let built = tokio::task::spawn_blocking(|| builder.build()).await.map_err(|error| failed(&error))?;
        Ok(Endpoint { client: built.map_err(|error| failed(&error))?, url, key: key.into(), model })
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("name", &self.name).field("base_url", &self.base_url).finish_non_exhaustive()
    }
}
