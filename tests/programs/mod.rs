//! The programs that tools start keep to the tool's grants, and end with their call or host.

mod develop;
mod grants;
mod lifetime;
mod network;
mod shell_parity;

use serde_json::{Value, json};

use crate::permissions::{asking_client, call_answering, choosing};
use crate::support::{Client, Project, Run};

const IMPORTS: &str = "import cp from 'node:child_process'; import fs from 'node:fs'; import util from 'node:util';";

/// A project with two tools that hold `grants`: `run` runs `input.argv`, and `shell` runs `input.line`. Both throw if
/// the program fails.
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

/// Runs a shell line outside toolhost, asserts that it succeeds, and returns its output.
fn run_directly(project: &Project, line: &str) -> String {
    Run::from(project.program("bash").args(["-ec", line]).output().unwrap()).ok().into()
}

/// Runs the `toolhost allow` command that a refusal suggests.
fn follow_hint(project: &Project, refused: &Run) {
    assert_eq!(refused.code, 3, "{refused:#?}");
    run_directly(project, refused.stderr.lines().find(|line| line.trim().starts_with("toolhost allow")).unwrap());
}

/// Calls a tool through a client that answers every question with `choice`. Returns the result and the questions.
fn answering(project: &Project, choice: &str, name: &str, arguments: Value) -> (Value, Vec<String>) {
    call_answering(&mut asking_client(project), name, arguments, &choosing(choice))
}

/// A repository with one commit on `trunk`, and a git identity in the home folder.
fn git_project(grants: &[&str]) -> Project {
    let project = project(grants);
    project.write("../home/.gitconfig", "[user]\nname = A\nemail = a@home.invalid\n").write("a.txt", "1\n");
    run_directly(&project, "git init -qb trunk; git add -A; git commit -qm first");
    project
}
