//! Tests of exits, signals, limits and isolation from other processes.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn exit_codes_and_signals_come_through() {
    let scratch = Scratch::new();
    for is_confined in [true, false] {
        assert_eq!(scratch.run_as(is_confined, &["sh", "-c", "exit 7"]).await.exit.code, Some(7));
        assert_eq!(scratch.run_as(is_confined, &["ls", "/proc/self/fd"]).await.ok(), "0\n1\n2\n3");
        let (mut child, _output) = scratch.start_as(is_confined, &["sleep", "1000"]).await;
        child.signaller().signal(libc::SIGTERM);
        assert_eq!(child.wait().await.unwrap().signal, Some(libc::SIGTERM));
    }
    let line = "sleep 1000 & kill -STOP $!; kill -CONT $!; kill $!; wait $!; echo $?; yes | head -1";
    assert_eq!(scratch.shell(line).await.ok(), "143\ny");
}

#[tokio::test]
async fn dropping_a_child_ends_its_daemons() {
    for is_confined in [true, false] {
        let scratch = Scratch::new();
        let (mut child, output) = scratch.start_as(is_confined, &["sh", "-c", "(setsid sleep 1000 &); echo up"]).await;
        assert_eq!(child.wait().await.unwrap().code, Some(0));
        drop(child);
        // The pipe ends only when the daemon, which holds it, has died.
        assert_eq!(read_all(output).await, "up\n");
    }
}

#[tokio::test]
async fn other_processes_are_closed() {
    let scratch = Scratch::new();
    let (other, _output) = scratch.start_as(false, &["sleep", "1000"]).await;
    // SAFETY: this takes only numbers.
    let memory = unsafe { libc::shmget(libc::IPC_PRIVATE, 4096, 0o600) };
    let script = format!(
        "import fcntl, resource; other, libc = {}, ctypes.CDLL(None)
for pid in other, os.getppid():
    for name in 'environ', 'mem', 'fd/1', 'cwd/.': attempt(lambda: os.open(f'/proc/{{pid}}/{{name}}', os.O_RDONLY))
attempt(lambda: os.kill(other, 9)); attempt(lambda: os.killpg(other, 9)); attempt(lambda: os.pidfd_open(other))
attempt(lambda: resource.prlimit(other, resource.RLIMIT_NOFILE, (0, 0))); attempt(lambda: os.setpriority(0, other, 19))
attempt(lambda: fcntl.fcntl(1, fcntl.F_SETOWN, other))
own = libc.shmget(0, 4096, 0o600)
print(libc.ptrace(16, other, 0, 0), libc.shmctl({memory}, 0, 0), libc.shmctl(own, 0, 0), libc.unshare(0x10000000))",
        other.pid()
    );
    let run = scratch.python(&script).await;
    // SAFETY: removing reads no memory.
    assert_eq!(unsafe { libc::shmctl(memory, libc::IPC_RMID, std::ptr::null_mut()) }, 0);
    assert_eq!(run.ok(), "EACCES ".repeat(8) + &"EPERM ".repeat(6) + "-1 -1 0 -1");
    assert!(other.signaller().is_tree_alive());
    assert!(scratch.gate.notices.lock().contains(&Notice::Refused(Forbidden::Namespaces)));
}

#[tokio::test]
async fn each_program_of_a_line_runs_as_its_gate_says() {
    let scratch = Scratch::new();
    scratch.write("closed/key", "private");
    for (name, line) in [("trusted", "cat - \"$1\"; exit 5"), ("closed/program", "touch made")] {
        scratch.write(name, &format!("#!/bin/sh\n{line}\n"));
        fs::set_permissions(scratch.root.join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let line = "echo -n 'a ' | ./trusted closed/key | tr a-z A-Z; echo \" ${PIPESTATUS[1]}\"; closed/program; echo $?";
    assert_eq!(scratch.shell(line).await.ok(), "A PRIVATE 5\n126");
    assert!(!scratch.root.join("made").exists());
}

#[tokio::test]
async fn a_tree_is_killed_at_its_limits() {
    let mut scratch = Scratch::new();
    scratch.limits = Limits { memory_mb: 64, processes: 8 };
    assert_eq!(scratch.shell("while :; do sleep 1000 & done").await.exit.signal, Some(libc::SIGKILL));
    let hog = scratch.python("import time; held = b'x' * (100 << 20); time.sleep(1000)").await;
    assert_eq!(hog.exit.signal, Some(libc::SIGKILL));
    let mut notices = scratch.gate.notices.lock();
    notices.retain(|notice| !matches!(notice, Notice::Refused(_)));
    assert_eq!(*notices, [Notice::ProcessLimit(8), Notice::MemoryLimit(64)]);
}
