//! `diff` and `undo`, for every way in which a tool changes files.

mod commands;
mod faults;
mod git;
mod kept;
mod random;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::{Client, Project};

/// A project whose tool `js` runs the code that it is given, and may write `data`. `kept` lasts between calls.
fn project() -> Project {
    let project = Project::new();
    let imports = "import fs from 'node:fs'; import { Database } from 'bun:sqlite'; const kept = {};
        const Async = (async () => {}).constructor;";
    let body = "return await new Async('fs', 'Database', 'Bun', 'ctx', 'kept', input.code)(fs, Database, Bun, ctx, kept) ?? 'done';";
    project.tool("js", imports, body).write("data/note", "old\n");
    project.run(&["allow", "js", "--write", "data"]).ok();
    project
}

fn code(code: &str) -> serde_json::Value {
    json!({ "code": code })
}

/// What a call tells its client about its changes.
#[track_caller]
fn reported(client: &mut Client, body: &str) -> Option<String> {
    let result = client.call("js", code(body));
    assert_ne!(result["isError"], true, "{result}");
    result["content"][1]["text"].as_str().map(|text| text.trim_start_matches("[toolhost] ").into())
}

/// The mode and the content of everything in `folder`.
fn tree(folder: &Path) -> BTreeMap<PathBuf, (u32, String)> {
    let (mut tree, mut pending) = (BTreeMap::new(), vec![folder.to_owned()]);
    while let Some(path) = pending.pop() {
        let found = path.symlink_metadata().unwrap();
        let content = if found.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            Vec::new()
        } else if found.is_symlink() {
            path.read_link().unwrap().into_os_string().into_encoded_bytes()
        } else {
            std::fs::read(&path).unwrap()
        };
        let shown = match content.len() {
            // Merely reading a SQLite database changes this file.
            _ if path.to_string_lossy().ends_with("-shm") => String::new(),
            ..100 => content.escape_ascii().to_string(),
            len => format!("{len} bytes, {:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&content)),
        };
        tree.insert(path.strip_prefix(folder).unwrap().into(), (found.mode(), shown));
    }
    tree
}

fn store(project: &Project) -> PathBuf {
    project.home.join(".local/state/toolhost/undo")
}

/// The id of the newest audit record.
fn last_id(project: &Project) -> String {
    project.audit().last().unwrap()["id"].as_str().unwrap().into()
}
