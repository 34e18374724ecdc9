//! Killed hosts, damaged records, a store that cannot be written, and its bounds.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use toolhost_files::Change;

use super::Fixture;
use crate::{MAX_AGE, MAX_STORE_BYTES, UndoError};

/// Leaves the newest record as a kill would have: unlocked, and cut to `len` bytes.
fn cut_newest(fixture: &Fixture, len: u64) -> File {
    let file = File::options().write(true).open(fixture.records().last().unwrap()).unwrap();
    file.set_len(len).unwrap();
    file
}

#[test]
fn a_record_cut_anywhere_in_its_ending_can_still_be_undone() {
    for extra in (0..330).step_by(11) {
        let fixture = Fixture::with(&[("a", "old"), ("b", "old")]);
        let (before, call) = (fixture.tree(), fixture.call("killed"));
        call.write("a", "new").remove("b").write("c/d", "new");
        let len = fixture.stored_bytes();
        call.finish();
        cut_newest(&fixture, len + extra);
        fixture.store.undo(None).unwrap();
        assert_eq!(fixture.tree(), before);
    }
}

#[test]
fn an_edit_after_the_kill_is_a_conflict() {
    let fixture = Fixture::with(&[("a", "old")]);
    let call = fixture.call("killed");
    call.write("a", "new");
    let len = fixture.stored_bytes();
    call.finish();
    cut_newest(&fixture, len).set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    fixture.put("a", "own");
    assert!(matches!(fixture.store.undo(None), Err(UndoError::Conflict { .. })));
    assert_eq!(fixture.read("a"), "own");
}

#[test]
fn an_interrupted_undo_is_finished_by_the_next() {
    let fixture = Fixture::with(&[("a", "old"), ("b", "old"), ("c", "old")]);
    let before = fixture.tree();
    fixture.call("first").write("a", "new").write("b", "new").remove("c").finish();
    let after = fixture.tree();
    fixture.store.undo(None).unwrap();
    let len = fixture.records().last().unwrap().metadata().unwrap().len();
    cut_newest(&fixture, len - 1);
    fixture.put("b", "ol");
    fs::remove_file(fixture.path("c")).unwrap();

    assert_eq!(fixture.store.undo(None).unwrap().call, "first");
    assert_eq!(fixture.tree(), before);
    fixture.store.undo(None).unwrap();
    assert_eq!(fixture.tree(), after);
}

#[test]
fn a_damaged_copy_is_not_put_back() {
    let fixture = Fixture::with(&[("a", "precious")]);
    fixture.call("first").write("a", "new").finish();
    let mut bytes = fs::read(&fixture.records()[0]).unwrap();
    let at = bytes.windows(8).position(|window| window == b"precious").unwrap();
    bytes[at] = 0;
    fs::write(&fixture.records()[0], bytes).unwrap();
    assert!(fixture.store.undo(None).unwrap_err().to_string().contains("damaged"));
    assert_eq!(fixture.read("a"), "new");
}

#[test]
fn a_store_that_cannot_be_written_refuses_the_change() {
    let fixture = Fixture::with(&[("a", "old")]);
    fs::write(fixture.root.with_file_name("state"), "").unwrap();
    let error = fixture.call("first").journal.save(&Change::Write(fixture.path("a"))).unwrap_err();
    assert_eq!(error.path, fixture.path("a"));
}

#[test]
fn the_store_is_owner_only_and_a_call_that_changes_nothing_leaves_nothing() {
    let fixture = Fixture::with(&[("a", "same")]);
    assert!(fixture.call("idle").finish().is_empty() && !fixture.store.folder().exists());
    assert!(fixture.call("same").write("a", "same").write("b", "").remove("b").finish().is_empty());
    assert!(fixture.records().is_empty());
    fixture.call("first").write("a", "new").finish();
    let mode = |path: &std::path::Path| path.metadata().unwrap().mode() & 0o777;
    assert_eq!((mode(fixture.store.folder()), mode(&fixture.records()[0])), (0o700, 0o600));
}

#[test]
fn old_records_and_those_past_the_size_bound_are_dropped() {
    let fixture = Fixture::with(&[]);
    for id in ["old", "crowded out", "kept", "newest"] {
        fixture.call(id).write(id, "").finish();
    }
    let open = |index: usize| File::options().write(true).open(&fixture.records()[index]).unwrap();
    open(0).set_modified(SystemTime::now() - MAX_AGE - Duration::from_secs(60)).unwrap();
    assert!(matches!(fixture.store.undo(Some("old")), Err(UndoError::UnknownCall(_))));
    (0..2).for_each(|index| open(index).set_len(MAX_STORE_BYTES / 2).unwrap());
    assert!(matches!(fixture.store.undo(Some("crowded out")), Err(UndoError::UnknownCall(_))));
    assert_eq!(fixture.records().len(), 2);
}
