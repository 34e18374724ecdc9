//! Arguments and results arrive as they were sent.

use serde_json::json;

use crate::support::{Client, Project};

const BIG: &str = "1234567890123456789";
/// Too large for 64 bits.
const HUGE: &str = "123456789012345678901234567891";

/// A project whose tool `t` has these zod fields and this body.
fn project_with(fields: &str, body: &str) -> Project {
    let project = Project::new();
    let source = format!(
        "import {{ defineTool, z }} from 'toolhost';
         export default defineTool({{ description: 'A test', input: z.object({{ {fields} }}), run({{ input }}) {{ {body} }} }});"
    );
    project.write(".toolhost/tools/t.ts", source).run(&["allow", "t"]).ok();
    project
}

#[test]
fn a_rules_glob_matches_characters() {
    let project = Project::new();
    let rules = json!([{ "path": "?.md", "decision": "deny" }, { "path": "été/[一-三].txt", "decision": "deny" }]);
    project.write(".kition/permissions.json", json!({ "tools": { "t": { "rules": rules } } }).to_string());
    project.tool("t", "", "return 'ran'");
    let codes = ["a.md", "中.md", "ÉTÉ/丁.txt", "ab.md", "été/中.txt"]
        .map(|path| project.call("t", json!({ "path": path })).code);
    assert_eq!(codes, [3, 3, 3, 0, 0]);
}

#[test]
fn a_result_has_one_shape_at_any_size() {
    let body = "const error = Object.assign(new Error('gone'), { code: 'ENOENT' });
        const odd = { error, map: new Map([['a', 1]]), pairs: new Map([[{ id: 1 }, 2]]), headers: new Headers({ a: 'b' }) };
        return { ...odd, pad: 'x'.repeat(input.n) };";
    let project = project_with("n: z.number()", body);
    for n in [0, 70_000] {
        let expected = json!({
            "error": { "name": "Error", "code": "ENOENT", "message": "gone" },
            "map": { "a": 1 }, "pairs": [[{ "id": 1 }, 2]], "headers": { "a": "b" }, "pad": "x".repeat(n),
        });
        assert!(project.call("t", json!({ "n": n })).json() == expected, "at {n} bytes");
    }
}

#[test]
fn a_result_that_cannot_be_sent_says_that_the_tool_ran() {
    let project = project_with("", "return { keys: new Map([[1, 2]]).keys() }");
    project
        .run(&["call", "t"])
        .fails(1, "the tool ran, but the result cannot be turned into JSON: `keys` is an iterator");
}

#[test]
fn text_keeps_its_place_between_attachments() {
    let project = Project::new();
    let body = "const image = { type: 'image', mimeType: 'image/gif', data: 'AAAA' }; return content('one', image, 'two', image)";
    project.tool("t", "import { content } from 'toolhost';", body).run(&["allow", "t"]).ok();
    let result = Client::start(&project).call("t", json!({}));
    let kinds: Vec<_> = result["content"].as_array().unwrap().iter().map(|block| &block["type"]).collect();
    assert_eq!(kinds, ["text", "image", "text", "image"]);
    assert_eq!(project.run(&["call", "t"]).ok(), "one\ntwo");
}

