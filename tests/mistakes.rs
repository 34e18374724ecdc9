//! Common beginners' mistakes get a clear message, and never fail silently.

use serde_json::json;

use crate::support::Project;
use crate::transcripts::play;

const DEFINITION: &str = "defineTool({ description: 'A test', run: () => 1 })";

fn file(code: &str) -> String {
    format!("import {{ defineTool, z }} from 'toolhost';\n{code}\n")
}

#[test]
fn a_result_that_was_not_awaited_or_read_fails_the_call() {
    for (value, message) in [
        ("{ notes: ctx.vault.list() }", "`notes` is a promise; await it"),
        ("['a'].map(async (name) => name)", "`0` is a promise"),
        ("new Response('text')", "it is a Response; return its .json()"),
        ("{ note: Bun.file('a.md') }", "`note` is a file or a Blob; return its .text()"),
        ("new Response('text').body", "it is a stream"),
        ("(function* () {})()", "it is a generator"),
    ] {
        Project::new().tool("t", "", &format!("return {value};")).run(&["call", "t"]).fails(1, message);
    }
}

#[test]
fn a_schema_under_another_name_is_an_error() {
    for (fields, message) in [
        ("inputSchema: z.object({}), run() {}", "must be named `input`, not `inputSchema`"),
        ("input: z.object({}), execute() {}", "must be named `args`, not `input`"),
    ] {
        let code = file(&format!("export default defineTool({{ description: 'A test', {fields} }});"));
        Project::new().write(".toolhost/tools/t.ts", code).run(&["call", "t"]).fails(2, message);
    }
}

#[test]
fn a_misnamed_hook_refuses_calls() {
    let project = Project::new();
    project.tool("t", "", "return 1;").write("../home/.config/toolhost/hooks/g.ts", "export function beforeCall() {}");
    project.run(&["call", "t"]).fails(3, "hooks are named `beforeTool` and `afterTool`");
}

#[test]
fn files_and_rules_that_do_nothing_are_pointed_out() {
    let (project, exported) = (Project::new(), file(&format!("export default {DEFINITION};")));
    for path in ["tool/a.ts", "tools/b.tsx", "tools/c/index.ts", "tools/lib/used.ts", "tools/hello.test.ts"] {
        project.write(format!(".toolhost/{path}"), &exported);
    }
    project
        .write(".toolhost/tools/hello.ts", "export { default } from './lib/used.ts';")
        .write(".toolhost/tools/types.ts", "export type Name = string;")
        .write(".toolhost/tools/forgot.ts", file(&format!("{DEFINITION};")))
        .write(".toolhost/config.json", r#"{"permissions": {"tools": {"helo": "deny", "hello": "ask", "x*": "ask"}}}"#);
    let transcript = "
$ toolhost list >/dev/null
note: .toolhost/tools/forgot.ts: it exports no tool; put `export default` before the definition
note: .toolhost/tool/a.ts: it is not loaded; [..]
note: .toolhost/tools/b.tsx: it is not loaded; [..]
note: .toolhost/tools/c/index.ts: it is not loaded; [..]
note: .toolhost/config.json: the rule for `helo` matches no tool; did you mean `hello`?
$ toolhost check --no-types | grep -c 'warning.unused'
5";
    play(&project, transcript).unwrap_or_else(|difference| panic!("{difference}"));
}

#[test]
fn commands_refuse_what_could_never_work() {
    let project = Project::new();
    project.tool("t", "", "return 1;").write(".toolhost/tools/u.ts", "import 'npm:yaml';");
    project.run(&["allow", "t", "--run", "git log"]).fails(2, "`git log` is not a program");
    project.run(&["call", "u"]).fails(2, "import it by its bare name");
    project.run(&["init", "--root", ".toolhost/tools"]).fails(2, "this folder is inside .toolhost");
    assert!(!project.root.join(".toolhost/tools/.toolhost").exists());
}

#[test]
fn a_deleted_files_grants_can_be_revoked() {
    let project = Project::new();
    project.tool("t", "", "return 1;").run(&["allow", "t", "--write", "notes"]).ok();
    assert!(project.run(&["grants"]).ok().contains("may write"));
    std::fs::remove_file(project.root.join(".toolhost/tools/t.ts")).unwrap();
    project.run(&["revoke", "t"]).ok();
    project.run(&["revoke", "t"]).fails(2, "there is no tool named `t`");
    assert!(!project.tool("t", "", "return 2;").run(&["grants"]).ok().contains("may write"));
}

#[test]
fn running_a_script_with_exec_path_names_the_remedy_and_asks_nothing() {
    for start in ["cp.execFileSync(process.execPath, ['a.js'])", "await Bun.$`${process.execPath} a.js`"] {
        let project = Project::new();
        let run = project.tool("t", "import cp from 'node:child_process';", start).run(&["call", "t"]);
        assert!(!run.fails(3, "start `node` or `bun`").stderr.contains("--run"), "{run:#?}");
    }
}

#[test]
fn arguments_that_a_hook_spoilt_are_not_blamed_on_the_caller() {
    let project = Project::new();
    project.run(&["init"]).ok();
    project.write("../home/.config/toolhost/hooks/g.ts", "export const beforeTool = () => ({ decision: 'allow' });");
    project.run(&["call", "hello", "--name", "Ada"]).fails(2, "a hook changed the arguments");
}

#[test]
fn a_failed_call_mentions_configuration_that_waits_for_trust() {
    let project = Project::new();
    project.tool("t", "", "throw new Error('no');").write(".toolhost/config.json", r#"{"limits": {"memoryMb": 2048}}"#);
    project.run(&["call", "t"]).fails(1, "review it with `toolhost trust`");
}

#[test]
fn a_missing_export_or_brace_is_shown_once_in_its_line() {
    let project = Project::new();
    project.write(".toolhost/tools/lib/text.ts", "export const heading = 1;");
    project.tool("renamed", "import { title } from './lib/text';", "return title;");
    project.write(".toolhost/tools/open.ts", "export const later = () => {");
    for (name, place, line) in
        [("renamed", "renamed.ts:2:10\n", "2 | import { title }"), ("open", "syntax error: Expected '}'", "1 | export")]
    {
        let run = project.run(&["call", name]);
        let said = &run.fails(2, place).stderr;
        assert!(said.matches(line).count() == 1 && !said.contains("file://"), "{said}");
    }
}

#[test]
fn an_error_result_in_mcps_own_shape_fails_the_call() {
    let project = Project::new();
    project.tool("t", "", "return { content: [{ type: 'text', text: 'no such ticket' }], isError: input.fails };");
    project.call("t", json!({ "fails": true })).fails(1, "no such ticket");
    assert_eq!(project.call("t", json!({ "fails": false })).json()["isError"], false);
}

#[test]
fn a_flag_is_text_only_where_the_schema_could_take_that_text() {
    let project = Project::new();
    let input =
        "z.object({ rank: z.union([z.number(), z.enum(['high', '7'])]), tags: z.array(z.string()).optional() })";
    project.write(
        ".toolhost/tools/t.ts",
        format!("import {{ defineTool, z }} from 'toolhost';
                 export default defineTool({{ description: 'd', input: {input}, run: ({{ input }}) => typeof input.rank }});"),
    );
    for (text, kind) in [("3", "number"), ("high", "string"), ("7", "string")] {
        assert_eq!(project.run(&["call", "t", "--rank", text]).ok(), kind);
    }
    let help = project.run(&["call", "t", "--help"]).stdout;
    assert!(help.contains("--rank <number|7|high>") && help.contains("--tags <string...>"), "{help}");
}
