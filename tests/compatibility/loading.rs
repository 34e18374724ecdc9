//! Loading tool files: a broken file affects no other, and loading has no side effects.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{add_tool, listing, load_error, opencode_tool, project_with};
use crate::support::{Client, Project};

#[test]
fn a_good_tool_serves_beside_one_with_a_missing_package() {
    let project = project_with("", "return 'fine'");
    add_tool(&project, "bad", "import pad from 'absent-package'", "return pad()");
    assert!(load_error(&project).contains("cannot find the package `absent-package`"));
    assert_eq!(project.run(&["call", "t"]).ok(), "fine");
}

#[test]
fn a_disabled_file_that_throws_on_import_is_no_failure_and_has_no_effect() {
    let project = project_with("", "return 'fine'");
    let throws = "import fs from 'fs'; try { fs.writeFileSync('made', '') } finally { throw new Error('boom') }";
    add_tool(&project, "off", throws, "return 1");
    project.write("opencode.json", r#"{ "tools": { "off": false } }"#);
    assert_eq!(listing(&project)["errors"], json!([]));
    assert_eq!(project.run(&["call", "t"]).ok(), "fine");
    assert!(!project.root.join("made").exists());
}

#[test]
fn a_write_at_top_level_does_not_happen_even_with_a_grant() {
    let project = project_with("import fs from 'fs'; fs.writeFileSync('made', '')", "return 1");
    project.run(&["allow", "*", "--write", "."]).ok();
    load_error(&project);
    assert!(!project.root.join("made").exists());
}

#[test]
fn a_stray_script_that_exits_harms_no_tool() {
    let project = project_with("", "return 'fine'");
    project.write(".opencode/tools/script.ts", "console.log('usage'); process.exit(2)");
    assert_eq!(project.run(&["call", "t"]).ok(), "fine");
}

#[test]
fn printing_at_load_leaves_the_protocol_stream_clean() {
    let project =
        project_with("console.log('noise'); process.stdout.write('more\\n')", "await Bun.$`echo loud`; return 'fine'");
    project.run(&["allow", "t"]).ok();
    // The client fails on any line that is not JSON.
    assert_eq!(Client::start(&project).text("t", json!({})), "fine");
}

#[test]
fn a_symlinked_file_finds_packages_and_files_from_either_place() {
    let project = Project::new();
    let imports = "import near from 'near'; import far from 'far'; import { sibling } from './sibling'";
    project.write("../dotfiles/t.ts", opencode_tool(imports, "", "return [near, far, sibling]"));
    project.write("../dotfiles/sibling.ts", "export const sibling = 3");
    project.write("../dotfiles/node_modules/far/index.js", "module.exports = 2");
    project.write(".opencode/node_modules/near/index.js", "module.exports = 1");
    std::fs::create_dir(project.root.join(".opencode/tools")).unwrap();
    symlink(project.base.join("dotfiles/t.ts"), project.root.join(".opencode/tools/t.ts")).unwrap();
    project.run(&["allow", "*", "--read", project.base.join("dotfiles").to_str().unwrap()]).ok();
    assert_eq!(project.run(&["call", "t"]).json(), json!([1, 2, 3]));
}

#[test]
fn exports_are_named_as_opencode_names_them() {
    let project = Project::new();
    let bare = "{ description: 'A test', args: {}, execute: () => 'ran' }";
    project.write(
        ".opencode/tool/math.ts",
        format!("export const add = {bare}; export default {bare}; export const n = 1"),
    );
    project.write(".opencode/tool/barrel.js", "export { add as plus } from './math'");
    project.write(".opencode/tool/common.js", format!("module.exports = require('@opencode-ai/plugin').tool({bare})"));
    project.write(".opencode/tool/compiled.js", format!("exports.__esModule = true; exports.default = {bare}"));
    let names = ["barrel_plus", "common", "compiled", "math", "math_add"];
    let listing = listing(&project);
    assert_eq!(listing["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect::<Vec<_>>(), names);
    for name in names {
        assert_eq!(project.run(&["call", name]).ok(), "ran");
    }
}

#[test]
fn files_that_import_one_module_share_its_state() {
    let project = Project::new();
    project.write(".opencode/lib/state.ts", "export const state = { count: 0 }");
    for name in ["first", "second"] {
        add_tool(&project, name, "import { state } from '../lib/state'", "return String(++state.count)");
    }
    project.run(&["allow", "*"]).ok();
    let mut client = Client::start(&project);
    assert_eq!(["first", "second", "first"].map(|name| client.text(name, json!({}))), ["1", "2", "3"]);
}

#[test]
fn a_file_loads_however_an_editor_saved_it() {
    let clean = opencode_tool("", "", "return `中\n文` + await Bun.$`echo a\necho b`.text()");
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = Project::new();
    for saved in [
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        format!("#!/usr/bin/env bun\n{clean}").into(),
        utf16,
    ] {
        project.write(".opencode/tools/t.ts", saved);
        assert_eq!(project.run(&["call", "t"]).ok(), "中\n文a\nb");
    }
    project.write(".opencode/tools/t.ts", b"export const text = 'caf\xe9'");
    assert!(load_error(&project).contains("save it as UTF-8"));
}
