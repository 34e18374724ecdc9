//! Temp folders and half-written files do not pile up.

use std::path::Path;

use serde_json::json;

use crate::support::{Client, Project, eventually};

/// `cache` leaves a file in a read-only folder of its temp folder, and returns that file's path.
fn project() -> Project {
    let project = Project::new();
    let body = "const folder = process.env.TMPDIR + '/' + crypto.randomUUID();
        fs.mkdirSync(folder);
        fs.writeFileSync(folder + '/cache', 'x'.repeat(input.bytes ?? 1));
        fs.chmodSync(folder, 0o500);
        if (input.exit) process.exit(1);
        if (input.hang) await new Promise((wake) => setTimeout(wake, 1e6));
        return folder + '/cache';";
    project.tool("cache", "import fs from 'fs';", body).run(&["allow", "*"]).ok();
    project
}

fn entries(folder: &Path) -> usize {
    folder.read_dir().unwrap().count()
}

#[test]
fn a_temp_folder_lasts_until_its_host_ends_or_its_sandbox_fails() {
    let project = project();
    let temp = &project.base.join("tmp");
    project.call("cache", json!({})).ok();
    assert_eq!(entries(temp), 0);

    let mut client = Client::start(&project);
    let file = client.text("cache", json!({}));
    project.call("cache", json!({})).ok();
    let source = project.read(".toolhost/tools/cache.ts");
    project.write(".toolhost/tools/cache.ts", source.replace("return folder", "return 'new' + folder"));
    eventually("the reload", || client.text("cache", json!({})).starts_with("new").then_some(()));
    assert_eq!(project.read(file), "x");
    client.error("cache", json!({ "exit": true }));
    eventually("the folder is removed", || (entries(temp) == 0).then_some(()));
}

#[test]
fn the_next_host_removes_what_a_killed_one_left() {
    let project = project();
    let mut client = Client::start(&project);
    let file = client.text("cache", json!({}));
    drop(client);
    assert_eq!(project.read(file), "x");
    project.write("../tmp/toolhost-unrelated/file", "mine");

    project.call("cache", json!({})).ok();
    assert_eq!((entries(&project.base.join("tmp")), &*project.read("../tmp/toolhost-unrelated/file")), (1, "mine"));
    assert_eq!(entries(&project.home.join(".local/state/toolhost/temp")), 1);
}

#[test]
fn a_temp_folder_past_its_quota_fails_the_call_and_is_emptied() {
    let project = project();
    project.write(".toolhost/config.json", r#"{ "limits": { "tempMb": 1 } }"#);
    let mut client = Client::start(&project);
    let error = client.error("cache", json!({ "bytes": 2_000_000, "hang": true }));
    assert!(error.contains("limit of 1 MB (`limits.tempMb`)"), "{error}");
    eventually("the folder is removed", || (entries(&project.base.join("tmp")) == 0).then_some(()));
    assert_eq!(project.read(client.text("cache", json!({}))), "x");
}

#[test]
fn a_write_that_is_killed_leaves_a_whole_file_and_no_draft() {
    let project = project();
    project.tool("write", "", "do await ctx.vault.writeFile('notes/n.md', '1'.repeat(5e6)); while (input.forever)");
    project.run(&["allow", "write", "--write", "notes"]).ok();
    let mut client = Client::start(&project);
    client.send("tools/call", json!({ "name": "write", "arguments": { "forever": true } }));
    eventually("the first write", || project.root.join("notes/n.md").exists().then_some(()));
    drop(client);
    assert_eq!(project.read("notes/n.md").len(), 5_000_000);
    // A kill in the instant of the rename leaves a draft for the next write to clear away.
    project.call("write", json!({})).ok();
    assert_eq!(entries(&project.root.join("notes")), 1);
}
