//! The programs that tools start keep to the tool's grants, and end with their call or host.

mod grants;
mod lifetime;
mod network;
mod same_or_nothing;
mod toolbox;

use serde_json::{Value, json};

use crate::permissions::{asking_client, call_answering, choosing};
use crate::support::{Client, Project, Run};

const IMPORTS: &str = "import cp from 'node:child_process'; import fs from 'node:fs'; import util from 'node:util';";

/// With `run`, which runs `input.argv` and throws if it fails, and `shell`, which does so for `input.line`.
fn project(grants: &[&str]) -> Project {
    let project = Project::new();
    project.tool(
        "run",
        IMPORTS,
        "return (await util.promisify(cp.execFile)(input.argv[0], input.argv.slice(1))).stdout;",
    );
    project.tool("shell", IMPORTS, "return cp.execSync(input.line, { encoding: 'utf8', stdio: 'pipe' });");
    allow(&project, grants);
    project
}

fn allow(project: &Project, grants: &[&str]) {
    project.run(&[&["allow", "*"], grants].concat()).ok();
}

fn run(project: &Project, argv: &[&str]) -> Run {
    project.call("run", json!({ "argv": argv }))
}

fn shell(project: &Project, line: &str) -> Run {
    project.call("shell", json!({ "line": line }))
}

/// Runs a line as the user would, where it must work.
fn outside(project: &Project, line: &str) -> String {
    Run::from(project.program("bash").args(["-ec", line]).output().unwrap()).ok().into()
}

/// Runs the `allow` line of a refusal.
fn follow_hint(project: &Project, refused: &Run) {
    assert_eq!(refused.code, 3, "{refused:#?}");
    outside(project, refused.stderr.lines().find(|line| line.trim().starts_with("toolhost allow")).unwrap());
}

/// Calls a tool through a client that gives `choice` to every question. Gives the result and the questions.
fn answering(project: &Project, choice: &str, name: &str, arguments: Value) -> (Value, Vec<String>) {
    call_answering(&mut asking_client(project), name, arguments, &choosing(choice))
}

/// A repository with one commit on `trunk`, and a user who has a name.
fn git_project(grants: &[&str]) -> Project {
    let project = project(grants);
    project.write("../home/.gitconfig", "[user]\nname = A\nemail = a@home.invalid\n").write("a.txt", "1\n");
    outside(&project, "git init -qb trunk; git add -A; git commit -qm first");
    project
}
