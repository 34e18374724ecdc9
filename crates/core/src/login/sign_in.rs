//! The authorization code flow: discovery, registration, and the exchange of the code for tokens.

use std::sync::Arc;

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
    CredentialStore, InMemoryCredentialStore, default_oauth_http_client,
};
use toolhost_policy::OAuth;
use url::Url;

use super::{Login, LoginError, Stored, VERSION};

/// A sign-in that waits for the person's consent.
pub struct SignIn {
    login: Login,
    session: AuthorizationSession,
    url: Url,
    store: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
}

impl Login {
    /// Starts a sign-in. `settings` has its variables and secrets filled in. The browser will be sent back to
    /// `callback`.
    pub async fn sign_in(&self, settings: OAuth, callback: &Url) -> Result<SignIn, LoginError> {
        let challenge: Option<String> = toolhost_files::read_cached(&self.0.challenge_file);
        let (mut manager, metadata) = discover(&self.0.address, &settings, challenge.as_deref()).await?;
        let store = InMemoryCredentialStore::new();
        manager.set_credential_store(store.clone());
        manager.set_metadata(metadata.clone());

        // Asking for a new scope alone would lose those that the login has now.
        let earlier = self.blocking(|login| Ok(login.read().ok().flatten())).await?;
        let earlier = earlier.filter(|earlier| earlier.metadata.issuer == metadata.issuer);
        let mut scopes = match settings.scopes {
            Some(configured) => configured,
            None => manager.select_initial_scopes(&[]).await,
        };
        for held in earlier.into_iter().flat_map(|earlier| earlier.credentials.granted_scopes) {
            scopes.extend((!scopes.contains(&held)).then_some(held));
        }

        let mut request = AuthorizationRequest::new(callback.as_str()).with_initial_scope_selection();
        let takes_documents = metadata.additional_fields.get("client_id_metadata_document_supported");
        request.client_metadata_url = settings.client_metadata_url.filter(|_| takes_documents == Some(&true.into()));
        (request.client_id, request.client_secret) = (settings.client_id, settings.client_secret);
        // Register here, because a session that registers itself does not expose the client secret.
        if request.client_id.is_none() && request.client_metadata_url.is_none() {
            let name = settings.client_name.as_deref().unwrap_or("toolhost");
            let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
            let client = manager.register_client(name, callback.as_str(), &scopes).await?;
            (request.client_id, request.client_secret) = (Some(client.client_id), client.client_secret);
        }
        request.scopes = scopes;
        let client_secret = request.client_secret.clone();
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        let url = Url::parse(session.get_authorization_url()).map_err(AuthError::from)?;
        // The URL is passed to the system's opener, which would accept any scheme.
        if !matches!(url.scheme(), "http" | "https") {
            return Err(AuthError::MetadataError("the authorization endpoint is not a web address".into()).into());
        }
        Ok(SignIn { login: self.clone(), session, url, store, metadata, client_secret })
    }
}

async fn discover(
    address: &Url,
    settings: &OAuth,
    challenge: Option<&str>,
) -> Result<(AuthorizationManager, AuthorizationMetadata), AuthError> {
    let metadata = match (&settings.authorization_url, &settings.token_url, &settings.auth_server_metadata_url) {
        (Some(authorization), Some(token), _) => {
            let mut metadata = AuthorizationMetadata::default();
            (metadata.authorization_endpoint, metadata.token_endpoint) = (authorization.clone(), token.clone());
            metadata
        }
        (_, _, Some(document)) => {
            let document = Url::parse(document)?;
            let client = crate::fetch::client_for(&document).build()?;
            client.get(document).send().await?.error_for_status()?.json().await?
        }
        _ => {
            // This manager's own HTTP client refuses private addresses that the server names.
            let manager = AuthorizationManager::new(address.clone()).await?;
            let metadata = manager.resolve_metadata_from_challenge(challenge).await?.metadata;
            return Ok((manager, metadata));
        }
    };
    let client = Arc::new(default_oauth_http_client()?);
    let mut manager = AuthorizationManager::new_with_oauth_http_client(address.clone(), client).await?;
    // The person named both endpoints, so the answer need not prove that they belong together.
    manager.set_allow_missing_response_issuer(true);
    Ok((manager, metadata))
}

impl SignIn {
    /// The page on which the person consents.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Whether the browser was sent to `address` by this sign-in.
    pub fn is_answered_by(&self, address: &Url) -> bool {
        parameter(address, "state") == parameter(&self.url, "state")
    }

    /// Stores the tokens, given the address that the browser was sent back to.
    pub async fn finish(self, address: &Url) -> Result<(), LoginError> {
        if let Some(error) = parameter(address, "error_description").or_else(|| parameter(address, "error")) {
            return Err(AuthError::AuthorizationFailed(error).into());
        }
        self.session.handle_callback_url(address.as_str()).await?;
        let resource = parameter(&self.url, "resource").and_then(|resource| resource.parse().ok());
        let stored = Stored {
            version: VERSION,
            resource: resource.unwrap_or_else(|| self.login.0.address.clone()),
            metadata: self.metadata,
            client_secret: self.client_secret,
            credentials: self.store.load().await?.ok_or(LoginError::Expired)?,
        };
        std::fs::remove_file(&self.login.0.challenge_file).ok();
        self.login.locked(move |login| login.write(&stored)).await
    }
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