#[test]
fn large_integers_reach_a_tool_whole() {
    let fields =
        "id: z.coerce.bigint().optional(), name: z.coerce.string().optional(), more: z.array(z.any()).optional()";
    let project =
        project_with(fields, "return input.more ? JSON.stringify(input.more) : String(input.id ?? input.name)");
    for digits in [BIG, HUGE, "-9007199254740993", "1152921504606846976", "1234567890123456800"] {
        assert_eq!(project.run(&["call", "t", "--id", digits]).ok(), digits);
        assert_eq!(project.run(&["call", "t", "--more", digits, "--more", "[1]"]).ok(), format!("[{digits},1]"));
        for json in [format!(r#"{{"name":{digits}.0}}"#), format!(r#"{{"id": {digits}, /* as people write it */}}"#)] {
            assert_eq!(project.run(&["call", "t", "--json", &json]).ok(), digits);
        }
    }
}

#[test]
fn a_number_field_takes_a_large_integer_only_if_nothing_is_lost() {
    let project = project_with(
        "n: z.number(), id: z.coerce.bigint().default(0n)",
        "return `${typeof input.n} ${input.n} ${input.id}`",
    );
    let json = r#"{"n": 602214076000000100000, "id": 1234567890123456800}"#;
    assert_eq!(project.run(&["call", "t", "--json", json]).ok(), "number 602214076000000100000 1234567890123456800");
    project.run(&["call", "t", "--n", BIG]).fails(2, &format!("A number would round {BIG}"));
}

#[test]
fn dates_and_bigints_are_described_as_they_travel() {
    let project = project_with("at: z.coerce.date().optional(), id: z.coerce.bigint()", "return input");
    let fields = project.run(&["list", "--json"]).json()["tools"][0]["inputSchema"]["properties"].take();
    assert_eq!((&fields["at"]["type"], &fields["id"]["anyOf"][0]["type"]), (&json!("string"), &json!("integer")));
    let echoed = project.run(&["call", "t", "--at", "2027-01-31", "--id", BIG]).json();
    assert_eq!(echoed, json!({ "at": "2027-01-31T00:00:00.000Z", "id": BIG }));
}

#[test]
fn hooks_leave_large_integers_whole() {
    let project =
        project_with("ids: z.array(z.coerce.bigint()), path: z.string()", "return `${input.ids} ${input.path}`");
    let hook =
        "export const beforeTool = (_, { ids }) => ({ ids: ids.toReversed(), path: `/${typeof ids[0]}/${ids[0]}` });";
    let command =
        "python3 -c 'import json, sys; print(json.dumps({\"tool_input\": json.load(sys.stdin)[\"tool_input\"]}))'";
    project.write(".toolhost/hooks/h.ts", hook);
    project.write(".kition/hooks.json", json!({ "PreToolUse": [{ "hooks": [{ "command": command }] }] }).to_string());
    project.run(&["trust", "--yes"]).ok();
    let sent = format!(r#"{{"ids":[{BIG},1234567890123456790,{HUGE}]}}"#);
    assert_eq!(
        project.run(&["call", "t", "--json", &sent]).ok(),
        format!("{HUGE},1234567890123456790,{BIG} /number/{BIG}")
    );
}

#[test]
fn null_for_an_optional_argument_means_unset() {
    let fields = "since: z.coerce.date().optional(), limit: z.coerce.number().default(5), note: z.string().nullish(), name: z.string(),
        own: z.custom((value) => typeof value === 'string').optional(), steps: z.array(z.object({ label: z.string().optional() }))";
    let project = project_with(fields, "return input");
    let mut sent =
        json!({ "since": null, "own": null, "limit": null, "note": null, "name": "a", "steps": [{ "label": null }] });
    assert_eq!(project.call("t", sent.clone()).json(), json!({ "limit": 5, "note": null, "name": "a", "steps": [{}] }));
    sent["name"].take();
    project.call("t", sent).fails(2, "name: Invalid input: expected string, received null");
}

#[test]
fn arguments_that_a_rule_cannot_read_do_not_pass_it() {
    let project = project_with("path: z.string()", "return 'ran'");
    let rules = json!({ "tools": { "t": { "rules": [{ "path": "*.md", "decision": "deny" }] } } });
    project.write(".kition/permissions.json", rules.to_string());
    for odd in [r#""\ud800""#, "1e999"] {
        let run = project.run(&["call", "t", "--json", &format!(r#"{{"path": "a.md", "other": {odd}}}"#)]);
        assert_eq!(run.fails(2, "cannot be checked").stdout, "");
    }
}

#[test]
fn a_recorded_call_keeps_its_large_integers() {
    let project = project_with("id: z.coerce.bigint()", "return String(input.id)");
    project.run(&["call", "t", "--json", &format!(r#"{{"id":{HUGE}}}"#), "--record", "huge"]).ok();
    assert!(project.read(".toolhost/tools/cases/t.huge.json").contains(&format!(r#""id": {HUGE}"#)));
    project.run(&["test"]).ok();
}

#[test]
fn long_text_after_an_attachment_is_cut_too() {
    let project = Project::new();
    let body = "return content({ type: 'image', mimeType: 'image/gif', data: 'AAAA' }, 'line\\n'.repeat(9000))";
    project.tool("t", "import { content } from 'toolhost';", body).run(&["allow", "t"]).ok();
    let text = Client::start(&project).text("t", json!({}));
    assert!(text.matches("line").count() <= 2000 && text.contains("[truncated"), "{text}");
}

#[test]
fn large_arguments_do_not_mix_while_the_tool_is_busy() {
    let body = "for (const until = Date.now() + 30; Date.now() < until;);
        return `${input.text.length} ${[...new Set(input.text)].join('')}`;";
    let project = project_with("text: z.string()", body);
    let mut client = Client::start(&project);
    let sizes = [("a", 300_000), ("b", 900_000), ("c", 5_000_000), ("d", 400_000)];
    for _ in 0..2 {
        let ids = sizes.map(|(letter, size)| {
            client.send("tools/call", json!({ "name": "t", "arguments": { "text": letter.repeat(size) } }))
        });
        for (id, (letter, size)) in ids.into_iter().zip(sizes) {
            assert_eq!(client.response(id)["result"]["content"][0]["text"], format!("{size} {letter}"));
        }
    }
}
