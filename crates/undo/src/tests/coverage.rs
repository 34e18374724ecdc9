//! Tests of what undo covers: large files, caches and git.

use std::fs;
use std::time::{Duration, SystemTime};

use toolhost_files::Change;

use super::{Fixture, git};
use crate::{MAX_FILE_BYTES, Reason, UndoError};

const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

#[test]
fn appending_to_a_huge_file_saves_only_the_line() {
    let fixture = Fixture::with(&[]);
    fixture.put_sparse("log", 1 << 30);
    let len = || fixture.path("log").metadata().unwrap().len();
    assert!(fixture.call("first").append("log", "line\n").finish().not_covered.is_empty());
    fixture.store.undo(None).unwrap();
    assert_eq!(len(), 1 << 30);
    fixture.store.undo(None).unwrap();
    assert_eq!(len(), (1 << 30) + 5);
    assert!(fixture.stored_bytes() < 4096);
}

#[test]
fn a_file_past_the_limit_is_changed_and_named() {
    let fixture = Fixture::with(&[("small", "old")]);
    fixture.put_sparse("big", MAX_FILE_BYTES + 1);
    let changes = fixture.call("first").write("big", "new").write("small", "new").finish();
    assert_eq!(changes.to_string(), "Changed files: modified big, small. Not covered by undo: big (over 100 MB).");
    assert_eq!(fixture.store.undo(None).unwrap().changes.not_covered, changes.not_covered);
    assert_eq!([fixture.read("big"), fixture.read("small")], ["new", "old"]);
}

#[test]
fn what_is_not_saved_is_moved_back() {
    let fixture =
        Fixture::with(&[("app/index.js", "code"), ("app/node_modules/x/index.js", "package"), ("log.1", "old")]);
    fixture.put_sparse("app/big", MAX_FILE_BYTES + 1);
    fixture.put_sparse("log", MAX_FILE_BYTES + 2);
    let (before, call) = (fixture.tree(), fixture.call("first"));
    call.rename("app", "moved").write("app", "in its place").rename("log", "log.1").write("log", "fresh");
    assert_eq!(call.finish().not_covered, []);
    let after = fixture.tree();
    fixture.store.undo(None).unwrap();
    assert_eq!(fixture.tree(), before);
    fixture.store.undo(None).unwrap();
    assert_eq!(fixture.tree(), after);
    assert!(fixture.stored_bytes() < 1 << 20);
}

#[test]
fn packages_and_caches_are_named_and_left() {
    let fixture = Fixture::with(&[("target/CACHEDIR.TAG", TAG), ("target/a", "old"), ("src/a", "old")]);
    let call = fixture.call("first");
    call.write("node_modules/x/y", "package").write("target/a", "new").write(".venv/CACHEDIR.TAG", TAG);
    call.write(".venv/lib/a", "").write("src/CACHEDIR.TAG", TAG).write("src/a", "new");
    let not_covered = call.finish().not_covered;
    assert_eq!(not_covered.iter().map(|it| &*it.what).collect::<Vec<_>>(), [".venv/", "node_modules/", "target/"]);
    assert!(not_covered.iter().all(|it| it.reason == Reason::Cache));
    fixture.store.undo(None).unwrap();
    assert_eq!(["node_modules/x/y", "target/a", "src/a"].map(|path| fixture.read(path)), ["package", "new", "old"]);

    fixture.call("second").remove("node_modules").finish();
    assert!(matches!(fixture.store.undo(None), Err(UndoError::NotCovered(_))));
}

#[test]
fn a_file_with_two_names_keeps_both() {
    let fixture = Fixture::with(&[("a", "old")]);
    fs::hard_link(fixture.path("a"), fixture.path("b")).unwrap();
    fixture.call("first").write("a", "1").append("b", "2").finish();
    fixture.store.undo(None).unwrap();
    assert_eq!(fixture.read("b"), "old");
    fixture.put("a", "still linked");
    assert_eq!(fixture.read("b"), "still linked");
}

