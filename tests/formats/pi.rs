//! pi extensions.

use super::*;

const EXTENSION: &str = ".pi/extensions/e.ts";

/// `tool(name, execute, more)` registers a tool whose `execute(params, ctx)` returns text.
fn extension(imports: &str, body: &str) -> String {
    format!(
        "import {{ Type }} from '@sinclair/typebox'; {imports}
         export default async function (pi) {{
           const tool = (name, run, more) => pi.registerTool({{ name, label: name, description: 'A test', parameters: Type.Object({{}}),
             execute: async (id, params, signal, onUpdate, ctx) => ({{ content: [{{ type: 'text', text: `${{await run(params, ctx)}}` }}], details: {{}} }}), ...more }});
           {body} }}"
    )
}

#[test]
fn extensions_are_files_folders_and_packages_and_a_projects_wait_for_trust() {
    let project = Project::new();
    let adding = |name: &str| extension("", &format!("tool('{name}', () => '{name}');"));
    project
        .write(".pi/extensions/a.ts", adding("a"))
        .write(".pi/extensions/b/index.ts", adding("b"))
        .write(".pi/extensions/b/helper.ts", adding("helper"))
        .write(".pi/extensions/c/package.json", r#"{"pi": {"extensions": ["./src/main.ts", "../../../outside.ts"]}}"#)
        .write(".pi/extensions/c/src/main.ts", adding("c"))
        .write("outside.ts", adding("outside"))
        .write("../home/.pi/agent/extensions/d/index.ts", "export { default } from './lib/d.ts';")
        .write("../home/.pi/agent/extensions/d/lib/d.ts", adding("d"));
    assert_eq!(names(&project), ["d"]);
    project.run(&["trust", "--yes"]).ok();
    assert_eq!(names(&project), ["a", "b", "c", "d"]);
    let from_below = project.command(&["call", "c"]).current_dir(project.root.join(".pi/extensions/b")).output();
    assert_eq!(crate::support::Run::from(from_below.unwrap()).ok(), "c");
}

#[test]
fn arguments_are_repaired_converted_and_checked() {
    let body = "tool('t', (params) => JSON.stringify(params), {
        parameters: Type.Object({ n: Type.Integer(), mode: Type.Optional(StringEnum(['a', 'b'])), on: Type.Optional(Type.Array(Type.Boolean())) }),
        prepareArguments: ({ count, ...rest }) => count === undefined ? rest : { n: count } });";
    let project = project_with(&[(EXTENSION, &extension("import { StringEnum } from '@mariozechner/pi-ai';", body))]);
    assert_eq!(
        project.call("t", json!({ "n": "3", "mode": null, "on": ["true"] })).json(),
        json!({ "n": 3, "on": [true] })
    );
    assert_eq!(project.call("t", json!({ "count": 4 })).json(), json!({ "n": 4 }));
    project.call("t", json!({ "n": 1, "mode": "c" })).fails(2, "mode: ");
    project.call("t", json!({ "n": "1.5" })).fails(2, "n: ");
}

#[test]
fn results_keep_their_errors_images_and_structure() {
    let body = "const text = { type: 'text', text: 'said' }, circle = {}; circle.circle = circle;
        tool('bad', null, { execute: async () => ({ content: [text], isError: true }) });
        tool('rich', null, { execute: async () =>
          ({ content: [text, { type: 'image', data: 'AA==', mimeType: 'image/png' }], structuredContent: { n: 1 }, details: circle }) });";
    let project = project_with(&[(EXTENSION, &extension("", body))]);
    let mut client = Client::start(&project);
    assert_eq!(client.error("bad", json!({})), "said");
    let rich = client.call("rich", json!({}));
    assert_eq!([&rich["content"][0]["text"], &rich["content"][1]["data"]], ["said", "AA=="]);
    assert_eq!(rich["structuredContent"], json!({ "n": 1 }));
}

#[test]
fn screens_and_sessions_load_as_inert_and_fail_a_call_by_name() {
    let imports = "import { Container, Key, Text } from '@earendil-works/pi-tui';
        import { getMarkdownTheme, truncateHead } from '@earendil-works/pi-coding-agent';
        class Panel extends Container {} const panel = new Panel(), theme = getMarkdownTheme();";
    let body = "pi.registerCommand('c', {}); pi.registerShortcut(Key.ctrl('x'), {}); let count;
        pi.on('session_start', (_, ctx) => { count = ctx.sessionManager.getBranch().length; ctx.ui.setStatus('a', 'b'); tool('late', () => count); });
        tool('plain', (_, ctx) => (ctx.ui.setWidget('a', []), ctx.ui.theme.fg('red', truncateHead('a\\nb\\nc', { maxLines: 2 }).content)));
        tool('draws', () => new Text('a')); tool('screen', (_, ctx) => ctx.ui.custom(() => panel));
        tool('history', (_, ctx) => ctx.sessionManager.getBranch()); tool('chat', () => pi.sendUserMessage('hi'));";
    let project = project_with(&[(EXTENSION, &extension(imports, body))]);
    assert_eq!(project.call("late", json!({})).ok(), "0");
    assert_eq!(project.call("plain", json!({})).ok(), "a\nb");
    for (name, part) in [
        ("draws", "pi-tui's Text"),
        ("screen", "ctx.ui.custom"),
        ("history", "getBranch"),
        ("chat", "pi.sendUserMessage"),
    ] {
        project.call(name, json!({})).fails(1, &format!("{part} is not available in toolhost"));
    }
}

