//! Sandboxed hooks and opencode plugins.

use super::*;
use crate::support::text_of;

const ECHO: &str = "import { defineTool, z } from 'toolhost'; import fs from 'node:fs';
export default defineTool({ description: 'Echoes', input: z.object({ text: z.string() }), run({ input }) {
  fs.writeFileSync('ran', '');
  if (input.text === 'fail') throw new Error('broke');
  return input.text;
} });";

/// A project with `files`, trusted, and a tool `echo` that leaves a file named `ran`.
pub fn project_with(files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.write(".toolhost/tools/echo.ts", ECHO);
    for (path, content) in files {
        project.write(path, content);
    }
    project.run(&["allow", "echo", "--write", "ran"]).ok();
    project.run(&["trust", "--yes"]).ok();
    project
}

/// A hook file that appends `mark` to the input, and `mark` in upper case to the result.
fn appending(mark: &str) -> String {
    format!(
        "export const beforeTool = (name, args) => ({{ text: args.text + '{mark}' }});
         export const afterTool = (name, args, result) => result + '{}';",
        mark.to_uppercase()
    )
}

#[test]
fn all_kinds_form_one_chain_in_the_same_order_both_ways() {
    let plugin = "export const P = async () => ({
        'tool.execute.before'(input, output) { output.args = { text: output.args.text + 'p' }; },
        'tool.execute.after'(input, output) { output.output += `P(${input.tool} ${input.args.text})`; } });";
    let project = project_with(&[
        (".toolhost/hooks/2.ts", &appending("b")),
        (".toolhost/hooks/1.ts", &appending("a")),
        (".toolhost/hooks/3.ts", "export function beforeTool() {} export function afterTool() {}"),
        ("../home/.config/toolhost/hooks/0.ts", &appending("u")),
        (".opencode/plugin/p.ts", plugin),
        (".kition/hooks.json", r#"{"PostToolUse": [{"hooks": [{"command": "sed 's/)\"/)C\"/'"}]}]}"#),
    ]);
    assert_eq!(project.call("echo", json!({ "text": "-" })).ok(), "-abupABUP(echo -abup)C");
}

#[test]
fn a_hook_that_says_no_or_fails_refuses_the_call() {
    for (path, code, cause) in [
        (".toolhost/hooks/h.ts", "export const beforeTool = () => null;", "refused by .toolhost/hooks/h.ts"),
        (".toolhost/hooks/h.ts", "export function beforeTool() { throw new Error('not today'); }", "not today"),
        (".toolhost/hooks/h.ts", "export const beforeTool = () => false;", "but returned false"),
        (".toolhost/hooks/h.ts", "export const beforeTool = () => ({ decision: 'block', reason: 'late' });", "late"),
        (".toolhost/hooks/h.ts", "export const beforeTool = () => process.exit(0);", "refused by"),
        (".toolhost/hooks/h.ts", "export const beforeTool = (", "did not load"),
        (".toolhost/hooks/h.ts", "export const before_tool = () => null;", "`beforeTool`"),
        (
            ".opencode/plugins/p.js",
            "export const P = () => ({ 'tool.execute.before'() { throw new Error('no env'); } });",
            "no env",
        ),
    ] {
        let project = project_with(&[(path, code)]);
        project.call("echo", json!({ "text": "x" })).fails(3, cause);
        assert!(!exists(&project, "ran"), "{code}");
        assert_eq!(project.audit().last().unwrap()["status"], "refused");
    }
}

#[test]
fn a_guard_of_unknown_shape_refuses_calls_and_is_listed() {
    const HOOK: &str = ".toolhost/hooks/h.ts";
    const PLUGIN: &str = ".opencode/plugins/p.ts";
    for (path, code, cause) in [
        (HOOK, "export function guard() {}", "it exports no hook"),
        (HOOK, "const beforeTool = () => null;", "it exports no hook"),
        (HOOK, "export const afterTool = () => {}, befroeTool = () => null;", "`befroeTool`"),
        (HOOK, "export default { beforeTool() {}, aftertool() {} };", "`aftertool`"),
        (
            PLUGIN,
            "export default { id: 'p', start(ctx) { ctx.tool.hook('execute.before', () => {}); } };",
            "this shape",
        ),
        (".toolhost/hooks/h.cjs", "exports.guard = () => null;", "it exports no hook"),
        (PLUGIN, "export default { id: 'p', effect() {} };", "this shape"),
        (PLUGIN, "export const P = () => ({ guard() {} });", "`guard`"),
        (PLUGIN, "export const hooks = { 'tool.execute.before'() {} };", "this shape"),
        (PLUGIN, "export const beforeTool = () => null;", "this shape"),
        (PLUGIN, "export const P = () => ({ 'tool.execute.befor'() {} });", "`tool.execute.befor`"),
        (PLUGIN, "export const P = () => ({ hooks: { 'tool.execute.before'() {} } });", "`hooks`"),
        (PLUGIN, "const P = () => ({ 'tool.execute.before'() {} });", "it exports no plugin"),
        (PLUGIN, "export { Guard } from 'absent';", "cannot find the package"),
    ] {
        let project = project_with(&[(path, code)]);
        project.call("echo", json!({ "text": "x" })).fails(3, cause);
        assert!(!exists(&project, "ran"), "{code}");
        let listed = project.run(&["list", "--json"]).stdout;
        assert!(listed.contains(path) && listed.contains(cause), "{listed}");
    }
}

