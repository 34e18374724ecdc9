//! The calls that differ between systems. Linux has the faster and stricter ones, and any other Unix takes `portable`.

#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod linux;
#[cfg(any(test, not(all(target_os = "linux", not(feature = "portable")))))]
mod portable;

#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub use linux::*;
#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
pub use portable::*;

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use rustix::fs::{Mode, OFlags};

    macro_rules! follows_no_link {
        ($name:ident, $side:path) => {
            #[test]
            fn $name() {
                use $side as side;
                let temp = tempfile::tempdir().unwrap();
                let base = temp.path().canonicalize().unwrap();
                std::fs::create_dir(base.join("folder")).unwrap();
                symlink("folder", base.join("link")).unwrap();
                let create = |path| side::open(&base.join(path), OFlags::WRONLY | OFlags::CREATE, Mode::RUSR);

                assert!(create("link/new").is_err());
                assert!(!base.join("folder/new").exists());
                let file = create("folder/new").unwrap();
                assert!(side::path_of(&file).is_none_or(|path| path == base.join("folder/new")));
                assert!(side::metadata(&base.join("link")).unwrap().is_symlink());
                assert!(side::metadata(&base.join("link/new")).is_err());
                assert!(side::pin(&base.join("link")).is_err());
                assert!(side::pin(&base.join("folder")).unwrap().1.join("new").is_file());
                assert!(
                    side::is_free_of_links(&base.join("folder/new")) && !side::is_free_of_links(&base.join("link"))
                );
            }
        };
    }

    follows_no_link!(this_system_follows_no_link, super::super::platform);
    follows_no_link!(the_portable_side_follows_no_link, super::portable);
}
