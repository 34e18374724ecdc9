//! Compiled modules and V8 bytecode on disk, named by a hash of everything that they were made from.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use deno_core::url::Url;
use deno_runtime::code_cache::{CodeCache, CodeCacheType};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::{ByteBuf, Bytes};
use toolhost_files::{content_hash, read_cached, write_cached};

use crate::process_state::process_state;

#[derive(Clone, Copy)]
pub struct Cache {
    pub build_id: &'static str,
}

/// Collects a key's bytes, since `Hasher` itself only gives 64 bits.
#[derive(Default)]
struct KeyBytes(Vec<u8>);

impl Hasher for KeyBytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        content_hash(&self.0) as u64
    }
}

impl Cache {
    fn path(&self, key: impl Hash) -> PathBuf {
        let mut bytes = KeyBytes::default();
        (self.build_id, key).hash(&mut bytes);
        process_state().cache.join(format!("{:032x}", content_hash(&bytes.0)))
    }

    pub fn read<T: DeserializeOwned>(&self, key: impl Hash) -> Option<T> {
        read_cached(&self.path(key))
    }

    pub fn read_or<T: Serialize + DeserializeOwned, E>(
        &self,
        key: impl Hash,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let path = self.path(key);
        read_cached(&path).map_or_else(|| make().inspect(|made| write_cached(&path, made)), Ok)
    }

    pub fn read_code(&self, url: &Url, hash: u64) -> Option<Vec<u8>> {
        self.read(("bytecode", url, hash)).map(ByteBuf::into_vec)
    }

    pub fn write_code(&self, url: &Url, hash: u64, data: &[u8]) {
        write_cached(&self.path(("bytecode", url, hash)), &Bytes::new(data));
    }
}

/// The bytecode cache that `require` uses.
impl CodeCache for Cache {
    fn get_sync(&self, url: &Url, _: CodeCacheType, hash: u64) -> Option<Vec<u8>> {
        self.read_code(url, hash)
    }

    fn set_sync(&self, url: Url, _: CodeCacheType, hash: u64, data: &[u8]) {
        self.write_code(&url, hash, data);
    }
}
