//! Saves the full text of results that were truncated for a model, in a folder that an agent can read and tools cannot.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toolhost_files::Draft;

const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const MAX_TOTAL_BYTES: u64 = 1 << 30;
/// Kept low because each save lists the whole folder.
const MAX_FILES: usize = 1000;

/// Saves a call's `text` in `folder`, and removes the oldest texts that are past the limits.
pub fn save(folder: &Path, call: &str, text: &str) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let file = folder.join(call).with_added_extension("txt");
    let draft = Draft::new(folder, 0o600)?;
    draft.file().write_all(text.as_bytes())?;
    draft.publish(&file)?;
    prune(folder, MAX_TOTAL_BYTES);
    Ok(file)
}

fn prune(folder: &Path, max_total_bytes: u64) {
    let describe = |entry: fs::DirEntry| {
        let found = entry.metadata().ok()?;
        Some((found.modified().ok()?, found.len(), entry.path()))
    };
    let mut files: Vec<_> = folder.read_dir().into_iter().flatten().flatten().filter_map(describe).collect();
    files.sort_by_key(|(modified, ..)| Reverse(*modified));
    let mut total = 0;
    for (newer, (modified, bytes, path)) in files.into_iter().enumerate() {
        total += bytes;
        if newer >= MAX_FILES || total > max_total_bytes || modified.elapsed().is_ok_and(|age| age > MAX_AGE) {
            fs::remove_file(path).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn the_oldest_texts_make_way() {
        let folder = tempfile::tempdir().unwrap();
        let files = [("new", 0), ("older", 1), ("stale", 8)].map(|(call, days)| {
            let file = save(folder.path(), call, "12345").unwrap();
            let saved = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
            fs::File::open(&file).unwrap().set_modified(saved).unwrap();
            file
        });
        for (max_total_bytes, kept) in [(100, [true, true, false]), (9, [true, false, false])] {
            prune(folder.path(), max_total_bytes);
            assert_eq!(files.each_ref().map(|file| file.exists()), kept);
        }
    }
}