#[test]
fn times_are_put_back_unless_a_build_must_notice_the_file() {
    let fixture = Fixture::with(&[("touched", ""), ("removed", ""), ("edited", "old")]);
    let (past, open) =
        (SystemTime::UNIX_EPOCH + Duration::from_secs(1000), |path| fs::File::open(fixture.path(path)).unwrap());
    ["touched", "removed", "edited"].into_iter().for_each(|path| open(path).set_modified(past).unwrap());
    let call = fixture.call("first");
    call.announce(Change::Attributes, "touched");
    open("touched").set_modified(SystemTime::now()).unwrap();
    call.remove("removed").write("edited", "new").finish();
    fixture.store.undo(None).unwrap();
    let is_old = |path| open(path).metadata().unwrap().modified().unwrap() == past;
    assert_eq!(["touched", "removed", "edited"].map(is_old), [true, true, false]);
}

#[test]
fn an_index_refresh_is_no_change_and_no_conflict() {
    for (format, version) in [("sha1", 2), ("sha1", 4), ("sha256", 2)] {
        let fixture = Fixture::with(&[("a", "a"), ("folder/long name", "b")]);
        let run = |arguments: &str| git(&fixture.root, arguments);
        run(&format!("init -q --object-format={format}"));
        run("add a folder");
        run(&format!("update-index --index-version {version}"));
        let refresh = |seconds| {
            let before = fs::read(fixture.path(".git/index")).unwrap();
            fs::File::open(fixture.path("a"))
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
                .unwrap();
            run("status");
            assert_ne!(fs::read(fixture.path(".git/index")).unwrap(), before);
        };
        let status = fixture.call("status");
        status.announce(Change::Write, ".git/index");
        refresh(1000);
        assert!(status.finish().is_empty());

        let add = fixture.call("add");
        add.write("b", "b").announce(Change::Write, ".git/index");
        run("add b");
        add.finish();
        refresh(2000);
        fixture.store.undo(None).unwrap();
        assert_eq!(run("ls-files"), "a\nfolder/long name\n");
    }
}

#[test]
fn git_objects_stay_unless_their_repository_is_new() {
    let fixture = Fixture::with(&[(".git/objects/aa/old", "object"), (".git/HEAD", "old")]);
    let call = fixture.call("first");
    call.write(".git/objects/bb/new", "object").write(".git/HEAD", "new").remove(".git/objects/aa");
    call.write("clone/.git/objects/cc/new", "object");
    assert_eq!(
        call.finish().to_string(),
        "Changed files: created clone/; modified .git/HEAD; removed .git/objects/aa/."
    );
    fixture.store.undo(None).unwrap();
    assert_eq!([".git/objects/aa/old", ".git/objects/bb/new"].map(|path| fixture.read(path)), ["object"; 2]);
    assert!(!fixture.path("clone").exists());
}

/// This tests something only for a user other than root, since root ignores modes.
#[test]
fn modes_that_shut_the_owner_out_are_no_obstacle() {
    let fixture = Fixture::with(&[("sealed", "old"), ("gone", "old"), ("folder/a", "old"), ("read-only", "old")]);
    fixture.call("setup").chmod("read-only", 0o444).finish();
    let (before, call) = (fixture.tree(), fixture.call("first"));
    call.write("sealed", "new").chmod("sealed", 0).chmod("gone", 0).remove("gone");
    call.write("folder/b", "").remove("folder/a").chmod("folder", 0o555).write("new/a", "").chmod("new", 0o555);
    call.chmod("read-only", 0o644).write("read-only", "new").chmod("read-only", 0o444);
    assert_eq!(call.finish().not_covered, []);
    (0..3).for_each(|_| drop(fixture.store.undo(None).unwrap()));
    assert_eq!(fixture.tree(), before);
}
