//! Undo with killed processes, a full disk, huge files, and two hosts at once.

use std::fs::File;
use std::process::{Child, Stdio};

use super::{code, last_id, project, store, tree};
use crate::support::{Project, eventually};

/// Starts a call that runs `body` and then waits for the file `go`.
fn start_waiting(project: &Project, body: &str) -> Child {
    let wait = "fs.writeFileSync('data/waiting', ''); while (!fs.existsSync('go')) await Bun.sleep(5)";
    let input = code(&format!("{body}; {wait}")).to_string();
    let child = project.command(&["call", "js", "--json", &input]).stdout(Stdio::null()).spawn().unwrap();
    eventually("the call waits", || project.root.join("data/waiting").exists().then_some(()));
    child
}

#[test]
fn a_call_whose_host_was_killed_can_be_undone() {
    let project = project();
    let before = tree(&project.root.join("data"));
    let mut host =
        start_waiting(&project, "fs.renameSync('data/note', 'data/moved'); fs.appendFileSync('data/moved', 'more')");
    project.run(&["undo", &last_id(&project)]).fails(1, "still running");
    project.run(&["undo"]).fails(1, "still running");
    host.kill().unwrap();
    host.wait().unwrap();
    assert!(project.run(&["diff"]).ok().contains("+more"));
    project.run(&["undo"]).ok();
    assert_eq!(tree(&project.root.join("data")), before);
}

#[test]
fn an_undo_that_was_killed_is_finished_by_the_next() {
    let project = project();
    (0..400).for_each(|index| _ = project.write(format!("data/many/{index:03}"), index.to_string()));
    let before = tree(&project.root.join("data"));
    project.call("js", code("fs.rmSync('data/many', { recursive: true })")).ok();
    let id = last_id(&project);
    let mut undo = project.command(&["undo", &id]).stdout(Stdio::null()).spawn().unwrap();
    while !project.root.join("data/many/000").exists() && undo.try_wait().unwrap().is_none() {}
    undo.kill().unwrap();
    undo.wait().unwrap();
    // On a busy machine the kill may come too late.
    let again = project.run(&["undo", &id]);
    assert!(again.code == 0 || again.stderr.contains("already undone"), "{again:?}");
    assert_eq!(tree(&project.root.join("data")), before);
}

#[test]
fn a_write_whose_copy_cannot_be_saved_does_not_happen() {
    let project = project();
    project.write("data/large", "x".repeat(300_000));
    // A limit on the size of files fails a write as a full disk does.
    let script = "trap '' XFSZ; ulimit -f 200; exec toolhost call js --json \"$0\"";
    for body in [
        "fs.writeFileSync('data/large', '')",
        "fs.rmSync('data', { recursive: true })",
        "await ctx.vault.writeFile('data/large', '')",
    ] {
        let run = project.program("sh").args(["-c", script, &code(body).to_string()]).output().unwrap();
        crate::support::Run::from(run).fails(1, "no copy for undo could be saved");
        assert_eq!(project.read("data/large").len(), 300_000);
    }
}

#[test]
fn a_huge_file_is_appended_to_without_a_copy_and_overwritten_with_a_warning() {
    let project = project();
    let log = project.root.join("data/log");
    File::create(&log).unwrap().set_len(1 << 30).unwrap();
    for append in [
        "fs.appendFileSync('data/log', 'line')",
        "await ctx.vault.appendFile('data/log', 'line')",
        "await Bun.$`echo line >> data/log`",
    ] {
        project.call("js", code(append)).ok();
        project.run(&["undo"]).ok();
        assert_eq!(log.metadata().unwrap().len(), 1 << 30);
    }
    assert!(
        store(&project).read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum::<u64>()
            < 1 << 16
    );

    let run = project.call("js", code("fs.writeFileSync('data/log', 'new')"));
    assert!(run.code == 0 && run.stderr.contains("Not covered by undo: data/log (over 100 MB)"), "{run:?}");
    project.run(&["undo"]).fails(1, "data/log (over 100 MB)");
    assert_eq!(project.read("data/log"), "new");
}

#[test]
fn an_undo_keeps_what_another_host_wrote_during_the_call() {
    let project = project();
    let mut slow = start_waiting(&project, "fs.writeFileSync('data/note', 'slow')");
    let slow_id = last_id(&project);
    project.call("js", code("fs.writeFileSync('data/note', 'quick')")).ok();
    let quick_id = last_id(&project);
    project.write("go", "");
    assert!(slow.wait().unwrap().success());

    project.run(&["undo", &slow_id]).fails(1, &quick_id);
    assert_eq!(project.read("data/note"), "quick");
    project.run(&["undo", &quick_id]).ok();
    project.run(&["undo", &slow_id]).ok();
    assert_eq!(project.read("data/note"), "old\n");
}
