//! Replaces the Cache API. No cache is ever created.

use std::convert::Infallible;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

deno_core::extension!(deno_cache, options = { _create: Option<CreateCache> }, state = |_state, _options| {});

pub struct CreateCache(pub Arc<dyn Fn() -> Result<CacheImpl, Infallible>>);

pub enum CacheImpl {
    Lsc(LscBackend),
    Sqlite(SqliteBackedCache),
}

pub struct CacheShard;

impl CacheShard {
    pub fn new(_endpoint: String, _token: String) -> Self {
        Self
    }
}

#[derive(Default)]
pub struct LscBackend;

impl LscBackend {
    pub fn set_shard(&self, _shard: Rc<CacheShard>) {}
}

pub struct SqliteBackedCache;

impl SqliteBackedCache {
    pub fn new(_folder: PathBuf) -> Result<Self, Infallible> {
        Ok(Self)
    }
}
