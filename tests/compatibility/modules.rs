//! Module resolution and transpiling: imports, `require`, packages, JSX and `tsconfig.json`.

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
    for (file, text, problem) in [
        ("data.json5", "{}", "data.json5 as data"),
        ("broken.yaml", "a: 1\r\nb: [}", "broken.yaml:2:5"),
        ("broken.toml", "a = 1\na = 2", "broken.toml:2:1"),
    ] {
        project.write(format!(".opencode/lib/{file}"), text);
        add_tool(&project, "t", &format!("import data from '../lib/{file}'"), "return data.a");
        let errors = super::listing(&project)["errors"].to_string();
        assert!(errors.contains(problem), "{errors}");
    }
}

#[test]
fn a_native_add_on_points_to_a_program_or_a_server() {
    for code in ["module.exports = require('./built.node')", "throw new Error('Could not locate the bindings file')"] {
        let project = project_with("import native from 'native'", "return native");
        project.write("node_modules/native/index.js", code).write("node_modules/native/built.node", "");
        let error = load_error(&project);
        assert!(["native add-on", "node script.mjs", "MCP server"].iter().all(|part| error.contains(part)), "{error}");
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

const CLASSES: &str = "const set = [], name = 'outer';
    const stored = (target, key) => void Object.defineProperty(target, key, { get: () => 'decorator', set: (value) => set.push(value) });
    class Base { constructor() { this.kept = 'base' } set guarded(value) { set.push(value) } }
    class Derived extends Base {
      kept: string; guarded = 'setter'; #early = PORT; ['com' + 'puted'] = this.#early; shadowed = name; static all = 1;
      constructor(private config: { port: number }, name = 'parameter') { super() }
    }
    class Plain extends Base { kept: string; own = this.kept }
    const report = [{ ...new Derived({ port: 80 }) }, { ...new Plain() }, Derived.all];";

#[test]
fn class_fields_are_assigned_or_defined_as_under_bun() {
    let project = Project::new();
    project.tool("t", "import report from '../../src/model';", "return report;");
    project.write("print.ts", "import report from './src/model'; console.log(JSON.stringify(report))");
    let decorated =
        "class Model { @stored field = 'value'; plain } report.push(new Model().field, Object.keys(new Model()));";
    let mut seen = Vec::new();
    for (options, more) in [
        (json!({ "target": "es2017" }), ""),
        (json!({ "useDefineForClassFields": false }), ""),
        (json!({ "experimentalDecorators": true }), decorated),
        (json!({ "experimentalDecorators": true, "useDefineForClassFields": false }), decorated),
    ] {
        // TypeScript lets a field use a parameter property only where fields are assigned.
        let port = if options["useDefineForClassFields"] == false { "this.config.port" } else { "80" };
        let classes = CLASSES.replace("PORT", port);
        project.write("src/model.ts", format!("{classes} {more} export default [report, set]"));
        project.write("tsconfig.json", json!({ "compilerOptions": options }).to_string());
        let bun =
            project.program(crate::support::repository().join("tests/node_modules/.bin/bun")).arg("print.ts").output();
        let ours = project.run(&["call", "t"]).json();
        assert_eq!(ours, crate::support::Run::from(bun.unwrap()).json(), "{options}");
        assert!(!seen.contains(&ours), "{options} changed nothing");
        seen.push(ours);
    }
}

#[test]
fn jsx_follows_a_tsconfig_that_extends_packages_and_lists() {
    let project = Project::new();
    project.write("node_modules/other/package.json", r#"{"exports": {"./jsx-runtime": "./jsx.js"}}"#);
    project.write("node_modules/other/jsx.js", "exports.jsx = (tag) => `other ${tag}`;");
    project.write("node_modules/@team/base/tsconfig.json", r#"{"compilerOptions": {"jsxImportSource": "other"}}"#);
    project.write("classic.json", r#"{"compilerOptions": {"jsx": "react", "jsxFactory": "h"}}"#);
    project.write("view.tsx", "const h = (tag) => `own ${tag}`; export default <b />;");
    project.tool("t", "import view from '../../view';", "return view;");
    for (extends, view) in
        [(json!("@team/base"), "other b"), (json!(["@team/base/tsconfig.json", "./classic"]), "own b")]
    {
        project.write("tsconfig.json", json!({ "extends": extends }).to_string());
        assert_eq!(project.run(&["call", "t"]).ok(), view);
    }
}
