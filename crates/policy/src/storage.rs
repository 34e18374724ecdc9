//! Writing the person's stores so that a crash, a full disk or a second command loses nothing.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

/// Replaces `path` in one step with an owner-only file, synced to disk. Missing folders are made owner-only.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = create_parent(path)?;
    let draft = crate::Draft::new(folder, 0o600)?;
    draft.file().write_all(bytes)?;
    draft.file().sync_all()?;
    draft.publish(path)?;
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(())
}

/// Runs `change` while holding an exclusive lock beside the store at `path`.
pub fn with_lock<T>(path: &Path, change: impl FnOnce() -> T) -> io::Result<T> {
    create_parent(path)?;
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let lock: File = options.create(true).append(true).open(path.with_added_extension("lock"))?;
    lock.lock()?;
    let result = change();
    // Closing is not enough: a child forked meanwhile shares the lock until it starts its program.
    lock.unlock()?;
    Ok(result)
}

fn create_parent(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    Ok(folder)
}
