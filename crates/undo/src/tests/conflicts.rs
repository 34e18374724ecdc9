//! An undo never destroys a later change.

use super::World;
use crate::UndoError;

#[track_caller]
fn conflict(world: &World, call: &str) -> (Vec<String>, Vec<String>) {
    let before = world.tree();
    let Err(UndoError::Conflict { paths, later_calls, .. }) = world.store.undo(Some(call)) else {
        panic!("no conflict")
    };
    assert_eq!(world.tree(), before);
    (paths, later_calls)
}

#[test]
fn one_file_edited_since_keeps_all_from_being_undone() {
    let world = World::with(&[("a", "old"), ("b", "old")]);
    world.call("first").write("a", "new").write("b", "new").finish();
    world.put("b", "own");
    assert_eq!(conflict(&world, "first"), (vec!["b".into()], vec![]));
}

#[test]
fn a_later_call_is_named_and_can_be_undone_first() {
    let world = World::with(&[("a", "0")]);
    world.call("first").write("a", "1").finish();
    world.call("second").write("a", "2").finish();
    assert_eq!(conflict(&world, "first").1, ["second"]);
    world.store.undo(Some("second")).unwrap();
    world.store.undo(Some("first")).unwrap();
    assert_eq!(world.read("a"), "0");
    assert!(matches!(world.store.undo(Some("first")), Err(UndoError::AlreadyUndone { .. })));
}

#[test]
fn a_change_made_while_a_call_ran_is_not_taken_for_its_own() {
    let world = World::with(&[("a", "0")]);
    let slow = world.call("slow");
    slow.write("a", "1");
    world.call("quick").write("a", "2").finish();
    assert!(matches!(world.store.undo(Some("slow")), Err(UndoError::Running(_))));
    assert_eq!(conflict(&world, "quick").1, Vec::<String>::new());
    slow.finish();
    assert_eq!(conflict(&world, "slow").1, ["quick"]);
    world.store.undo(Some("quick")).unwrap();
    assert_eq!(world.read("a"), "1");
    world.store.undo(Some("slow")).unwrap();
    assert_eq!(world.read("a"), "0");
}

#[test]
fn calls_that_took_turns_cannot_be_told_apart() {
    let world = World::with(&[("a", "0")]);
    let (first, second) = (world.call("first"), world.call("second"));
    first.write("a", "1");
    second.write("a", "2");
    first.write("a", "3").finish();
    second.finish();
    conflict(&world, "first");
    conflict(&world, "second");
}

#[test]
fn a_new_folder_stays_for_the_files_of_others() {
    let world = World::with(&[]);
    world.call("first").write("out/deep/a", "").finish();
    world.put("out/deep/own", "own");
    let undone = world.store.undo(None).unwrap();
    assert_eq!(
        undone.changes.to_string(),
        "Changed files: removed out/deep/a. Not covered by undo: out/ (holds other files)."
    );
    assert_eq!(world.read("out/deep/own"), "own");
}

#[test]
fn a_folder_that_became_a_link_is_not_followed() {
    let world = World::with(&[("folder/a", "old"), ("folder/b", "old"), ("elsewhere/a", "new")]);
    world.call("first").write("folder/a", "new").remove("folder/b").finish();
    std::fs::remove_dir_all(world.path("folder")).unwrap();
    std::os::unix::fs::symlink("elsewhere", world.path("folder")).unwrap();
    assert_eq!(conflict(&world, "first").0, ["folder/a", "folder/b"]);
}

#[test]
fn an_undo_that_fails_halfway_is_taken_back() {
    let world = World::with(&[("a", "old"), ("z", "old")]);
    world.call("first").write("a", "new").remove("z").write("z/made", "").finish();
    world.put("z/own", "own");
    let before = world.tree();
    assert!(matches!(world.store.undo(None), Err(UndoError::Restore { .. })));
    assert_eq!(world.tree(), before);
}

#[test]
fn a_log_is_not_put_back_under_a_database_that_has_moved_on() {
    let world = World::with(&[("db", "pages"), ("db-wal", "log"), ("db-shm", "index")]);
    world.call("first").write("db", "pages").write("db-wal", "longer log").write("db-shm", "new index").finish();
    world.put("db-shm", "a reader's marks");
    world.put("db", "checkpointed");
    assert_eq!(conflict(&world, "first").0, ["db"]);
}

#[test]
fn a_rollback_is_passed_over_by_default_and_can_be_undone_by_its_id() {
    let world = World::with(&[("a", "0")]);
    world.call("earlier").write("b", "").finish();
    let stopped = world.call("stopped");
    let rollback = stopped.write("a", "1").journal.roll_back().unwrap().rolled_back_by.unwrap();
    assert_eq!(
        (world.read("a"), stopped.finish().to_string()),
        ("0".into(), "These changes were rolled back: modified a.".into())
    );
    assert_eq!(world.store.undo(None).unwrap().call, "earlier");
    world.store.undo(Some(&rollback)).unwrap();
    assert_eq!(world.read("a"), "1");
}
