//! Tests that an undo never destroys a later change.

use super::Fixture;
use crate::UndoError;

#[track_caller]
fn conflict(fixture: &Fixture, call: &str) -> (Vec<String>, Vec<String>) {
    let before = fixture.tree();
    let Err(UndoError::Conflict { paths, later_calls, .. }) = fixture.store.undo(Some(call)) else {
        panic!("no conflict")
    };
    assert_eq!(fixture.tree(), before);
    (paths, later_calls)
}

#[test]
fn one_file_edited_since_keeps_all_from_being_undone() {
    let fixture = Fixture::with(&[("a", "old"), ("b", "old")]);
    fixture.call("first").write("a", "new").write("b", "new").finish();
    fixture.put("b", "own");
    assert_eq!(conflict(&fixture, "first"), (vec!["b".into()], vec![]));
}

#[test]
fn a_later_call_is_named_and_can_be_undone_first() {
    let fixture = Fixture::with(&[("a", "0")]);
    fixture.call("first").write("a", "1").finish();
    fixture.call("second").write("a", "2").finish();
    assert_eq!(conflict(&fixture, "first").1, ["second"]);
    fixture.store.undo(Some("second")).unwrap();
    fixture.store.undo(Some("first")).unwrap();
    assert_eq!(fixture.read("a"), "0");
    assert!(matches!(fixture.store.undo(Some("first")), Err(UndoError::AlreadyUndone { .. })));
}

#[test]
fn a_change_made_while_a_call_ran_is_not_taken_for_its_own() {
    let fixture = Fixture::with(&[("a", "0")]);
    let slow = fixture.call("slow");
    slow.write("a", "1");
    fixture.call("quick").write("a", "2").finish();
    assert!(matches!(fixture.store.undo(Some("slow")), Err(UndoError::Running(_))));
    assert_eq!(conflict(&fixture, "quick").1, Vec::<String>::new());
    slow.finish();
    assert_eq!(conflict(&fixture, "slow").1, ["quick"]);
    fixture.store.undo(Some("quick")).unwrap();
    assert_eq!(fixture.read("a"), "1");
    fixture.store.undo(Some("slow")).unwrap();
    assert_eq!(fixture.read("a"), "0");
}

#[test]
fn calls_that_took_turns_cannot_be_told_apart() {
    let fixture = Fixture::with(&[("a", "0")]);
    let (first, second) = (fixture.call("first"), fixture.call("second"));
    first.write("a", "1");
    second.write("a", "2");
    first.write("a", "3").finish();
    second.finish();
    conflict(&fixture, "first");
    conflict(&fixture, "second");
}

#[test]
fn a_new_folder_stays_for_the_files_of_others() {
    let fixture = Fixture::with(&[]);
    fixture.call("first").write("out/deep/a", "").finish();
    fixture.put("out/deep/own", "own");
    let undone = fixture.store.undo(None).unwrap();
    assert_eq!(
        undone.changes.to_string(),
        "Changed files: removed out/deep/a. Not covered by undo: out/ (holds other files)."
    );
    assert_eq!(fixture.read("out/deep/own"), "own");
}

#[test]
fn a_folder_that_became_a_link_is_not_followed() {
    let fixture = Fixture::with(&[("folder/a", "old"), ("folder/b", "old"), ("elsewhere/a", "new")]);
    fixture.call("first").write("folder/a", "new").remove("folder/b").finish();
    std::fs::remove_dir_all(fixture.path("folder")).unwrap();
    std::os::unix::fs::symlink("elsewhere", fixture.path("folder")).unwrap();
    assert_eq!(conflict(&fixture, "first").0, ["folder/a", "folder/b"]);
}

#[test]
fn an_undo_that_fails_halfway_is_taken_back() {
    let fixture = Fixture::with(&[("a", "old"), ("z", "old")]);
    fixture.call("first").write("a", "new").remove("z").write("z/made", "").finish();
    fixture.put("z/own", "own");
    let before = fixture.tree();
    assert!(matches!(fixture.store.undo(None), Err(UndoError::Restore { .. })));
    assert_eq!(fixture.tree(), before);
}

#[test]
fn a_log_is_not_put_back_under_a_database_that_has_moved_on() {
    let fixture = Fixture::with(&[("db", "pages"), ("db-wal", "log"), ("db-shm", "index")]);
    fixture.call("first").write("db", "pages").write("db-wal", "longer log").write("db-shm", "new index").finish();
    fixture.put("db-shm", "a reader's marks");
    fixture.put("db", "checkpointed");
    assert_eq!(conflict(&fixture, "first").0, ["db"]);
}

#[test]
fn a_rollback_is_passed_over_by_default_and_can_be_undone_by_its_id() {
    let fixture = Fixture::with(&[("a", "0")]);
    fixture.call("earlier").write("b", "").finish();
    let stopped = fixture.call("stopped");
    let rollback = stopped.write("a", "1").journal.roll_back().unwrap().rolled_back_by.unwrap();
    assert_eq!(
        (fixture.read("a"), stopped.finish().to_string()),
        (
            "0".into(),
            format!("The call was rolled back. It had modified a. `toolhost undo {rollback}` brings that back.")
        )
    );
    assert_eq!(fixture.store.undo(None).unwrap().call, "earlier");
    fixture.store.undo(Some(&rollback)).unwrap();
    assert_eq!(fixture.read("a"), "1");
}

#[test]
fn a_running_call_holds_up_a_plain_undo_only_once_it_has_changed_something() {
    let fixture = Fixture::with(&[("a", "0")]);
    fixture.call("earlier").write("b", "").finish();
    let running = fixture.call("running");
    running.journal.save_in_case(fixture.store.root().join("a"), "/absent".as_ref()).unwrap();
    assert_eq!(fixture.store.find(None, &fixture.store.lock().unwrap()).unwrap().header.call, "earlier");
    running.write("a", "12");
    assert!(matches!(fixture.store.undo(None), Err(UndoError::Running(call)) if call == "running"));
    assert_eq!([fixture.read("a"), fixture.read("b")], ["12", ""]);
}
