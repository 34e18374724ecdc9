//! Cache files with a checksum. A missing, partly written or damaged file reads as absent, so the caller makes it
//! again.

use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Draft, content_hash};

/// The value stored at `path`, if it is whole.
pub fn read_cached<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = std::fs::read(path).ok()?;
    let (body, checksum) = bytes.split_last_chunk()?;
    (content_hash(body) == u128::from_le_bytes(*checksum)).then(|| postcard::from_bytes(body).ok())?
}

/// Stores `value`, owner-only. A cache that cannot be written only costs time, so failure is not reported.
pub fn write_cached(path: &Path, value: &impl Serialize) {
    let write = || -> io::Result<()> {
        let mut bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
        bytes.extend(content_hash(&bytes).to_le_bytes());
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let draft = Draft::new(folder, 0o600)?;
        draft.file().write_all(&bytes)?;
        draft.publish(path)
    };
    write().ok();
}

/// Removes the files in `folder` that have been neither read nor written for a month. Looks once a day at most.
pub fn sweep_cache(folder: &Path) {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let is_older =
        |time: io::Result<SystemTime>, age| time.is_ok_and(|time| time.elapsed().is_ok_and(|passed| passed > age));
    let marker = folder.join("swept");
    if marker.metadata().is_ok_and(|found| !is_older(found.modified(), DAY)) || std::fs::write(&marker, "").is_err() {
        return;
    }
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry
            .metadata()
            .is_ok_and(|found| is_older(found.modified(), 30 * DAY) && is_older(found.accessed(), 30 * DAY))
        {
            std::fs::remove_file(entry.path()).ok();
        }
    }
}
