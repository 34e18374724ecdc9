//! Large files, caches and git.

use std::fs;
use std::time::{Duration, SystemTime};

use toolhost_files::Change;

use super::{World, git};
use crate::{MAX_FILE_BYTES, Reason, UndoError};

const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

#[test]
fn appending_to_a_huge_file_saves_only_the_line() {
    let world = World::with(&[]);
    world.put_sparse("log", 1 << 30);
    let len = || world.path("log").metadata().unwrap().len();
    assert!(world.call("first").append("log", "line\n").finish().not_covered.is_empty());
    world.store.undo(None).unwrap();
    assert_eq!(len(), 1 << 30);
    world.store.undo(None).unwrap();
    assert_eq!(len(), (1 << 30) + 5);
    assert!(world.stored_bytes() < 4096);
}

#[test]
fn a_file_past_the_limit_is_changed_and_named() {
    let world = World::with(&[("small", "old")]);
    world.put_sparse("big", MAX_FILE_BYTES + 1);
    let changes = world.call("first").write("big", "new").write("small", "new").finish();
    assert_eq!(changes.to_string(), "Changed files: modified big, small. Not covered by undo: big (over 100 MB).");
    assert_eq!(world.store.undo(None).unwrap().changes.not_covered, changes.not_covered);
    assert_eq!([world.read("big"), world.read("small")], ["new", "old"]);
}

#[test]
fn what_is_not_saved_is_moved_back() {
    let world = World::with(&[("app/index.js", "code"), ("app/node_modules/x/index.js", "package"), ("log.1", "old")]);
    world.put_sparse("app/big", MAX_FILE_BYTES + 1);
    world.put_sparse("log", MAX_FILE_BYTES + 2);
    let (before, call) = (world.tree(), world.call("first"));
    call.rename("app", "moved").write("app", "in its place").rename("log", "log.1").write("log", "fresh");
    assert_eq!(call.finish().not_covered, []);
    let after = world.tree();
    world.store.undo(None).unwrap();
    assert_eq!(world.tree(), before);
    world.store.undo(None).unwrap();
    assert_eq!(world.tree(), after);
    assert!(world.stored_bytes() < 1 << 20);
}

#[test]
fn packages_and_caches_are_named_and_left() {
    let world = World::with(&[("target/CACHEDIR.TAG", TAG), ("target/a", "old"), ("src/a", "old")]);
    let call = world.call("first");
    call.write("node_modules/x/y", "package").write("target/a", "new").write(".venv/CACHEDIR.TAG", TAG);
    call.write(".venv/lib/a", "").write("src/CACHEDIR.TAG", TAG).write("src/a", "new");
    let not_covered = call.finish().not_covered;
    assert_eq!(not_covered.iter().map(|it| &*it.what).collect::<Vec<_>>(), [".venv/", "node_modules/", "target/"]);
    assert!(not_covered.iter().all(|it| it.reason == Reason::Cache));
    world.store.undo(None).unwrap();
    assert_eq!(["node_modules/x/y", "target/a", "src/a"].map(|path| world.read(path)), ["package", "new", "old"]);

    world.call("second").remove("node_modules").finish();
    assert!(matches!(world.store.undo(None), Err(UndoError::NotCovered(_))));
}

#[test]
fn a_file_with_two_names_keeps_both() {
    let world = World::with(&[("a", "old")]);
    fs::hard_link(world.path("a"), world.path("b")).unwrap();
    world.call("first").write("a", "1").append("b", "2").finish();
    world.store.undo(None).unwrap();
    assert_eq!(world.read("b"), "old");
    world.put("a", "still linked");
    assert_eq!(world.read("b"), "still linked");
}

#[test]
fn times_are_put_back_unless_a_build_must_notice_the_file() {
    let world = World::with(&[("touched", ""), ("removed", ""), ("edited", "old")]);
    let (past, open) =
        (SystemTime::UNIX_EPOCH + Duration::from_secs(1000), |path| fs::File::open(world.path(path)).unwrap());
    ["touched", "removed", "edited"].into_iter().for_each(|path| open(path).set_modified(past).unwrap());
    let call = world.call("first");
    call.announce(Change::Attributes, "touched");
    open("touched").set_modified(SystemTime::now()).unwrap();
    call.remove("removed").write("edited", "new").finish();
    world.store.undo(None).unwrap();
    let is_old = |path| open(path).metadata().unwrap().modified().unwrap() == past;
    assert_eq!(["touched", "removed", "edited"].map(is_old), [true, true, false]);
}

#[test]
fn an_index_refresh_is_no_change_and_no_conflict() {
    for (format, version) in [("sha1", 2), ("sha1", 4), ("sha256", 2)] {
        let world = World::with(&[("a", "a"), ("folder/long name", "b")]);
        let run = |arguments: &str| git(&world.root, arguments);
        run(&format!("init -q --object-format={format}"));
        run("add a folder");
        run(&format!("update-index --index-version {version}"));
        let refresh = |seconds| {
            let before = fs::read(world.path(".git/index")).unwrap();
            fs::File::open(world.path("a"))
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
                .unwrap();
            run("status");
            assert_ne!(fs::read(world.path(".git/index")).unwrap(), before);
        };
        let status = world.call("status");
        status.announce(Change::Write, ".git/index");
        refresh(1000);
        assert!(status.finish().is_empty());

        let add = world.call("add");
        add.write("b", "b").announce(Change::Write, ".git/index");
        run("add b");
        add.finish();
        refresh(2000);
        world.store.undo(None).unwrap();
        assert_eq!(run("ls-files"), "a\nfolder/long name\n");
    }
}

#[test]
fn git_objects_stay_unless_their_repository_is_new() {
    let world = World::with(&[(".git/objects/aa/old", "object"), (".git/HEAD", "old")]);
    let call = world.call("first");
    call.write(".git/objects/bb/new", "object").write(".git/HEAD", "new").remove(".git/objects/aa");
    call.write("clone/.git/objects/cc/new", "object");
    assert_eq!(
        call.finish().to_string(),
        "Changed files: created clone/; modified .git/HEAD; removed .git/objects/aa/."
    );
    world.store.undo(None).unwrap();
    assert_eq!([".git/objects/aa/old", ".git/objects/bb/new"].map(|path| world.read(path)), ["object"; 2]);
    assert!(!world.path("clone").exists());
}

/// Modes bind only a user other than root.
#[test]
fn modes_that_shut_the_owner_out_are_no_obstacle() {
    let world = World::with(&[("sealed", "old"), ("gone", "old"), ("folder/a", "old"), ("read-only", "old")]);
    world.call("setup").chmod("read-only", 0o444).finish();
    let (before, call) = (world.tree(), world.call("first"));
    call.write("sealed", "new").chmod("sealed", 0).chmod("gone", 0).remove("gone");
    call.write("folder/b", "").remove("folder/a").chmod("folder", 0o555).write("new/a", "").chmod("new", 0o555);
    call.chmod("read-only", 0o644).write("read-only", "new").chmod("read-only", 0o444);
    assert_eq!(call.finish().not_covered, []);
    (0..3).for_each(|_| drop(world.store.undo(None).unwrap()));
    assert_eq!(world.tree(), before);
}
