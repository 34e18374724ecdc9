//! Random changes, then undo and redo.

use std::fs;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use toolhost_files::{Change, Follow, resolve};

use super::{Call, Fixture};

fn change_at_random(call: &Call, random: &mut StdRng, makes_hard_links: bool) {
    let root = &call.fixture.root;
    let mut pick = |follow| {
        let parts: Vec<&str> =
            (0..random.random_range(1..=3)).map(|_| *["a", "b", "c d"].choose(random).unwrap()).collect();
        let resolved = resolve(&root.join(parts.join("/")), follow).unwrap();
        resolved.strip_prefix(root).unwrap().to_str().unwrap().to_owned()
    };
    let (file, entry, other) = (pick(Follow::Yes), pick(Follow::No), pick(Follow::No));
    // Some are too large to pass through memory.
    let text = random.random::<u16>().to_string().repeat(*[0, 1, 1, 2, 30_000].choose(random).unwrap());
    match random.random_range(0..9 + u8::from(makes_hard_links)) {
        0 | 1 => _ = call.write(&file, &text),
        2 => _ = call.append(&file, &text),
        3 => _ = call.remove(&entry),
        4 | 5 => _ = call.rename(&entry, &other),
        6 => _ = call.chmod(&file, *[0o700, 0o755, 0o770].choose(random).unwrap()),
        7 => drop(fs::create_dir_all(call.announce(Change::Create, &file))),
        8 => {
            drop(std::os::unix::fs::symlink(["a", "b"].choose(random).unwrap(), call.announce(Change::Create, &entry)))
        }
        _ => drop(fs::hard_link(call.announce(Change::Write, &entry), call.announce(Change::Create, &other))),
    }
}

#[test]
fn undoing_calls_in_reverse_passes_through_every_earlier_tree_and_so_does_redoing() {
    for seed in 0..80 {
        let mut random = StdRng::seed_from_u64(seed);
        let fixture = Fixture::with(&[("a/a", "one"), ("a/b/a", "two"), ("b", &"three".repeat(20_000))]);
        let mut history = Vec::new();
        for index in 0..3 {
            let (call, before) = (fixture.call(&format!("call {index}")), fixture.tree());
            // A record knows only the names that its own call touched.
            (0..random.random_range(1..12)).for_each(|_| change_at_random(&call, &mut random, index == 2));
            if call.finish().is_empty() {
                assert_eq!(fixture.tree(), before, "seed {seed}");
            } else {
                history.push((format!("call {index}"), before, fixture.tree()));
            }
        }
        let undo = |id: &str| fixture.store.undo(Some(id)).unwrap_or_else(|error| panic!("seed {seed}: {error}")).id;
        let mut undos = Vec::new();
        for (id, before, after) in history.iter().rev() {
            undos.push((undo(id), after));
            assert_eq!(&fixture.tree(), before, "seed {seed}, undoing {id}");
        }
        for (id, after) in undos.into_iter().rev() {
            undo(&id);
            assert_eq!(&fixture.tree(), after, "seed {seed}, redoing");
        }
    }
}
