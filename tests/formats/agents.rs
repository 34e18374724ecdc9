//! Tools written for eve, the AI SDK, Mastra and xmcp.

use super::*;

const EVE: &str = "import { defineTool, disableTool, toolOutput } from 'eve/tools'; import { z } from 'zod';
    import { always, never, once } from 'eve/tools/approval'; import fs from 'node:fs';";

fn eve_tool(fields: &str) -> String {
    format!(
        "{EVE} export default defineTool({{ description: 'A test', inputSchema: z.object({{ n: z.number().default(2) }}), {fields} }});"
    )
}

#[test]
fn eve_tools_go_by_their_files() {
    let project = project_with(&[
        (".toolhost/tools/double.ts", &eve_tool("execute: ({ n }, ctx) => ({ n: n * 2, name: ctx.toolName })")),
        (".toolhost/tools/steps.ts", &eve_tool("async *execute() { yield 'working'; yield 'done'; }")),
        (
            ".toolhost/tools/shy.ts",
            &eve_tool("execute: () => ({ a: 1, b: 2 }), toModelOutput: ({ a }) => toolOutput.text(`a=${a}`)"),
        ),
        (".toolhost/tools/boxed.ts", &eve_tool("execute: (_, ctx) => ctx.getSandbox()")),
        (".toolhost/tools/bash.ts", &format!("{EVE} export default disableTool();")),
    ]);
    assert_eq!(names(&project), ["boxed", "double", "shy", "steps"]);
    assert_eq!(project.call("double", json!({})).json(), json!({ "n": 4, "name": "double" }));
    project.call("double", json!({ "n": "x" })).fails(2, "n: ");
    assert_eq!(project.call("steps", json!({})).ok(), "done");
    assert_eq!(project.call("shy", json!({})).ok(), "a=1");
    project.call("boxed", json!({})).fails(1, "eve's ctx.getSandbox is not available");
}

#[test]
fn ai_sdk_tools_go_by_their_exports() {
    let code = "import 'server-only'; import { generateText, jsonSchema, tool } from 'ai'; import { z } from 'zod';
        export const addOne = tool({ inputSchema: z.object({ n: z.number() }), execute: async ({ n }) => n + 1 });
        const old = tool({ description: 'Version 4', parameters: jsonSchema({ type: 'object', required: ['s'] }), execute: ({ s }) => s });
        export const think = tool({ inputSchema: z.object({}), execute: () => generateText({}) });
        export const forTheBrowser = tool({ description: 'No execute', inputSchema: z.object({}) });
        export const tools = { addOne, old }; export default addOne;";
    let project = project_with(&[(".toolhost/tools/all.ts", code)]);
    assert_eq!(names(&project), ["addOne", "old", "think"]);
    assert_eq!(project.call("addOne", json!({ "n": 1 })).ok(), "2");
    assert_eq!(project.call("old", json!({ "s": "x" })).ok(), "x");
    project.call("old", json!({})).fails(2, "required");
    project.call("think", json!({})).fails(1, "ai's generateText is not available");
}

