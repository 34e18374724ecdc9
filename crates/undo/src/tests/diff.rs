//! What a diff shows, and what it keeps back.

use std::path::Path;

use super::{World, git};
use crate::Redactor;

struct Careful;

impl Redactor for Careful {
    fn may_show(&self, path: &Path) -> bool {
        !path.ends_with(".env")
    }

    fn mask(&self, text: &str) -> String {
        text.replace("two\nlines", "[masked]")
    }
}

#[test]
fn git_can_apply_a_diff_in_reverse() {
    let world = World::with(&[("a b.txt", "one\r\ntwo\rthree"), ("gone", "x\n"), ("script", "")]);
    let (before, call) = (world.tree(), world.call("first"));
    call.write("a b.txt", "one\r\n2\rthree\n").remove("gone").write("new/文件", "y\n").chmod("script", 0o755).finish();
    let diff = world.store.diff(None, &Careful).unwrap().to_string();
    std::fs::write(world.root.with_file_name("patch"), &diff).unwrap();
    git(&world.root, "apply --reverse ../patch");
    let contents = |tree: std::collections::BTreeMap<_, (u32, String)>| {
        tree.into_iter().map(|(path, (_, text))| (path, text)).collect::<Vec<_>>()
    };
    assert_eq!(contents(world.tree()), contents(before), "{diff}");
}

#[test]
fn secrets_and_guarded_files_are_not_shown_even_after_a_move() {
    let world = World::with(&[(".env", "KEY=hidden\n")]);
    world.call("first").rename(".env", "plain").write("note", "has two\nlines\n").write("blob", "\0").finish();
    world.put("note", "edited since");
    let diff = world.store.diff(Some("first"), &Careful).unwrap().to_string();
    assert!(diff.contains("+has [masked]\n") && diff.contains("Binary files /dev/null and b/blob differ"), "{diff}");
    assert!(!diff.contains("hidden"), "{diff}");
}

#[test]
fn a_secret_that_only_the_call_knew_stays_masked_through_an_undo() {
    let world = World::with(&[]);
    let mask = |bytes: &[u8]| (bytes == b"token").then(|| b"[masked]".to_vec());
    let journal = crate::Store::masking(world.store.folder().into(), world.root.clone(), mask).journal("first", "tool");
    super::Call { world: &world, journal }.write("note", "token").finish();
    assert!(world.store.diff(None, &Careful).unwrap().to_string().contains("+[masked]"));
    world.store.undo(None).unwrap();
    assert!(world.store.diff(None, &Careful).unwrap().to_string().contains("-[masked]"));
    world.store.undo(None).unwrap();
    assert_eq!(world.read("note"), "token");
}
