use std::io::ErrorKind;

use super::*;

#[tokio::test]
async fn exit_codes_and_signals_come_through() {
    let world = World::new();
    assert_eq!(world.shell("exit 7").await.exit.code, Some(7));
    let (mut child, _output) = world.start(&["sleep", "1000"]).await.unwrap();
    child.signaller().signal(libc::SIGTERM);
    assert_eq!(child.wait().await.unwrap().signal, Some(libc::SIGTERM));
}

#[tokio::test]
async fn dropping_a_child_ends_its_daemons() {
    for unconfined in [false, true] {
        let mut world = World::new();
        if unconfined {
            world.grant("unconfined", "*");
        }
        let (mut child, [stdout, _]) = world.start(&["sh", "-c", "(setsid sleep 1000 &); echo up"]).await.unwrap();
        assert_eq!(child.wait().await.unwrap().code, Some(0));
        drop(child);
        // The pipe ends only when the daemon, which holds it, has died.
        assert_eq!(read_all(stdout).await, "up\n");
    }
}

#[tokio::test]
async fn a_program_sees_no_other_process_and_cannot_change_its_view() {
    let world = World::new();
    assert_eq!(world.shell("echo /proc/[0-9]*").await.ok(), "/proc/2\n");
    assert_eq!(world.run(&["ls", "/proc/self/fd"]).await.ok(), "0\n1\n2\n3\n");
    world.write("project/.env", "private");
    assert_eq!(world.shell("umount -l .env; unshare -Urm umount -l .env; cat .env").await.stdout, "");
    assert!(!world.run(&["env"]).await.ok().contains("CARGO"));
}

#[tokio::test]
async fn a_line_is_unconfined_only_if_all_its_programs_are() {
    let mut world = World::new();
    world.write("home/diary.txt", "private\n");
    world.grant("unconfined", "cat");
    assert_eq!(world.shell("cat ~/diary.txt").await.ok(), "private\n");
    assert_eq!(world.shell("cat ~/diary.txt | head").await.stdout, "");
    assert_eq!(world.shell("echo ~/d*").await.ok(), format!("{}/d*\n", world.home.display()));
}

#[tokio::test]
async fn a_grant_by_name_never_runs_a_file_of_the_project() {
    let mut world = World::new();
    let impostor = world.program("project/bin/cat", "echo impostor");
    world.program("project/bin/only-here", "echo impostor");
    world.write("project/a", "genuine");
    let mut invocation = world.invocation(&["cat"]);
    invocation.env.push(("PATH".into(), "bin".into()));
    assert_eq!(plan(invocation, world.path.as_ref()).unwrap().needs, [Need::Run(impostor.display().to_string())]);

    world.path = format!("{}/bin:{}", world.root.display(), world.path);
    assert_eq!(world.run(&["cat", "a"]).await.ok(), "genuine");
    assert_eq!(world.shell("cat a").await.ok(), "genuine");
    assert_eq!(world.start(&["only-here"]).await.err().unwrap().kind(), ErrorKind::PermissionDenied);
}

#[test]
fn a_plan_needs_the_programs_and_redirects_of_a_line() {
    let world = World::new();
    let needs = |argv: &[&str]| plan(world.invocation(argv), world.path.as_ref()).map(|plan| plan.needs);
    let run = |name: &str| Need::Run(name.into());
    let expected = [run("cat"), run("head"), Need::Write(world.root.join("out"))];
    assert_eq!(needs(&["/bin/sh", "-c", "cat a | head > out 2>&1"]).unwrap(), expected);
    assert_eq!(needs(&["/bin/sh", "-c", "echo hi"]).unwrap(), []);
    assert_eq!(needs(&["sh", "-c", "eval $X"]).unwrap(), [run("sh")]);
    assert_eq!(needs(&["no-such-program"]).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(needs(&["cat", "a\0b"]).unwrap_err().kind(), ErrorKind::InvalidInput);
}
