//! Seeded sequences of changes through each API, then undo and redo.

use serde_json::json;

use super::{last_id, tree};
use crate::support::{Client, Project};

fn undo_restores_every_earlier_tree(api: &str) {
    for round in 0..3 {
        let project = Project::new();
        project.write(".toolhost/tools/change.ts", include_str!("operations.ts"));
        project.write("data/a/a", "one").write("data/a/b/c", "two").write("data/b", "three".repeat(20_000));
        project.run(&["allow", "change", "--write", "data"]).ok();
        let (mut client, data) = (Client::start(&project), project.root.join("data"));
        let mut history = Vec::new();
        // A record knows only the hard links that its own call touched.
        for step in 0..if api == "sync" { 1 } else { 3 } {
            let (before, seed) = (tree(&data), round * 10 + step);
            client.text("change", json!({ "api": api, "seed": seed }));
            history.extend((tree(&data) != before).then(|| (seed, last_id(&project), before, tree(&data))));
        }
        assert!(!history.is_empty(), "round {round} changed nothing");
        let mut undos = Vec::new();
        for (seed, id, before, after) in history.iter().rev() {
            undos.push((seed, project.run(&["undo", id, "--json"]).json()["id"].clone(), after));
            assert_eq!(&tree(&data), before, "undoing seed {seed}");
        }
        for (seed, id, after) in undos.into_iter().rev() {
            project.run(&["undo", id.as_str().unwrap()]).ok();
            assert_eq!(&tree(&data), after, "redoing seed {seed}");
        }
    }
}

macro_rules! api_tests {
    ($($api:ident),+) => {$(
        #[test]
        fn $api() {
            undo_restores_every_earlier_tree(stringify!($api));
        }
    )+};
}

api_tests!(vault, sync, promises, descriptors, bun, shell, sqlite);
