//! Killed hosts, damaged records, a store that cannot be written, and its bounds.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use toolhost_files::Change;

use super::World;
use crate::{MAX_AGE, MAX_STORE_BYTES, UndoError};

/// Leaves the newest record as a kill would have: unlocked, and cut to `len` bytes.
fn cut_newest(world: &World, len: u64) -> File {
    let file = File::options().write(true).open(world.records().last().unwrap()).unwrap();
    file.set_len(len).unwrap();
    file
}

#[test]
fn a_record_cut_anywhere_in_its_ending_can_still_be_undone() {
    for extra in (0..330).step_by(11) {
        let world = World::with(&[("a", "old"), ("b", "old")]);
        let (before, call) = (world.tree(), world.call("killed"));
        call.write("a", "new").remove("b").write("c/d", "new");
        let len = world.stored_bytes();
        call.finish();
        cut_newest(&world, len + extra);
        world.store.undo(None).unwrap();
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn an_edit_after_the_kill_is_a_conflict() {
    let world = World::with(&[("a", "old")]);
    let call = world.call("killed");
    call.write("a", "new");
    let len = world.stored_bytes();
    call.finish();
    cut_newest(&world, len).set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    world.put("a", "own");
    assert!(matches!(world.store.undo(None), Err(UndoError::Conflict { .. })));
    assert_eq!(world.read("a"), "own");
}

#[test]
fn an_interrupted_undo_is_finished_by_the_next() {
    let world = World::with(&[("a", "old"), ("b", "old"), ("c", "old")]);
    let before = world.tree();
    world.call("first").write("a", "new").write("b", "new").remove("c").finish();
    let after = world.tree();
    world.store.undo(None).unwrap();
    let len = world.records().last().unwrap().metadata().unwrap().len();
    cut_newest(&world, len - 1);
    world.put("b", "ol");
    fs::remove_file(world.path("c")).unwrap();

    assert_eq!(world.store.undo(None).unwrap().call, "first");
    assert_eq!(world.tree(), before);
    world.store.undo(None).unwrap();
    assert_eq!(world.tree(), after);
}

#[test]
fn a_damaged_copy_is_not_put_back() {
    let world = World::with(&[("a", "precious")]);
    world.call("first").write("a", "new").finish();
    let mut bytes = fs::read(&world.records()[0]).unwrap();
    let at = bytes.windows(8).position(|window| window == b"precious").unwrap();
    bytes[at] = 0;
    fs::write(&world.records()[0], bytes).unwrap();
    assert!(world.store.undo(None).unwrap_err().to_string().contains("damaged"));
    assert_eq!(world.read("a"), "new");
}

#[test]
fn a_store_that_cannot_be_written_refuses_the_change() {
    let world = World::with(&[("a", "old")]);
    fs::write(world.root.with_file_name("state"), "").unwrap();
    let error = world.call("first").journal.save(&Change::Write(world.path("a"))).unwrap_err();
    assert_eq!(error.path, world.path("a"));
}

#[test]
fn the_store_is_owner_only_and_a_call_that_changes_nothing_leaves_nothing() {
    let world = World::with(&[("a", "same")]);
    assert!(world.call("idle").finish().is_empty() && !world.store.folder().exists());
    assert!(world.call("same").write("a", "same").write("b", "").remove("b").finish().is_empty());
    assert!(world.records().is_empty());
    world.call("first").write("a", "new").finish();
    let mode = |path: &std::path::Path| path.metadata().unwrap().mode() & 0o777;
    assert_eq!((mode(world.store.folder()), mode(&world.records()[0])), (0o700, 0o600));
}

#[test]
fn old_records_and_those_past_the_size_bound_are_dropped() {
    let world = World::with(&[]);
    for id in ["old", "crowded out", "kept", "newest"] {
        world.call(id).write(id, "").finish();
    }
    let open = |index: usize| File::options().write(true).open(&world.records()[index]).unwrap();
    open(0).set_modified(SystemTime::now() - MAX_AGE - Duration::from_secs(60)).unwrap();
    assert!(matches!(world.store.undo(Some("old")), Err(UndoError::UnknownCall(_))));
    (0..2).for_each(|index| open(index).set_len(MAX_STORE_BYTES / 2).unwrap());
    assert!(matches!(world.store.undo(Some("crowded out")), Err(UndoError::UnknownCall(_))));
    assert_eq!(world.records().len(), 2);
}