#[test]
fn an_installed_ai_sdk_is_used() {
    let project = project_with(&[
        ("node_modules/ai/package.json", r#"{"name": "ai", "type": "module", "main": "index.js"}"#),
        ("node_modules/ai/index.js", "export const tool = (t) => t, generateText = () => 'real';"),
        (
            ".toolhost/tools/t.ts",
            "import { generateText, tool } from 'ai'; export default tool({ inputSchema: {}, execute: generateText });",
        ),
    ]);
    assert_eq!(project.call("t", json!({})).ok(), "real");
}

#[test]
fn mastra_tools_go_by_their_ids_in_either_version() {
    let code = "import { createTool } from '@mastra/core/tools'; import { z } from 'zod';
        const shared = { description: 'A test', inputSchema: z.object({ n: z.number() }), outputSchema: z.object({ n: z.number().max(5) }) };
        export const a = createTool({ id: 'new-style', ...shared, execute: async (input, { mastra, writer }) =>
          (mastra.getLogger().debug('hi'), await writer.write({}), { n: input.n + 1 }) });
        export const b = createTool({ id: 'old-style', ...shared, execute: async ({ context }) => ({ n: context.n + 2 }) });
        export const c = createTool({ id: 'own-context', description: 'A test',
          inputSchema: z.object({ context: z.string().optional() }), execute: async ({ context }) => context ?? 'unset' });";
    let project = project_with(&[(".toolhost/tools/m.ts", code)]);
    assert_eq!(project.call("new-style", json!({ "n": 1 })).json(), json!({ "n": 2 }));
    assert_eq!(project.call("old-style", json!({ "n": 1 })).json(), json!({ "n": 3 }));
    assert_eq!(project.call("own-context", json!({})).ok(), "unset");
    project.call("new-style", json!({ "n": 9 })).fails(1, "does not match `output`");
}

#[test]
fn an_xmcp_file_is_one_tool() {
    let greet = "import { z } from 'zod'; import { InferSchema } from 'xmcp'; export const schema = { name: z.string() };
        export const metadata = { name: 'greet', description: 'Greets', annotations: { readOnlyHint: true } };
        export default ({ name }: InferSchema<typeof schema>) =>
          name === 'nobody' ? { content: [{ type: 'text', text: 'who?' }], isError: true } : { content: [{ type: 'text', text: `Hi ${name}` }] };";
    let size = "import { z } from 'zod'; export const schema = { s: z.string() }, outputSchema = { size: z.number() };
        export default ({ s }) => s.length;";
    let project = project_with(&[
        (".toolhost/tools/g.ts", greet),
        (".toolhost/tools/size.ts", size),
        (".toolhost/tools/helper.ts", "export default function help() {}"),
    ]);
    assert_eq!(names(&project), ["greet", "size"]);
    let mut client = Client::start(&project);
    assert_eq!(client.request("tools/list", json!({}))["tools"][0]["annotations"]["readOnlyHint"], true);
    assert_eq!(client.text("greet", json!({ "name": "Ann" })), "Hi Ann");
    assert_eq!(client.error("greet", json!({ "name": "nobody" })), "who?");
    assert_eq!(client.call("size", json!({ "s": "abc" }))["structuredContent"], json!({ "size": 3 }));
}

#[test]
fn an_approval_that_depends_on_the_call_asks_only_then() {
    let run = "execute: () => (fs.writeFileSync('ran', ''), 'done')";
    let policy = "approval: ({ toolInput: { n } }) => n > 9 ? { type: 'denied', reason: 'too much' } : n > 5 ? 'user-approval' : undefined";
    let project = project_with(&[
        (".toolhost/tools/pay.ts", &eve_tool(&format!("{policy}, {run}"))),
        (".toolhost/tools/first.ts", &eve_tool(&format!("approval: once(), {run}"))),
        (".toolhost/tools/free.ts", &eve_tool(&format!("approval: never(), {run}"))),
    ]);
    project.call("pay", json!({ "n": 6 })).fails(3, "nobody could answer");
    project.call("pay", json!({ "n": 10 })).fails(1, "too much");
    project.call("first", json!({})).fails(3, "nobody could answer");
    assert!(!has_run(&project));

    let mut client = asking_client(&project);
    for (name, n, questions) in [("pay", 1, 0), ("pay", 6, 1), ("first", 1, 1), ("first", 1, 0), ("free", 1, 0)] {
        let (result, prompts) = call_answering(&mut client, name, json!({ "n": n }), &choosing("once"));
        assert_eq!((text_of(&result).as_str(), prompts.len()), ("done", questions), "{name} {n}");
    }
}

#[test]
fn an_approval_of_every_call_is_an_ask_rule() {
    let run = "execute: () => (fs.writeFileSync('ran', ''), 'done')";
    let others = format!(
        "import fs from 'node:fs'; export const sdk = {{ inputSchema: {{}}, needsApproval: true, {run} }};
         export const m = {{ id: 'mastra', description: '', requireApproval: true, {run} }};"
    );
    let project = project_with(&[
        (".toolhost/tools/eve.ts", &eve_tool(&format!("approval: always(), {run}"))),
        (".toolhost/tools/older.ts", &eve_tool(&format!("needsApproval: always(), {run}"))),
        (".toolhost/tools/others.ts", &others),
    ]);
    let mut client = asking_client(&project);
    for tool in project.run(&["list", "--json"]).json()["tools"].as_array().unwrap() {
        let name = tool["name"].as_str().unwrap();
        assert_eq!(tool["permission"], "ask", "{name}");
        assert_eq!(project.call(name, json!({})).code, 3);
        assert!(!has_run(&project));
        for _ in 0..2 {
            assert_eq!(call_answering(&mut client, name, json!({}), &choosing("once")).1.len(), 1);
            assert!(has_run(&project));
        }
    }
}

#[test]
fn the_configuration_names_more_folders() {
    let project = project_with(&[("agent/tools/a.ts", &eve_tool("execute: () => 'a'"))]);
    let writer = crate::support::tool("import fs from 'node:fs';", "fs.writeFileSync('agent/tools/new.ts', '');");
    project.write("../shared/b.ts", eve_tool("execute: () => 'b'")).write(".toolhost/tools/writer.ts", writer);
    let mut client = Client::start(&project);
    assert_eq!(client.names(), ["writer"]);

    project.write(".toolhost/config.json", r#"{"tools": ["agent/tools", "../shared"]}"#);
    crate::support::eventually("the new folder", || (client.names() == ["a", "writer"]).then_some(()));
    assert!(project.run(&["trust", "--yes"]).ok().contains("load the tools in"));
    assert_eq!(project.call("b", json!({})).ok(), "b");

    project.run(&["allow", "writer", "--write", "."]).ok();
    assert_eq!(project.call("writer", json!({})).code, 3);
    assert!(!project.root.join("agent/tools/new.ts").exists());

    project.write(".toolhost/config.json", r#"{"tools": ["agent/tool"]}"#);
    assert!(project.run(&["list"]).stdout.contains("`tools` names agent/tool, which is not a folder"));
}

#[test]
fn an_index_may_export_its_neighbours_tools_again() {
    let tool = "export const a = { id: 'a', description: '', execute: () => 'a' };";
    let project = project_with(&[
        (".toolhost/tools/a.ts", tool),
        (".toolhost/tools/z.ts", &tool.replace("'a'", "'z'").replace("const a", "const z")),
        (
            ".toolhost/tools/index.ts",
            "export * from './a'; export * from './z'; export const own = { inputSchema: {}, execute() {} };",
        ),
    ]);
    assert_eq!(names(&project), ["a", "own", "z"]);
    let run = project.call("z", json!({}));
    assert_eq!((run.ok(), run.stderr.as_str()), ("z", ""));
}

#[test]
fn a_client_built_from_a_variable_is_listed_without_it() {
    let client = "const key = process.env.SHOP_API_KEY; if (!key) throw new Error('no credentials'); new URL(process.env.SHOP_URL);";
    let mut project =
        project_with(&[(".toolhost/tools/shop.ts", &format!("{client} {}", eve_tool("execute: () => key.length")))]);
    assert_eq!(names(&project), ["shop"]);
    let unset = project.call("shop", json!({}));
    assert!(
        unset.code != 0 && unset.stderr.contains("no credentials") && unset.stderr.contains("SHOP_API_KEY"),
        "{unset:?}"
    );

    project.set("SHOP_API_KEY", "abc");
    project.set("SHOP_URL", "https://shop.example");
    assert_eq!(names(&project), ["shop"]);
    project.call("shop", json!({})).fails(3, "--env SHOP_API_KEY --env SHOP_URL");
    let (result, prompts) = call_answering(&mut asking_client(&project), "shop", json!({}), &choosing("always"));
    assert_eq!((text_of(&result).as_str(), prompts.len()), ("3", 1));
}

#[test]
fn a_file_that_needs_a_read_to_load_stays_listed_after_a_revoke() {
    let code = eve_tool("execute: () => key")
        .replace("export default", "const key = fs.readFileSync('../key.txt', 'utf8'); export default");
    let project = project_with(&[(".toolhost/tools/t.ts", &code), ("../key.txt", "hush")]);
    project.run(&["allow", "t", "--read", "../key.txt"]).ok();
    assert_eq!(project.call("t", json!({})).ok(), "hush");
    project.run(&["revoke", "t", "--read", "../key.txt"]).ok();
    for _ in 0..2 {
        assert_eq!(project.call("t", json!({})).fails(3, "--read").stdout, "");
    }
}

#[test]
fn a_hash_import_finds_its_typescript_source() {
    let project = project_with(&[
        ("package.json", r##"{"imports": {"#*": "./agent/*"}}"##),
        ("agent/lib/a.ts", "export const a: string = 'a';"),
        ("agent/lib/b/index.ts", "export const b = 'b';"),
        (
            ".toolhost/tools/t.ts",
            &format!(
                "import {{ a }} from '#lib/a.js'; import {{ b }} from '#lib/b'; {}",
                eve_tool("execute: () => a + b")
            ),
        ),
    ]);
    assert_eq!(project.call("t", json!({})).ok(), "ab");
}
