//! The HTTP client that asks registries, and the cache of their answers.

use std::future::Future;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use deno_cache_dir::npm::NpmCacheDir;
use deno_error::JsErrorBox;
use deno_npm_cache::{
    DownloadError, NpmCacheHttpClient, NpmCacheHttpClientBytesResponse, NpmCacheHttpClientResponse, NpmCacheSetting,
    NpmPackumentFormat, RegistryInfoProvider,
};
use deno_npm_installer::NpmCacheServices;
use deno_npmrc::RegistryConfig;
use reqwest::{StatusCode, header};
use sys_traits::impls::RealSys;
use tokio::sync::Semaphore;
use url::Url;

use crate::Error;
use crate::error::with_causes;
use crate::settings::Settings;

const PARALLEL_REQUESTS: usize = 16;
const ATTEMPTS: u32 = 3;

/// Package metadata and unpacked tarballs, kept in a cache folder.
pub(crate) struct Registry {
    pub services: NpmCacheServices<Http, RealSys>,
    /// Answers from the cache alone.
    pub offline: RegistryInfoProvider<Http, RealSys>,
    pub http: Arc<Http>,
}

impl Registry {
    pub fn connect(settings: &Settings, cache: &Path) -> Result<Self, Error> {
        let cache = std::path::absolute(cache).map_err(Error::io(cache))?;
        let client = reqwest::Client::builder()
            .user_agent(concat!("toolhost/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(15))
            .read_timeout(Duration::from_secs(60))
            .build()
            .map_err(Error::registry)?;
        let needs_dates = settings.newest_release().is_some();
        let format = if needs_dates { NpmPackumentFormat::Full } else { NpmPackumentFormat::Abbreviated };
        let http = Arc::new(Http { client, slots: Semaphore::new(PARALLEL_REQUESTS), needs_dates });
        let npmrc = &settings.npmrc;
        let folder = Arc::new(NpmCacheDir::new(&RealSys, cache, npmrc.get_all_known_registries_urls()));
        let services = |setting| {
            NpmCacheServices::new(folder.clone(), RealSys, setting, npmrc.clone(), http.clone(), format, None)
        };
        let only_cached = services(NpmCacheSetting::Only).npm_cache().clone();
        let offline = RegistryInfoProvider::new(only_cached, http.clone(), npmrc.clone(), format);
        Ok(Self { services: services(NpmCacheSetting::Use), offline, http })
    }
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
    /// Only the full list of a package's versions says when each was published.
    needs_dates: bool,
}

impl Http {
    async fn get(
        &self,
        url: &Url,
        auth: Option<&str>,
        etag: Option<&str>,
    ) -> reqwest::Result<NpmCacheHttpClientResponse> {
        let mut request = self.client.get(url.clone());
        // The cached list may be the abbreviated one, and some registries give it the same ETag as the full one.
        let etag = etag.filter(|_| !self.needs_dates);
        if !self.needs_dates && !url.path().ends_with(".tgz") {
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
