//! Atomic file replacement: a reader never sees half of a file, and a kill never leaves half of one.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

/// A new file that nobody sees until it is whole. Dropping it discards it.
pub struct Draft(Kind);

enum Kind {
    /// An `O_TMPFILE` file, which the kernel removes if the process dies.
    Unnamed(File),
    /// For file systems that have no unnamed files.
    Named(NamedTempFile),
}

impl Draft {
    /// A draft of a file in `folder`. The umask applies to `mode`.
    pub fn new(folder: &Path, mode: u32) -> io::Result<Self> {
        Ok(Self(match platform::create_unnamed(folder, mode) {
            Ok(file) => Kind::Unnamed(file),
            Err(_) => {
                Kind::Named(tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?)
            }
        }))
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        match &self.0 {
            Kind::Unnamed(file) => file,
            Kind::Named(file) => file.as_file(),
        }
    }

    /// Puts the draft in the place of `path`, which must be in its folder.
    pub fn publish(self, path: &Path) -> io::Result<()> {
        match self.0 {
            Kind::Unnamed(file) => platform::name(&file, path),
            Kind::Named(file) => Ok(file.persist(path).map(drop)?),
        }
    }
}

#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod platform {
    use std::fs::{self, File};
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};
    use rustix::io::Errno;

    pub fn create_unnamed(folder: &Path, mode: u32) -> io::Result<File> {
        Ok(rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from_raw_mode(mode))?
            .into())
    }

    pub fn name(file: &File, path: &Path) -> io::Result<()> {
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        let link = |name: &Path| rustix::fs::linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW);
        match link(path) {
            Err(Errno::EXIST) => {}
            linked => return Ok(linked?),
        }
        // `linkat` cannot replace a file, so the draft is linked under a staging name and then renamed. All drafts of
        // one file share that name, so the next write removes a draft that a kill left there.
        let staged = staging_name(path);
        file.lock()?;
        while let Err(error) = link(&staged) {
            if error != Errno::EXIST {
                return Err(error.into());
            }
            remove_if_abandoned(&staged)?;
        }
        let renamed = fs::rename(&staged, path).inspect_err(|_| drop(fs::remove_file(&staged)));
        file.unlock().and(renamed)
    }

    pub fn staging_name(path: &Path) -> PathBuf {
        let hash = crate::digest(&[path.file_name().unwrap_or_default().as_encoded_bytes()]);
        path.with_file_name(format!(".toolhost-draft-{}", &hash[..16]))
    }

    /// Removes a draft that a killed writer left at `staged`. A live writer holds its draft's lock until it has renamed
    /// the draft, so this waits for that lock.
    fn remove_if_abandoned(staged: &Path) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let other = match rustix::fs::open(staged, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(()),
            opened => File::from(opened?),
        };
        other.lock()?;
        let inode = other.metadata()?.ino();
        if staged.symlink_metadata().is_ok_and(|found| found.ino() == inode) { fs::remove_file(staged) } else { Ok(()) }
    }
}

#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
mod platform {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create_unnamed(_: &Path, _: u32) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn name(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(all(test, target_os = "linux", not(feature = "portable")))]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    fn draft_of(folder: &Path, text: &str) -> Draft {
        let draft = Draft::new(folder, 0o666).unwrap();
        draft.file().write_all(text.as_bytes()).unwrap();
        draft
    }

    #[test]
    fn a_draft_has_no_name_until_it_is_published() {
        let folder = tempfile::tempdir().unwrap();
        let draft = draft_of(folder.path(), "new");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        draft.publish(&folder.path().join("note")).unwrap();
        assert_eq!(fs::read_to_string(folder.path().join("note")).unwrap(), "new");
    }

    #[test]
    fn writers_of_one_file_all_succeed_and_clear_away_an_abandoned_draft() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, note) = (folder.path(), &folder.path().join("note"));
        fs::write(note, "old").unwrap();
        fs::write(platform::staging_name(note), "").unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..20).for_each(|_| draft_of(folder, "new").publish(note).unwrap()));
            }
        });
        assert_eq!((fs::read_to_string(note).unwrap(), folder.read_dir().unwrap().count()), ("new".into(), 1));
    }
}
