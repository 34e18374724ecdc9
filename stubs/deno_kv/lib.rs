//! Replaces `Deno.openKv`.

use std::path::PathBuf;

deno_core::extension!(deno_kv, options = { _handler: Box<Handler>, _config: KvConfig }, state = |_state, _options| {});

pub struct KvConfig;

impl KvConfig {
    pub fn builder() -> Self {
        Self
    }

    pub fn build(self) -> Self {
        self
    }
}

pub struct Handler;

impl Handler {
    pub fn new(_folder: Option<PathBuf>, _seed: Option<u64>) -> Self {
        Self
    }

    pub fn remote_or_sqlite<R, K>(_folder: Option<PathBuf>, _seed: Option<u64>, _: remote::HttpOptions<R, K>) -> Self {
        Self
    }
}

pub mod dynamic {
    pub use super::Handler as MultiBackendDbHandler;
}

pub mod sqlite {
    pub use super::Handler as SqliteDbHandler;
}

pub mod remote {
    pub struct HttpOptions<R, K> {
        pub user_agent: String,
        pub root_cert_store_provider: R,
        pub unsafely_ignore_certificate_errors: Option<Vec<String>>,
        pub client_cert_chain_and_key: K,
        pub proxy: Option<()>,
    }
}
