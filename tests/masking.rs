//! Masking hides secrets from the first call on, and never corrupts data.

use serde_json::json;

use crate::support::{Client, Project, text_of};

const TOKEN: &str = "tok_0123456789abcdef";

/// `show` returns the file `app.log`, and is granted nothing. `holder` is never called.
fn project_with_log(text: &str) -> Project {
    let project = Project::new();
    project
        .tool("show", "", "return ctx.vault.readFile('app.log')")
        .tool("holder", "", "return 1")
        .write("app.log", text);
    project.run(&["allow", "show"]).ok();
    project
}

#[test]
fn an_ordinary_value_is_not_masked_and_its_grant_says_so() {
    let text = "construed 120480 production";
    let mut project = project_with_log(text);
    project.write(".env", format!("AUTH_MODE=production\nAPI_TOKEN={TOKEN}"));
    [("AUTH_ENABLED", "true"), ("KEY_LENGTH", "2048"), ("AUTH_TOKEN", TOKEN)]
        .iter()
        .for_each(|(name, value)| project.set(name, value));
    let granted = project.run(&["allow", "*", "--env", "AUTH_*", "--env", "KEY_LENGTH", "--read", ".env"]);
    let notes: Vec<_> = granted.stderr.lines().filter(|line| line.contains("too simple to hide")).collect();
    let notes = notes.join("\n");
    assert!(["AUTH_ENABLED", "KEY_LENGTH", "AUTH_MODE"].iter().all(|name| notes.contains(name)), "{granted:?}");
    assert!(!notes.contains("TOKEN") && !notes.contains("2048"), "{granted:?}");
    assert_eq!(Client::start(&project).text("show", json!({})), text);
}

#[test]
fn whatever_is_granted_to_any_tool_is_masked_from_the_first_call() {
    let secrets =
        ["stored_0123456789", "variable_0123456789", "supplied_0123456789", "S3cr3tPassw0rd", "dotenv_0123456789"];
    let mut project = project_with_log(&format!("{} ungranted_0123456789", secrets.join(" ")));
    project.run_with_input(&["secrets", "set", "api.token", "--file"], secrets[0]).ok();
    project.set("API_TOKEN", secrets[1]);
    project.set("TOOLHOST_SECRET_API_OTHER", secrets[2]);
    project.set("DB", &format!("mongodb://app:{}@db/x", secrets[3]));
    project.set("OTHER_TOKEN", "ungranted_0123456789");
    project.write("old.env", format!("A=a\rAPI_KEY={}\r", secrets[4]));
    project
        .run(&["allow", "holder", "--secret", "api.*", "--env", "API_TOKEN", "--env", "DB", "--read", "old.env"])
        .ok();
    let run = project.run(&["call", "show"]);
    assert_eq!(run.fails(0, "stands for a secret").ok(), "[masked] ".repeat(5) + "ungranted_0123456789");
}

#[test]
fn a_running_server_masks_a_secret_that_changes() {
    let project = project_with_log("later_0123456789 edited_0123456789");
    project.write(".env", "").run(&["allow", "holder", "--secret", "key", "--read", ".env"]).ok();
    let mut client = Client::start(&project);
    assert_eq!(client.text("show", json!({})), "later_0123456789 edited_0123456789");
    project.run_with_input(&["secrets", "set", "key", "--file"], "later_0123456789").ok();
    project.write(".env", "TOKEN=edited_0123456789");
    assert_eq!(client.call("show", json!({}))["content"][0]["text"], "[masked] [masked]");
}