#[test]
fn questions_reach_the_person() {
    let body = "tool('pick', (_, ctx) => ctx.ui.select('Which?', ['red', 'blue'])); tool('sure', (_, ctx) => ctx.ui.confirm('Sure?', 'It is final'));";
    let project = project_with(&[(EXTENSION, &extension("", body))]);
    let mut client = asking_client(&project);
    for (name, answer, question, said) in [
        ("pick", json!({ "action": "accept", "content": { "answer": "blue" } }), "Which?", "blue"),
        ("pick", json!({ "action": "cancel" }), "Which?", "undefined"),
        ("sure", choosing("once"), "It is final", "true"),
        ("sure", json!({ "action": "decline" }), "Sure?", "false"),
    ] {
        let (result, prompts) = call_answering(&mut client, name, json!({}), &answer);
        assert!(prompts.len() == 1 && prompts[0].contains(question), "{prompts:?}");
        assert_eq!(result["content"][0]["text"], said);
    }
}

#[test]
fn events_block_rewrite_and_redact_any_tool() {
    let body = "pi.on('tool_call', (event) => {
          if (event.input.text === 'bad') return { block: true, reason: `not for ${event.toolName}` };
          event.input.text += '!';
        });
        pi.on('tool_result', (event) => ({ content: [{ type: 'text', text: event.content[0].text.replace('hush', '***') }] }));";
    let project = project_with(&[(EXTENSION, &extension("", body)), ECHO]);
    project.call("echo", json!({ "text": "bad" })).fails(3, "not for echo");
    assert!(!has_run(&project));
    assert_eq!(project.call("echo", json!({ "text": "hush" })).ok(), "***!");

    project.write(EXTENSION, extension("", "pi.on('toolcall', () => ({ block: true }));"));
    project.call("echo", json!({})).fails(3, "no event `toolcall`");
    project.write(EXTENSION, extension("", "")).write(".pi/extensions/new/index.ts", extension("", body));
    project.call("echo", json!({})).fails(3, "waits for trust");
}

#[test]
fn an_extension_sees_the_details_of_its_own_results() {
    let body = "tool('t', null, { execute: async () => ({ content: [], details: { n: 7 } }) });
        pi.on('tool_result', ({ details }) => ({ content: [{ type: 'text', text: `n=${details.n}` }] }));";
    assert_eq!(project_with(&[(EXTENSION, &extension("", body))]).call("t", json!({})).ok(), "n=7");
}

#[test]
fn pis_helpers_give_pis_results() {
    let imports = "import * as kit from '@earendil-works/pi-coding-agent';";
    let body = "tool('t', () => JSON.stringify([kit.truncateTail('a\\nb\\n日本', { maxBytes: 4 }).content, kit.formatSize(1536),
        kit.parseFrontmatter('---\\r\\nname: a\\r\\n---\\r\\nBody'), kit.generateDiffString('a\\nb\\n', 'a\\nc\\n')]));";
    let diff = json!({ "diff": " 1 a\n-2 b\n+2 c", "firstChangedLine": 2 });
    let results = json!(["本", "1.5KB", { "frontmatter": { "name": "a" }, "body": "Body" }, diff]);
    assert_eq!(project_with(&[(EXTENSION, &extension(imports, body))]).call("t", json!({})).json(), results);
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn programs_run_under_the_tools_grants() {
    let imports = "import { createBashTool } from '@earendil-works/pi-coding-agent';";
    let body = "pi.registerTool(createBashTool(process.cwd(), { commandPrefix: 'echo first' }));
        tool('code', async () => JSON.stringify(await pi.exec('env', ['bash', '-c', 'echo a; echo b >&2; exit 4'])));";
    let project = project_with(&[(EXTENSION, &extension(imports, body))]);
    project.call("code", json!({})).fails(3, "--run env");
    project.run(&["allow", "code", "--run", "env", "--run", "bash"]).ok();
    assert_eq!(
        project.call("code", json!({})).json(),
        json!({ "stdout": "a\n", "stderr": "b\n", "code": 4, "killed": false })
    );
    assert_eq!(project.call("bash", json!({ "command": "echo second" })).ok(), "first\nsecond");
    project.call("bash", json!({ "command": "exit 2" })).fails(1, "exited with code 2");
}