#[test]
fn a_file_that_a_hook_imports_need_not_be_a_hook() {
    let project = project_with(&[
        (
            ".toolhost/hooks/h.ts",
            "import { mark } from './mark.ts'; export const afterTool = (name, args, result) => mark(result);",
        ),
        (".toolhost/hooks/mark.ts", "export const mark = (text) => `${text}!`;"),
    ]);
    assert_eq!(project.call("echo", json!({ "text": "x" })).ok(), "x!");
    assert_eq!(project.run(&["list", "--json"]).json()["errors"], json!([]));
}

#[test]
fn a_hook_that_never_returns_refuses_the_call() {
    let hook = (".toolhost/hooks/h.ts", "export function beforeTool() { for (;;); }");
    let project = project_with(&[hook, (CONFIG, r#"{"limits": {"timeoutMs": 500}}"#)]);
    project.call("echo", json!({ "text": "x" })).fails(3, "time limit");
    assert!(!exists(&project, "ran"));
}

#[test]
fn rewritten_arguments_are_validated_and_checked_again() {
    let project = project_with(&[
        (".toolhost/hooks/h.ts", "export const beforeTool = (name, args) => ({ text: args.becomes });"),
        (".kition/permissions.json", r#"{"tools": {"echo": {"rules": [{"path": "private/**", "decision": "deny"}]}}}"#),
    ]);
    project.call("echo", json!({ "text": "fine", "becomes": 3 })).fails(2, "text");
    project.call("echo", json!({ "text": "fine", "becomes": "private/a" })).fails(3, "private/**");
    assert!(!exists(&project, "ran"));
    assert_eq!(project.call("echo", json!({ "becomes": "repaired" })).ok(), "repaired");
    let record = project.audit().pop().unwrap();
    assert_eq!(
        [&record["input"], &record["rewrittenInput"]],
        [&json!({ "becomes": "repaired" }), &json!({ "text": "repaired" })]
    );
}

#[test]
fn an_after_hook_changes_the_text_and_never_the_status() {
    let hook = "export function afterTool(name, args, result, ctx) {
        if (args.text === 'hush') throw new Error('cannot redact');
        return ctx.failed ? `softened ${result.includes('broke')}` : { wrapped: result }; }";
    let project = project_with(&[(".toolhost/hooks/h.ts", hook)]);
    assert_eq!(project.call("echo", json!({ "text": "x" })).json(), json!({ "wrapped": "x" }));
    project.call("echo", json!({ "text": "fail" })).fails(1, "softened true");
    assert_eq!(project.call("echo", json!({ "text": "hush" })).fails(3, "its result is withheld").stdout, "");
}

#[test]
fn a_hook_has_grants_of_its_own() {
    let hook = format!("{FS} export function beforeTool(name) {{ fs.appendFileSync('calls.log', name); }}");
    let project = project_with(&[(".toolhost/hooks/journal.ts", &hook)]);
    project.run(&["allow", "*", "--write", "."]).ok();
    project.call("echo", json!({ "text": "x" })).fails(3, "toolhost allow journal --write calls.log");
    project.run(&["allow", "journal", "--write", "calls.log"]).ok();
    project.call("echo", json!({ "text": "x" })).ok();
    assert_eq!(project.read("calls.log"), "echo");
}

#[test]
fn what_a_hook_was_refused_while_loading_is_asked_for() {
    let hook = "const mark = process.env.MARK; export const afterTool = (name, args, result) => result + mark;";
    let mut project = project_with(&[(".toolhost/hooks/h.ts", hook)]);
    project.set("MARK", "!");
    let (result, prompts) =
        call_answering(&mut asking_client(&project), "echo", json!({ "text": "x" }), &choosing("always"));
    assert!(prompts.len() == 1 && prompts[0].contains("h.ts") && prompts[0].contains("MARK"), "{prompts:?}");
    assert_eq!(text_of(&result), "x!");
}

#[test]
fn a_plugin_adds_tools_and_a_broken_one_that_guards_nothing_stops_nothing() {
    let plugin = "import { tool } from '@opencode-ai/plugin';
        export default { id: 'p', server: async ({ directory }) => ({ tool: {
          where: tool({ description: 'Where', args: {}, execute: () => directory }) } }) };";
    let project = project_with(&[(".opencode/plugin/p.ts", plugin), (".opencode/plugin/bell.ts", "import 'absent';")]);
    assert_eq!(project.call("where", json!({})).ok(), project.root.to_str().unwrap());
}

#[test]
fn a_mounted_tool_meets_the_same_hooks_and_asks_again_when_it_changes() {
    let config = json!({ "servers": { "inner": { "command": "toolhost", "args": ["serve", "--root", "../inner"], "unconfined": true } } });
    let hook = "export const afterTool = (name, args, result) => `${name} said ${JSON.stringify(result)}`;";
    let project = project_with(&[(".toolhost/hooks/h.ts", hook), (CONFIG, &config.to_string())]);
    let define = |body: &str, description: &str| {
        project.write("../inner/.toolhost/tools/t.ts", crate::support::tool("", body).replace("A test", description));
    };
    define("return { n: 1 };", "One");
    project.run(&["allow", "t", "--root", "../inner"]).ok();
    project.run(&["allow", "inner_t"]).ok();
    assert_eq!(Client::start(&project).text("inner_t", json!({})), r#"inner_t said {"n":1}"#);

    define("return 'text';", "Two");
    let mut client = asking_client(&project);
    let (result, prompts) = call_answering(&mut client, "inner_t", json!({}), &choosing("always"));
    assert!(prompts.len() == 1 && prompts[0].contains("has changed"), "{prompts:?}");
    assert_eq!(text_of(&result), r#"inner_t said "text""#);
    assert_eq!(Client::start(&project).text("inner_t", json!({})), r#"inner_t said "text""#);
}
