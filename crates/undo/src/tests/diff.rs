//! What a diff shows, and what it keeps back.

use std::path::Path;

use super::{Fixture, git};
use crate::Redactor;

struct TestRedactor;

impl Redactor for TestRedactor {
    fn may_show(&self, path: &Path) -> bool {
        !path.ends_with(".env")
    }

    fn mask(&self, text: &str) -> String {
        text.replace("two\nlines", "[masked]")
    }
}

#[test]
fn git_can_apply_a_diff_in_reverse() {
    let fixture = Fixture::with(&[("a b.txt", "one\r\ntwo\rthree"), ("gone", "x\n"), ("script", "")]);
    let (before, call) = (fixture.tree(), fixture.call("first"));
    call.write("a b.txt", "one\r\n2\rthree\n").remove("gone").write("new/文件", "y\n").chmod("script", 0o755).finish();
    let diff = fixture.store.diff(None, &TestRedactor).unwrap().to_string();
    std::fs::write(fixture.root.with_file_name("patch"), &diff).unwrap();
    git(&fixture.root, "apply --reverse ../patch");
    let contents = |tree: std::collections::BTreeMap<_, (u32, String)>| {
        tree.into_iter().map(|(path, (_, text))| (path, text)).collect::<Vec<_>>()
    };
    assert_eq!(contents(fixture.tree()), contents(before), "{diff}");
}

#[test]
fn secrets_and_guarded_files_are_not_shown_even_after_a_move() {
    let fixture = Fixture::with(&[(".env", "KEY=hidden\n")]);
    fixture.call("first").rename(".env", "plain").write("note", "has two\nlines\n").write("blob", "\0").finish();
    fixture.put("note", "edited since");
    let diff = fixture.store.diff(Some("first"), &TestRedactor).unwrap().to_string();
    assert!(diff.contains("+has [masked]\n") && diff.contains("Binary files /dev/null and b/blob differ"), "{diff}");
    assert!(!diff.contains("hidden"), "{diff}");
}

#[test]
fn a_secret_that_only_the_call_knew_stays_masked_through_an_undo() {
    let fixture = Fixture::with(&[]);
    let mask = |bytes: &[u8]| (bytes == b"token").then(|| b"[masked]".to_vec());
    let journal =
        crate::Store::masking(fixture.store.folder().into(), fixture.root.clone(), mask).journal("first", "tool");
    super::Call { fixture: &fixture, journal }.write("note", "token").finish();
    assert!(fixture.store.diff(None, &TestRedactor).unwrap().to_string().contains("+[masked]"));
    fixture.store.undo(None).unwrap();
    assert!(fixture.store.diff(None, &TestRedactor).unwrap().to_string().contains("-[masked]"));
    fixture.store.undo(None).unwrap();
    assert_eq!(fixture.read("note"), "token");
}
