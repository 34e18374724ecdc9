//! Which of Deno's ops tools may use as they are. Deno's own permissions are not what guards a sandbox, so an op that
//! a new version brings could reach files or the network past our checks.
//!
//! Invariant: an op that is neither ours, replaced, switched off nor in `reviewed.txt` fails the build.

use std::collections::{BTreeSet, HashSet};

use parking_lot::Mutex;

/// The ops that stay as they are, except those that a verdict has passed.
static UNCHANGED: Mutex<Vec<&str>> = Mutex::new(Vec::new());

/// The error that lists Deno's unreviewed ops.
#[derive(Debug, thiserror::Error)]
#[error(
    "Deno has ops that were not reviewed: {}. Read each. If it reaches no file, host or process past our checks, add \
     it to crates/sandbox/src/ops/reviewed.txt; otherwise replace it or switch it off in ops/mod.rs",
    .0.join(" ")
)]
pub struct Unreviewed(Vec<&'static str>);

/// Notes that the op called `name` stays as it is, for [`verdict`] to judge.
pub fn note_unchanged(name: &'static str) {
    UNCHANGED.lock().push(name);
}

/// The methods of Deno's classes are ops too, but no middleware sees them.
pub fn note_classes() {
    for extension in deno_runtime::snapshot_info::get_extensions_in_snapshot() {
        extension.objects.iter().for_each(|class| note_unchanged(class.name.0));
    }
}

/// Fails if any op is unreviewed. Call it after a runtime is created, and before it runs any tool.
pub fn verdict() -> Result<(), Unreviewed> {
    let lines = include_str!("reviewed.txt").lines().filter(|line| !line.starts_with('#'));
    let reviewed: HashSet<&str> = lines.flat_map(str::split_whitespace).collect();
    let unchanged = &mut *UNCHANGED.lock();
    unchanged.retain(|name| !name.starts_with("op_toolhost_") && !reviewed.contains(name));
    let names = Vec::from_iter(BTreeSet::from_iter(unchanged.iter().copied()));
    if names.is_empty() { Ok(()) } else { Err(Unreviewed(names)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[deno_core::op2(fast)]
    fn op_fs_from_a_later_deno() {}

    #[test]
    fn an_op_that_nobody_reviewed_fails_the_verdict() {
        note_unchanged("op_now");
        assert!(verdict().is_ok());
        super::super::middleware(op_fs_from_a_later_deno());
        assert!(verdict().unwrap_err().to_string().contains("not reviewed: op_fs_from_a_later_deno."));
    }
}
