//! Which registry to ask, and the HTTP client that asks it.

use std::env;
use std::future::Future;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use deno_cache_dir::npm::NpmCacheDir;
use deno_error::JsErrorBox;
use deno_npm_cache::{
    DownloadError, NpmCacheHttpClient, NpmCacheHttpClientBytesResponse, NpmCacheHttpClientResponse, NpmCacheSetting,
    NpmPackumentFormat,
};
use deno_npm_installer::NpmCacheServices;
use deno_npmrc::{NpmRc, NpmRegistryUrl, RegistryConfig, ResolvedNpmRc};
use reqwest::{StatusCode, header};
use sys_traits::impls::RealSys;
use tokio::sync::Semaphore;
use url::Url;

use crate::Error;
use crate::error::with_causes;
use crate::manifest::read_text;

const PARALLEL_REQUESTS: usize = 16;
const ATTEMPTS: u32 = 3;

/// npm's settings as npm ranks them: the environment, then the project's `.npmrc` if given, then the user's.
pub(crate) fn settings(project: Option<&Path>) -> Result<ResolvedNpmRc, Error> {
    let from_env = |name: &str| env::var(name).or_else(|_| env::var(name.to_uppercase())).ok();
    let user = from_env("npm_config_userconfig").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".npmrc")));
    let mut text = String::new();
    let mut strongest = PathBuf::from(".npmrc");
    for path in user.into_iter().chain(project.map(|folder| folder.join(".npmrc"))) {
        if let Some(more) = read_text(&path)? {
            text = format!("{text}{more}\n");
            strongest = path;
        }
    }
    if let Some(registry) = from_env("npm_config_registry") {
        text = format!("{text}registry={registry}\n");
    }
    // The parser's own message quotes the line, which may hold a token.
    let npmrc = NpmRc::parse(&RealSys, &text).map_err(|_| Error::invalid(&strongest, "expected `key=value` lines"))?;
    npmrc.as_resolved(&NpmRegistryUrl::for_npm(&RealSys)).map_err(|error| Error::invalid(&strongest, error))
}

/// Package metadata and unpacked tarballs, kept under `cache`.
pub(crate) fn connect(settings: &Arc<ResolvedNpmRc>, cache: &Path) -> Result<NpmCacheServices<Http, RealSys>, Error> {
    let cache = std::path::absolute(cache).map_err(Error::io(cache))?;
    let client = reqwest::Client::builder()
        .user_agent(concat!("toolhost/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        .read_timeout(Duration::from_secs(60))
        .build()
        .map_err(Error::registry)?;
    Ok(NpmCacheServices::new(
        Arc::new(NpmCacheDir::new(&RealSys, cache, settings.get_all_known_registries_urls())),
        RealSys,
        NpmCacheSetting::Use,
        settings.clone(),
        Arc::new(Http { client, slots: Semaphore::new(PARALLEL_REQUESTS) }),
        NpmPackumentFormat::Abbreviated,
        None,
    ))
}

/// Runs `work` on a runtime of its own, since Deno's installer needs a single-threaded one.
pub(crate) fn block_on<T>(limit: Duration, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::registry)?;
    runtime.block_on(async { tokio::time::timeout(limit, work).await.map_err(|_| Error::TimedOut(limit))? })
}

#[derive(Debug)]
pub(crate) struct Http {
    client: reqwest::Client,
    slots: Semaphore,
}

impl Http {
    async fn get(
        &self,
        url: &Url,
        auth: Option<&str>,
        etag: Option<&str>,
    ) -> reqwest::Result<NpmCacheHttpClientResponse> {
        let mut request = self.client.get(url.clone());
        if !url.path().ends_with(".tgz") {
            request =
                request.header(header::ACCEPT, "application/vnd.npm.install-v1+json, application/json;q=0.8, */*");
        }
        for (name, value) in [(header::AUTHORIZATION, auth), (header::IF_NONE_MATCH, etag)] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        let response = request.send().await?;
        Ok(match response.status() {
            StatusCode::NOT_FOUND => NpmCacheHttpClientResponse::NotFound,
            StatusCode::NOT_MODIFIED if etag.is_some() => NpmCacheHttpClientResponse::NotModified,
            _ => {
                let etag = response.headers().get(header::ETAG).and_then(|etag| etag.to_str().ok()).map(str::to_owned);
                let bytes = response.error_for_status()?.bytes().await?.into();
                NpmCacheHttpClientResponse::Bytes(NpmCacheHttpClientBytesResponse { bytes, etag })
            }
        })
    }
}

#[async_trait::async_trait(?Send)]
impl NpmCacheHttpClient for Http {
    async fn download_with_retries_on_any_tokio_runtime(
        &self,
        url: Url,
        auth: Option<String>,
        etag: Option<String>,
        _: Option<&RegistryConfig>,
    ) -> Result<NpmCacheHttpClientResponse, DownloadError> {
        let _slot = self.slots.acquire().await;
        let may_pass = |status: StatusCode| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        let mut attempt = 1;
        loop {
            match self.get(&url, auth.as_deref(), etag.as_deref()).await {
                Ok(response) => return Ok(response),
                Err(error) if attempt < ATTEMPTS && error.status().is_none_or(may_pass) => {
                    tokio::time::sleep(Duration::from_millis(200) * attempt).await;
                    attempt += 1;
                }
                Err(error) => {
                    let status_code = error.status().map(|status| status.as_u16());
                    return Err(DownloadError { status_code, error: JsErrorBox::generic(with_causes(&error)) });
                }
            }
        }
    }
}
