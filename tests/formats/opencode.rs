//! opencode 2's plugins, and the less common forms of opencode 1's tools.

use super::*;

const PLUGIN: &str = ".opencode/plugins/p.ts";

fn plugin(setup: &str) -> String {
    format!(
        "import {{ Plugin }} from '@opencode/plugin'; import {{ z }} from 'zod';
         export default Plugin.define({{ id: 'p', async setup(ctx) {{ {setup} }} }});"
    )
}

#[test]
fn a_plugin_adds_changes_and_removes_tools() {
    let setup = "const tool = (name, more) => ({ name, description: 'A test', input: { type: 'object' }, execute: async () => ({ content: name }), ...more });
        await ctx.tool.transform((tools) => {
          tools.add(tool('count.words', { options: { namespace: 'text' }, input: z.object({ s: z.string() }), output: z.object({ n: z.number() }),
            execute: async ({ s }) => ({ output: { n: s.split(' ').length } }) }));
          tools.add(tool('where')); tools.add(tool('gone'));
          tools.add(tool('chat', { execute: () => ctx.session.prompt({}) }));
        });
        await ctx.tool.transform((tools) => {
          tools.update('where', (tool) => { tool.execute = async () => ({ content: [{ type: 'text', text: ctx.location.directory }] }); });
          tools.remove('gone'); tools.remove('echo');
        });
        await (await ctx.tool.transform((tools) => tools.add(tool('disposed')))).dispose();
        await ctx.command.transform(() => {}); await ctx.session.hook('prompt', () => {});
        for await (const event of ctx.event.subscribe()) throw event;";
    let project = project_with(&[(PLUGIN, &plugin(setup)), ECHO]);
    assert_eq!(names(&project), ["chat", "echo", "text_count_words", "where"]);
    assert_eq!(project.call("text_count_words", json!({ "s": "a b" })).json(), json!({ "n": 2 }));
    assert_eq!(project.call("where", json!({})).ok(), project.root.to_str().unwrap());
    project.call("chat", json!({})).fails(1, "opencode's ctx.session.prompt is not available");
    project.call("echo", json!({})).fails(3, "removes this tool");
    assert!(!has_run(&project));
}

#[test]
fn a_plugins_hooks_rewrite_refuse_and_redact() {
    let setup = "await ctx.tool.hook('execute.before', (event) => {
          if (event.input.text === 'bad') throw new Error('not that');
          if (event.input.text === 'away') event.tool = 'other';
          if (event.input.text) event.input = { text: `${event.tool} ${event.input.text}` };
        });
        await ctx.tool.hook('execute.after', (event) => {
          if (event.status === 'completed') event.result.content = event.result.content[0].text.replace('hush', '***');
        });";
    let project = project_with(&[(PLUGIN, &plugin(setup)), ECHO]);
    project.call("echo", json!({ "text": "bad" })).fails(3, "not that");
    project.call("echo", json!({ "text": "away" })).fails(3, "sends the call to other");
    assert!(!has_run(&project));
    assert_eq!(project.call("echo", json!({ "text": "hush" })).ok(), "echo ***");
    assert_eq!(project.call("echo", json!({ "a": "hush" })).json(), json!({ "a": "***" }));
    assert_eq!(Client::start(&project).call("echo", json!({ "a": 1 }))["structuredContent"], json!({ "a": 1 }));
}

#[test]
fn a_plugin_that_denies_or_misnames_a_hook_refuses_calls() {
    for (setup, cause) in [
        (
            "await ctx.permission.hook('evaluate', (asked) => { asked.effect = 'deny'; asked.message = 'closed'; });",
            "closed",
        ),
        ("await ctx.tool.hook('before', () => {});", "no hook `before`"),
    ] {
        let project = project_with(&[(PLUGIN, &plugin(setup)), ECHO]);
        project.call("echo", json!({})).fails(3, cause);
        assert!(!has_run(&project));
    }
}

