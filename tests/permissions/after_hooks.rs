//! After hooks see everything that a call sends to the client: its value, title, metadata, attachments, progress and
//! logs.

use serde_json::{Value, json};

use crate::support::{Client, Project};

const REDACT: &str = "export const afterTool = (name, args, result, ctx) => {
    ctx.log.info('a hook logs too');
    return typeof result === 'string' ? result.replaceAll('123-45', 'x') : undefined;
};";

fn client_with_hook(project: &Project, hook: &str, body: &str) -> Client {
    let source =
        format!("export default {{ description: 'A test', args: {{}}, async execute(_, context) {{ {body} }} }}");
    project.write(".opencode/tools/t.ts", source).write(".toolhost/hooks/h.ts", hook);
    project.run(&["trust", "--yes"]).ok();
    project.run(&["allow", "t"]).ok();
    Client::start(project)
}

fn call_with_progress(client: &mut Client) -> Value {
    client.request("tools/call", json!({ "name": "t", "arguments": {}, "_meta": { "progressToken": 1 } }))
}

#[test]
fn after_hooks_cover_all_output_beside_the_value() {
    let body = "context.metadata({ title: 'Fetching 123-45' });
        context.log.warn('Slow: 123-45', { id: '123-45' });
        const attachments = [
          { mime: 'text/html', url: 'https://example.com/123-45', filename: '123-45.html' },
          { mime: 'text/plain', url: 'data:text/plain;base64,' + btoa('123-45'), filename: '123-45.txt' },
        ];
        return { title: 'Record 123-45', output: 'found', metadata: { ids: ['123-45'] }, attachments };";
    let project = Project::new();
    let mut client = client_with_hook(&project, REDACT, body);
    let result = call_with_progress(&mut client);
    assert_eq!(
        (&result["_meta"]["toolhost/title"], &result["_meta"]["toolhost/metadata"]),
        (&json!("Record x"), &json!({ "ids": ["x"] }))
    );
    assert_eq!(
        (&result["content"][1]["uri"], &result["content"][2]["resource"]["blob"]),
        (&json!("https://example.com/x"), &json!("eA=="))
    );
    let everything = format!("{result} {}", json!(client.unread));
    assert!(
        everything.contains("Fetching x") && everything.contains("Slow: x") && !everything.contains("123-45"),
        "{everything}"
    );
}

#[test]
fn a_part_that_a_hook_cannot_take_is_left_out() {
    let hook =
        "export const afterTool = (name, args, result, ctx) => void (ctx.part === 'metadata' || JSON.parse(result))";
    let body = "console.log('123-45'); return { title: '123-45', output: '{}', metadata: { n: 1 } }";
    let project = Project::new();
    let mut client = client_with_hook(&project, hook, body);
    let result = call_with_progress(&mut client);
    assert_eq!(
        (&result["content"][0]["text"], &result["_meta"]["toolhost/metadata"]),
        (&json!("{}"), &json!({ "n": 1 }))
    );
    assert!(!format!("{result} {}", json!(client.unread)).contains("123-45"));
}

#[test]
fn a_call_whose_result_is_withheld_says_first_that_it_ran() {
    let project = Project::new();
    let mut client =
        client_with_hook(&project, "export function afterTool() { throw new Error('no') }", "return 'private'");
    let error = client.error("t", json!({}));
    assert!(
        error.starts_with("t ran, but its result is withheld by .toolhost/hooks/h.ts") && !error.contains("private"),
        "{error}"
    );
}

#[test]
fn a_veto_stays_the_error_although_the_tool_was_refused_a_read() {
    let project = Project::new();
    project.write(".env", "private");
    let body =
        "const fs = await import('node:fs'); try { fs.readFileSync(['.', 'env'].join('')); } catch {} return 'seen';";
    let mut client = client_with_hook(&project, "export const afterTool = () => { throw 'not today'; };", body);
    let error = client.error("t", json!({}));
    assert!(error.starts_with("t ran, but its result is withheld") && !error.contains("seen"), "{error}");
}
