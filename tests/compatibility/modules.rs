use serde_json::{Value, json};

use super::{add_tool, copy_package, load_error, project_with};
use crate::support::Project;

/// Files beneath `.opencode` for the tools to import.
const LIBRARY: &[(&str, &str)] = &[
    ("lib/value.ts", "export const value: number = 1; export interface Shape {}"),
    ("lib/folder/index.ts", "export default 'index'"),
    ("lib/folder.json", "\"not the folder\""),
    ("lib/about.txt", "text"),
    ("lib/中 文.md", "# heading"),
    ("lib/data.json", "\u{feff}{ \"z\": 1, \"a\": 2 }"),
    ("lib/data.yaml", "a: 1"),
    ("lib/esm/package.json", r#"{ "type": "module" }"#),
    ("lib/esm/common.js", "module.exports = { a: require('../value').value }; module.exports['b' + ''] = 2"),
    ("tsconfig.json", r#"{ "compilerOptions": { "paths": { "@lib/*": ["./lib/*"] } } } // comment"#),
    ("node_modules/compiled/index.js", "exports.__esModule = true; exports.default = 'default'"),
    ("node_modules/compiled/part/index.js", "module.exports = 'part'"),
    ("../node_modules/above/package.json", r#"{ "type": "module", "exports": { ".": "./main.js" } }"#),
    ("../node_modules/above/main.js", "export const above = true"),
];

fn library_project() -> Project {
    let project = Project::new();
    for (path, content) in LIBRARY {
        project.write(format!(".opencode/{path}"), content);
    }
    project
}

fn each_gives(project: &Project, cases: &[(&str, &str, Value)]) {
    for (imports, expression, expected) in cases {
        add_tool(project, "t", imports, &format!("return [{expression}]"));
        assert_eq!(project.run(&["call", "t"]).json()[0], *expected, "{imports} {expression}");
    }
}

#[test]
fn local_files_resolve_as_in_bun() {
    each_gives(
        &library_project(),
        &[
            ("import { value, Shape } from '../lib/value'", "value", json!(1)),
            ("import { value } from '../lib/value.js'", "value", json!(1)),
            ("import { value } from '@lib/value'", "value", json!(1)),
            ("import index from '../lib/folder/'", "index", json!("index")),
            ("import text from '../lib/about.txt'", "text", json!("text")),
            ("import text from '../lib/中 文.md'", "text", json!("# heading")),
            ("import data, { a } from '../lib/data.json'", "[Object.keys(data), a]", json!([["z", "a"], 2])),
            ("import text from '../lib/data.yaml' with { type: 'text' }", "text", json!("a: 1")),
            ("import { a, b } from '../lib/esm/common.js'", "[a, b]", json!([1, 2])),
            ("", "(await import(`../lib/value.ts?at=${Date.now()}`)).value", json!(1)),
            ("", "(await import(`${context.directory}/.opencode/lib/value`)).value", json!(1)),
        ],
    );
}

#[test]
fn require_and_the_names_of_commonjs_work_in_a_module() {
    let project = library_project();
    let folder = project.root.join(".opencode/tools");
    each_gives(
        &project,
        &[
            ("const { value } = require('../lib/value.js')", "value", json!(1)),
            ("", "[require('../lib/data.json').a, require('../lib/about.txt').default]", json!([2, "text"])),
            (
                "",
                "[require('path').sep, typeof require('zod').z, typeof require('bun').file]",
                json!(["/", "object", "function"]),
            ),
            ("", "[__dirname, import.meta.dir, import.meta.file]", json!([folder, folder, "t.ts"])),
            ("", "[require.main === module, import.meta.main]", json!([false, false])),
        ],
    );
}

#[test]
fn packages_load_from_any_folder_above() {
    let project = library_project();
    copy_package(&project, "lodash", "node_modules/lodash");
    each_gives(
        &project,
        &[
            ("import { above } from 'above'", "above", json!(true)),
            (
                "import value from 'compiled'; import part from 'compiled/part'",
                "[value, part]",
                json!(["default", "part"]),
            ),
            ("import { kebabCase } from 'lodash'", "kebabCase('A B')", json!("a-b")),
            ("import * as _ from 'lodash'; import sum from 'lodash/sum'", "_.max([sum([1, 2]), 1])", json!(3)),
            ("const { max } = await import('lodash')", "max([1, 2])", json!(2)),
        ],
    );
}

#[test]
fn data_that_bun_would_parse_is_not_passed_off_as_text() {
    let project = library_project();
    add_tool(&project, "t", "import data from '../lib/data.yaml'", "return data.a");
    assert!(load_error(&project).contains("data.yaml as data"));
}

#[test]
fn a_native_add_on_points_to_mounting_a_server() {
    for code in ["module.exports = require('./built.node')", "throw new Error('Could not locate the bindings file')"] {
        let project = project_with("import native from 'native'", "return native");
        project.write("node_modules/native/index.js", code).write("node_modules/native/built.node", "");
        let error = load_error(&project);
        assert!(error.contains("native add-on") && error.contains("MCP server"), "{error}");
    }
}

#[test]
fn loading_a_module_is_a_read() {
    let project = Project::new();
    project.write("../outside/data.json", "\"private\"").write("../outside/code.cjs", "module.exports = 'private'");
    let outside = project.base.join("outside");
    let loads = [
        "(await import(`${folder}/data.json`)).default",
        "(await import(`${folder}/code.cjs`)).default",
        "require(`${folder}/data.json`)",
    ];
    for granted in [false, true] {
        for load in loads {
            add_tool(&project, "t", &format!("const folder = {outside:?}"), &format!("return {load}"));
            let run = project.run(&["call", "t"]);
            match granted {
                true => assert_eq!(run.ok(), "private"),
                false => assert!(!format!("{:?}", run.fails(3, "--read")).contains("private")),
            }
        }
        project.run(&["allow", "t", "--read", outside.to_str().unwrap()]).ok();
    }
}

#[test]
fn a_change_to_the_imports_of_a_package_json_is_seen() {
    let project = project_with("import { word } from '#word'", "return word");
    for word in ["one", "two"] {
        project.write(format!("{word}.ts"), format!("export const word = '{word}';"));
        project.write("package.json", json!({ "imports": { "#word": format!("./{word}.ts") } }).to_string());
        assert_eq!(project.run(&["call", "t"]).ok(), word);
        // Only a file that is described again can report that its import leads nowhere.
        project.write("package.json", "{}");
        assert!(load_error(&project).contains("#word"));
    }
}

#[test]
fn jsx_needs_no_import_of_react_and_may_name_its_own_factory() {
    let project = Project::new();
    project.write("node_modules/react/package.json", r#"{"name": "react", "exports": {"./jsx-runtime": "./jsx.js"}}"#);
    project.write("node_modules/react/jsx.js", "exports.jsx = (tag, { children }) => `react ${tag} ${children}`;");
    project.write("view.tsx", "import type React from 'react'; export default <b>a</b>;");
    project.write(
        "own.tsx",
        "/** @jsx h */\nconst h = (tag, _, child) => `own ${tag} ${child}`;\nexport default <i>b</i>;",
    );
    project.tool("t", "import view from '../../view'; import own from '../../own';", "return `${view}, ${own}`;");
    assert_eq!(project.run(&["call", "t"]).ok(), "react b a, own i b");
}

#[test]
fn decorators_are_of_the_kind_that_the_project_says() {
    let project = Project::new();
    let model =
        "export let told; const note = (_, about) => void (told = about.kind ?? about); class A { @note email = 1 }";
    project.write("src/model.ts", model).tool("t", "import { told } from '../../src/model';", "return told;");
    assert_eq!(project.run(&["call", "t"]).ok(), "field");
    project.write("base.json", r#"{"compilerOptions": {"experimentalDecorators": true}}"#);
    project.write("tsconfig.json", r#"{"extends": "./base"}"#);
    assert_eq!(project.run(&["call", "t"]).ok(), "email");
}