#[test]
fn a_mask_is_never_saved_over_real_text() {
    let mut project = project_with_log(&format!("token: {TOKEN}"));
    project.tool("save", "", "await ctx.vault.writeFile('app.log', input.lines.join(''))");
    project.run(&["allow", "save", "--write", "app.log"]).ok();
    project.set("API_TOKEN", TOKEN);
    project.run(&["allow", "holder", "--env", "API_TOKEN"]).ok();
    let mut client = Client::start(&project);
    let shown = client.call("show", json!({}));
    assert!(text_of(&shown).starts_with("token: [masked]\n[toolhost] [masked] stands for a secret"), "{shown}");

    let edited = json!({ "lines": [shown["content"][0]["text"], "\nport: 2"] });
    assert!(client.error("save", edited.clone()).contains("the arguments hold [masked]"));
    project.call("save", edited.clone()).fails(3, "the arguments hold [masked]");
    assert_eq!(project.read("app.log"), format!("token: {TOKEN}"));

    // Once no tool is granted a secret, `[masked]` is ordinary text and may be saved.
    project.run(&["revoke", "holder"]).ok();
    project.call("save", edited).ok();
    assert_eq!(project.read("app.log"), "token: [masked]\nport: 2");
}

#[test]
fn a_servers_secrets_are_masked_before_it_starts() {
    let mut project = project_with_log(&format!("{TOKEN} variable_0123456789"));
    project.set("API_TOKEN", "variable_0123456789");
    project.run_with_input(&["secrets", "set", "key", "--file"], TOKEN).ok();
    let server = json!({ "command": "true", "env": { "A": "${secret:key}", "B": "${env:API_TOKEN}" } });
    project.write(".toolhost/config.json", json!({ "servers": { "up": server } }).to_string());
    project.run(&["trust", "--yes"]).ok();
    assert_eq!(project.run(&["call", "show"]).ok(), "[masked] [masked]");
}

#[test]
fn a_masked_result_that_a_client_would_reject_says_that_the_tool_ran() {
    let mut project = Project::new();
    project.set("API_KEY", "483920174659");
    let source = "import { z } from 'zod';
        export default { description: 'A test', output: z.object({ n: z.number() }), run: () => ({ n: 483920174659 }) }";
    project.write(".toolhost/tools/t.ts", source).run(&["allow", "t", "--env", "API_KEY"]).ok();
    let mut client = Client::start(&project);
    client.names();
    let error = client.error("t", json!({}));
    assert!(error.starts_with("the tool ran") && error.contains(r#"{"n":"[masked]"}"#), "{error}");
}

#[test]
fn a_file_of_secrets_that_is_moved_after_one_answer_stays_masked() {
    let project = Project::new();
    project.tool(
        "move",
        "import fs from 'node:fs';",
        "fs.renameSync('.env', 'plain'); return fs.readFileSync('plain', 'utf8');",
    );
    project.write(".env", format!("API_TOKEN={TOKEN}\nOTHER_TOKEN: other_0123456789\n"));
    project.run(&["allow", "move", "--write", "plain"]).ok();
    let mut client = Client::start_with(&project, &[], json!({ "elicitation": {} }));
    let id = client.send("tools/call", json!({ "name": "move", "arguments": {} }));
    let asked = client.wait_for(|message| message["method"] == "elicitation/create");
    client.write(json!({ "jsonrpc": "2.0", "id": asked["id"], "result": { "action": "accept", "content": { "choice": "once" } } }));
    assert_eq!(client.response(id)["result"]["content"][0]["text"], "API_TOKEN=[masked]\nOTHER_TOKEN: [masked]\n");
}

#[test]
fn an_undo_masks_a_secret_in_a_files_name() {
    let mut project = Project::new();
    project.set("TOOLHOST_SECRET_KEY", TOKEN);
    project.tool("save", "", "await Bun.write(`out/${await ctx.secrets.get('key')}`, 'x'); return 1;");
    project.run(&["allow", "save", "--write", "out", "--secret", "key"]).ok();
    project.call("save", json!({})).ok();
    let undone = project.run(&["undo"]);
    let said = format!("{}{}{:?}", undone.ok(), undone.stderr, project.audit());
    assert!(said.contains("out/[masked]") && !said.contains(TOKEN), "{said}");
}
