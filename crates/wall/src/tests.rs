//! Tests that apply the wall to a forked process.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

/// Runs `check` behind the wall, in a process of its own, and returns its exit code.
fn behind_the_wall(hidden: &[PathBuf], check: impl FnOnce() -> i32) -> i32 {
    let mut status = 0;
    // SAFETY: the child takes no lock but the allocator's, which libc keeps usable across `fork`.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(if crate::hide(hidden).and_then(|()| crate::wall()).is_ok() { check() } else { 100 }),
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert!(libc::WIFEXITED(status));
    libc::WEXITSTATUS(status)
}

#[test]
fn the_wall_keeps_ordinary_work_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let [home, root] = ["home", "project"].map(|name| folder.path().join(name));
    let secret = home.join("store/secret");
    fs::create_dir_all(home.join("store")).and(fs::create_dir(&root)).and(fs::write(&secret, "private")).unwrap();
    let hidden = [home.join("store"), home.join("later/store")];
    let host = std::process::id();
    let failed = behind_the_wall(&hidden, || {
        let checks = [
            fs::read(&secret).is_err(),
            fs::write(hidden[1].join("grant"), "x").is_err(),
            fs::read(format!("/proc/{host}/root{}", secret.display())).is_err(),
            fs::read(format!("/proc/{host}/environ")).is_err(),
            // SAFETY: signal 0 only asks.
            unsafe { libc::kill(host as i32, 0) } != 0,
            // SAFETY: were it to succeed, the copy would only finish these checks.
            unsafe { libc::fork() } < 0,
            std::os::unix::process::CommandExt::exec(&mut std::process::Command::new("/bin/false")).kind()
                == ErrorKind::PermissionDenied,
            rustix::mount::unmount(&hidden[0], rustix::mount::UnmountFlags::DETACH).is_err(),
            fs::write(home.join("new"), "x").is_ok(),
            fs::rename(home.join("new"), root.join("moved")).is_ok(),
            std::net::TcpListener::bind("127.0.0.1:0").is_ok(),
        ];
        checks.iter().position(|passed| !passed).map_or(0, |index| 10 + index as i32)
    });
    assert_eq!(failed, 0);
    assert!(root.join("moved").exists() && !hidden[1].join("grant").exists());
}

#[test]
fn where_the_id_map_is_refused_the_user_stays_who_they_are() {
    use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
    let mut status = 0;
    // SAFETY: the child takes no lock but the allocator's, which libc keeps usable across `fork`.
    unsafe {
        match libc::fork() {
            0 => {
                // Root becomes an ordinary user. The id map of an undumpable process belongs to root.
                libc::syscall(libc::SYS_setresuid, 4321, 4321, 4321);
                let none = CapabilitySet::empty();
                set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none }).ok();
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                let user = libc::geteuid();
                libc::_exit(i32::from(crate::hide(&[]).is_err() || libc::geteuid() != user))
            }
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0);
}
