//! Other hosts' tools, as their authors write them, with no package installed.

mod agents;
mod opencode;
mod pi;

use serde_json::json;

use crate::permissions::{asking_client, call_answering, choosing};
use crate::support::{Client, Project, text_of};

/// A trusted project with `files`, whose tools may be called and may write `ran`.
fn project_with(files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    std::fs::create_dir(project.root.join(".toolhost")).unwrap();
    for (path, content) in files {
        project.write(path, content);
    }
    project.run(&["trust", "--yes"]).ok();
    project.run(&["allow", "*", "--write", "ran"]).ok();
    project
}

/// Leaves a file named `ran`, and returns its arguments.
const ECHO: (&str, &str) = (
    ".toolhost/tools/echo.ts",
    "import fs from 'node:fs'; export default { description: 'Echoes', input: { type: 'object' },
       run: ({ input }) => (fs.writeFileSync('ran', ''), input.text ?? input) };",
);

/// Whether a tool has written the file `ran`. Removes the file, so each run is reported once.
fn has_run(project: &Project) -> bool {
    std::fs::remove_file(project.root.join("ran")).is_ok()
}

/// The tools' names. Every file must have loaded.
#[track_caller]
fn names(project: &Project) -> Vec<String> {
    let listed = project.run(&["list", "--json"]).json();
    assert_eq!(listed["errors"], json!([]));
    listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}
