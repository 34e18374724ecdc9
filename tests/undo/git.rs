//! Undoing the changes that git makes as a confined program.

use serde_json::json;

use super::last_id;
use crate::support::{Project, Run};

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn a_commit_and_a_checkout_are_undone_and_the_repository_stays_sound() {
    let project = Project::new();
    project.tool("sh", "", "return await Bun.$`sh -c ${input.line}`.text();").write("src/a", "one\n");
    project.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    let own = |line: &str| Run::from(project.program("sh").args(["-c", line]).output().unwrap()).ok().to_owned();
    let by_tool = |line: &str| {
        project.call("sh", json!({ "line": line })).ok();
        last_id(&project)
    };
    own("git init -q -b main && git add -A && git commit -qm first && touch -d 2001-01-01 src/a");
    project.run(&["allow", "sh", "--develop"]).ok();
    by_tool("git status");
    project.run(&["diff"]).fails(1, "no call has changed files");

    let commit = by_tool("git checkout -qb work && git mv src lib && echo two >> lib/a && git commit -qam second");
    let (second, checkout) = (own("git rev-parse HEAD"), by_tool("git checkout -q main"));
    project.run(&["undo", &commit]).fails(1, &checkout);
    project.run(&["undo", &checkout]).ok();
    assert_eq!(own("git status --short --branch && cat lib/a"), "## work\none\ntwo");
    project.run(&["undo", &commit]).ok();
    assert_eq!(
        own("git status --short --branch && git branch && git fsck --no-dangling && ls"),
        "## main\n* main\nsrc"
    );
    assert_eq!(own(&format!("git cat-file -t {second}")), "commit");
}