#[test]
fn a_dual_export_loads_once() {
    let one = "server: async () => ({ 'tool.execute.after'(_, output) { output.output += '1'; } })";
    let two = "setup: (ctx) => ctx.tool.hook('execute.after', (event) => { event.result.content[0].text += '2'; })";
    for (halves, result) in [(format!("{one}, {two}"), "x2"), (format!("{one}, setup() {{}}"), "x1")] {
        let project = project_with(&[(PLUGIN, &format!("export default {{ id: 'p', {halves} }};")), ECHO]);
        assert_eq!(project.call("echo", json!({ "text": "x" })).ok(), result);
    }
}

#[test]
fn a_tool_that_declares_no_arguments_gets_them_as_sent() {
    let code = "import { tool } from '@opencode-ai/plugin'; export default tool({ description: '', args: {}, execute: (args) => args });";
    let sent = json!({ "a": [1], "b": null });
    assert_eq!(project_with(&[(".opencode/tools/t.ts", code)]).call("t", sent.clone()).json(), sent);
}

#[test]
fn a_bare_argument_may_say_that_it_is_not_required() {
    let code = "export default { description: '', execute: (args) => args,
        args: { a: { type: 'string', required: true }, b: { type: 'number', required: false } } };";
    let project = project_with(&[(".opencode/tools/t.ts", code)]);
    assert_eq!(project.call("t", json!({ "a": "x" })).json(), json!({ "a": "x" }));
    project.call("t", json!({ "b": 1 })).fails(2, "required");
}

#[test]
fn storage_lasts_and_belongs_to_one_plugin() {
    let counter = |name: &str| {
        plugin(&format!(
            "await ctx.storage.set('k/loaded', true);
             await ctx.tool.transform((tools) => tools.add({{ name: '{name}', description: '', input: {{}}, async execute() {{
               await ctx.storage.set('k/count', (await ctx.storage.get('k/count') ?? 0) + 1);
               await ctx.storage.set('k/a', null); await ctx.storage.remove('k/a'); await ctx.storage.set('a', 0);
               return {{ content: JSON.stringify(await ctx.storage.scan({{ prefix: 'k/', limit: 1 }})) }};
             }} }}));"
        ))
    };
    let project = project_with(&[
        (PLUGIN, &counter("one")),
        (".opencode/plugins/folder/index.ts", &counter("two")),
        (".opencode/plugins/lib/index.ts", "export function help() { throw new Error('not a plugin'); }"),
    ]);
    assert_eq!(names(&project), ["one", "two"]);
    for (name, count) in [("one", 1), ("one", 2), ("two", 1)] {
        let page = json!({ "entries": [{ "key": "k/count", "value": count }], "next": "k/count" });
        assert_eq!(project.call(name, json!({})).json(), page);
    }
}

#[test]
fn a_tool_that_only_one_agent_has_can_be_allowed() {
    let config = r#"{"tools": {"db_*": false}, "agent": {"dba": {"tools": {"db_query": true, "db_drop": false}}}}"#;
    let project = Project::new();
    let tool = "{ description: '', args: {}, execute: () => 'ran' }";
    project
        .write("opencode.json", config)
        .write(
            ".opencode/agent/audit.md",
            "---\r\nmode: subagent\r\npermission:\r\n  \"db_log\": allow # yes\r\n---\r\nAudit.",
        )
        .write(".opencode/tools/db.ts", format!("export const query = {tool}, drop = {tool}, log = {tool};"));
    let mut client = Client::start(&project);
    assert_eq!(client.names(), ["db_log", "db_query"]);
    for name in ["db_log", "db_query"] {
        assert!(client.error(name, json!({})).contains("toolhost allow"));
        project.run(&["allow", name]).ok();
        assert_eq!(Client::start(&project).text(name, json!({})), "ran");
    }
    project.call("db_drop", json!({})).fails(3, "is denied");
}
