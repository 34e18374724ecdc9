use std::io::ErrorKind;

use super::*;

/// Runs `check` behind the wall, in a process of its own, and returns its exit code.
fn behind_the_wall(hidden: &[PathBuf], check: impl FnOnce() -> i32) -> i32 {
    let mut status = 0;
    // SAFETY: the child takes no lock but the allocator's, which libc keeps usable across `fork`.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(if crate::wall(hidden).is_ok() { check() } else { 100 }),
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert!(libc::WIFEXITED(status));
    libc::WEXITSTATUS(status)
}

#[test]
fn the_wall_keeps_ordinary_work_and_nothing_else() {
    let world = World::new();
    let secret = world.write("home/store/secret", "private");
    let hidden = [world.home.join("store"), world.home.join("later/store")];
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
            fs::write(world.home.join("new"), "x").is_ok(),
            fs::rename(world.home.join("new"), world.root.join("moved")).is_ok(),
            std::net::TcpListener::bind("127.0.0.1:0").is_ok(),
        ];
        checks.iter().position(|passed| !passed).map_or(0, |index| 10 + index as i32)
    });
    assert_eq!(failed, 0);
    assert!(world.root.join("moved").exists() && !hidden[1].join("grant").exists());
}
