//! Fetches and unpacks packages from git repositories and tarballs.

use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use deno_npm::NpmPackageId;
use deno_npm_cache::{NpmCacheHttpClient, NpmCacheHttpClientResponse, maybe_auth_header_value_for_npm_registry};
use deno_semver::Version;
use deno_semver::package::PackageNv;
use serde_json::Value;
use sha2::{Digest, Sha512};
use toolhost_policy::{DEPENDENCY_SECTIONS, PackageSource};
use url::Url;

use crate::lock::Lock;
use crate::manifest::{Dependencies, dependencies_in, read_json};
use crate::registry::Registry;
use crate::resolution::not_from_registry;
use crate::settings::Settings;
use crate::{Error, git};

const MAX_UNPACKED_BYTES: u64 = 1 << 30;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// An unpacked package.
pub(crate) struct Fetched {
    /// Its version has a `source` pre-release tag, to keep it distinct from every registry package.
    pub id: NpmPackageId,
    pub folder: PathBuf,
    /// The commit or checksum for the lock file. A local tarball has none, so that it can be rebuilt.
    pub pin: Option<String>,
    pub dependencies: Dependencies,
    /// The peer dependencies that are not optional.
    pub peers: Dependencies,
}

pub(crate) struct Sources<'a> {
    pub registry: &'a Registry,
    pub settings: &'a Settings,
    pub lock: &'a Lock,
    /// The folder of unpacked packages, shared by all projects.
    pub cache: PathBuf,
}

impl Sources<'_> {
    /// Gets what the lock file pins `specifier` to, or else what it names today.
    pub async fn fetch(&self, name: &str, specifier: &str, source: &PackageSource) -> Result<Fetched, Error> {
        let folder_for =
            |content: &str| self.cache.join(toolhost_policy::digest(&[specifier.as_bytes(), content.as_bytes()]));
        let locked = self.lock.pin(specifier);
        if let Some(folder) = locked.as_deref().map(folder_for).filter(|folder| folder.is_dir()) {
            return Fetched::read(name, folder, locked);
        }
        fs::create_dir_all(&self.cache).map_err(Error::io(&self.cache))?;
        let scratch = tempfile::tempdir_in(&self.cache).map_err(Error::io(&self.cache))?;
        let (content, archive) = match source {
            PackageSource::Git { url, reference } => {
                git::archive(url, locked.as_deref().or(reference.as_deref()), scratch.path()).await?
            }
            PackageSource::Url(url) => with_checksum(self.download(url).await?),
            PackageSource::Tarball(path) if path.is_file() => with_checksum(fs::read(path).map_err(Error::io(path))?),
            PackageSource::Tarball(path) | PackageSource::Folder(path) => {
                return Err(Error::invalid(path, "there is no such file"));
            }
        };
        if locked.is_some_and(|locked| locked != content) {
            return Err(self.lock.problem(format!("{name} is not what it was when it was locked")));
        }
        let (unpacked, folder) = (scratch.path().join("package"), folder_for(&content));
        unpack(&archive, &unpacked).map_err(|error| Error::Source(format!("it cannot be unpacked: {error}")))?;
        // Another process may have finished the same download first.
        if let Err(error) = fs::rename(unpacked, &folder)
            && !folder.is_dir()
        {
            return Err(Error::io(&folder)(error));
        }
        Fetched::read(name, folder, Some(content).filter(|_| !matches!(source, PackageSource::Tarball(_))))
    }

    async fn download(&self, url: &Url) -> Result<Vec<u8>, Error> {
        let credentials = self.settings.npmrc.tarball_config(url);
        let auth = credentials.map(|config| maybe_auth_header_value_for_npm_registry(config)).transpose();
        let auth = auth.map_err(Error::registry)?.flatten();
        let response = self.registry.http.download_with_retries_on_any_tokio_runtime(url.clone(), auth, None, None);
        match response.await.map_err(Error::registry)? {
            NpmCacheHttpClientResponse::Bytes(response) => Ok(response.bytes),
            _ => Err(Error::Source("there is nothing at its address".into())),
        }
    }
}

impl Fetched {
    fn read(name: &str, folder: PathBuf, pin: Option<String>) -> Result<Self, Error> {
        let json = read_json(&folder.join("package.json"))?.ok_or(Error::Source("it has no package.json".into()))?;
        if json["scripts"]["prepare"].is_string() && !has_entry_point(&json, &folder) {
            return Err(Error::Source(
                "its `prepare` script must build it, and no script runs; run `npm install`".into(),
            ));
        }
        let mut dependencies = dependencies_in(&json, &DEPENDENCY_SECTIONS[1..], &folder)?;
        dependencies.retain(|name, _| !folder.join("node_modules").join(name).exists());
        let mut peers = dependencies_in(&json, &["peerDependencies"], &folder)?;
        peers.retain(|name, _| json["peerDependenciesMeta"][name]["optional"] != true);
        if let Some((needed, need)) =
            dependencies.iter().find(|(_, need)| need.request().is_none() && !need.is_optional)
        {
            return Err(Error::Source(not_from_registry(&name, needed, &need.specifier)));
        }
        let version = json["version"].as_str().and_then(|version| Version::parse_from_npm(version).ok());
        let mut version = version.unwrap_or_default();
        version.pre.push("source".into());
        let id = NpmPackageId { nv: PackageNv { name: name.into(), version }, peer_dependencies: Default::default() };
        Ok(Self { id, folder, pin, dependencies, peers })
    }
}

/// Whether a file that `exports` or `main` names is there, if they name any.
fn has_entry_point(json: &Value, folder: &Path) -> bool {
    let mut queue = vec![json.get("exports").map_or(&json["main"], |exports| exports.get(".").unwrap_or(exports))];
    let mut files = Vec::new();
    while let Some(value) = queue.pop() {
        queue.extend(value.as_object().into_iter().flat_map(|conditions| conditions.values()));
        files.extend(value.as_str().filter(|file| !file.contains('*')).map(|file| folder.join(file)));
    }
    files.is_empty() || files.iter().any(|file| file.exists() || file.with_added_extension("js").exists())
}

fn with_checksum(bytes: Vec<u8>) -> (String, Vec<u8>) {
    (format!("sha512-{}", BASE64_STANDARD.encode(Sha512::digest(&bytes))), bytes)
}

/// Unpacks the ordinary files of the archive's top folder. Like npm, it leaves out links.
fn unpack(archive: &[u8], into: &Path) -> io::Result<()> {
    let reader: Box<dyn Read + '_> = if archive.starts_with(&GZIP_MAGIC) {
        Box::new(flate2::read::GzDecoder::new(archive))
    } else {
        Box::new(archive)
    };
    fs::create_dir(into)?;
    let mut total = 0_u64;
    for entry in tar::Archive::new(reader).entries()? {
        let mut entry = entry?;
        total = total.saturating_add(entry.size());
        if total > MAX_UNPACKED_BYTES {
            return Err(io::Error::other(format!("it is larger than {} GB", MAX_UNPACKED_BYTES >> 30)));
        }
        let path: PathBuf = entry.path()?.components().skip(1).collect();
        let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        if let Some(folder) = path.parent().filter(|_| stays_inside && entry.header().entry_type().is_file()) {
            fs::create_dir_all(into.join(folder))?;
            entry.unpack(into.join(&path))?;
        }
    }
    Ok(())
}
