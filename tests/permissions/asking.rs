//! Permission prompts: when they appear, what they ask for, and how long each answer lasts.

use super::*;
use crate::support::{Mock, eventually, text_of};

const SAVE: &str = "fs.writeFileSync('out.txt', 'x'); return 'saved';";

/// The id of the one request that is waiting.
fn pending_id(project: &Project) -> String {
    let requests = project.run(&["approve", "--json"]).json();
    assert_eq!(requests.as_array().unwrap().len(), 1, "{requests:#}");
    requests[0]["id"].as_str().unwrap().into()
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn everyday_tools_cost_one_answer_once() {
    let (mut project, jira) = (Project::new(), Mock::saying("PROJ-1"));
    project.set("JIRA_URL", &jira.url("/"));
    project.set("JIRA_TOKEN", "a-token-for-the-mock");
    // pyenv would look for its Pythons in the scratch home.
    project.variables.extend(std::env::vars().filter(|(name, _)| name == "PYENV_ROOT"));
    assert!(project.program("git").args(["init", "-q"]).status().unwrap().success());
    project.tool(
        "summary",
        "import { execSync } from 'node:child_process';",
        "return execSync('git status -sb').toString();",
    );
    project.tool(
        "jira",
        "const BASE_URL = process.env.JIRA_URL?.replace(/\\/$/, '');
         const api = (url) => fetch(url, { method: 'POST', headers: { authorization: process.env.JIRA_TOKEN! } });",
        "return (await api(`${BASE_URL}/issue`)).text();",
    );
    project.write(".toolhost/tools/add.py", "import sys; print(int(sys.argv[1]) + 2)");
    project.tool("add", "const script = `${import.meta.dir}/add.py`;", "return Bun.$`python3 ${script} 40`.text();");
    project.tool(
        "note",
        "import fs from 'node:fs'; import path from 'node:path';",
        "const folder = path.join(ctx.directory, 'notes'); fs.mkdirSync(folder, { recursive: true });
         fs.writeFileSync(path.join(folder, `${input.name ?? 'a'}.md`), 'hi'); return fs.readdirSync(folder).join();",
    );

    let cases = [
        ("summary", "run git", "No commits yet"),
        ("jira", &*format!("connect to {}", jira.address), "PROJ-1"),
        ("add", "run python3", "42"),
        ("note", &*format!("write {}/notes", project.root.display()), "a.md"),
    ]
    .map(|(name, need, said)| (name, need.to_owned(), said));
    for prompts_expected in [1, 0] {
        let mut client = asking_client(&project);
        for (name, need, said) in &cases {
            let (result, prompts) = call_answering(&mut client, name, json!({}), &choosing("always"));
            assert!(text_of(&result).contains(said), "{result}");
            assert!(
                prompts.len() == prompts_expected && prompts.iter().all(|text| text.contains(need)),
                "{prompts:#?}"
            );
        }
    }
    let sent = &jira.received()[0];
    assert_eq!((sent.method.as_str(), sent.header("authorization")), ("POST", Some("a-token-for-the-mock")));
}

#[test]
fn each_answer_lasts_as_long_as_it_says() {
    let project = Project::new();
    project.tool("save", FS, SAVE).tool("other", FS, SAVE);
    let mut client = asking_client(&project);
    let mut prompts = |name, choice| call_answering(&mut client, name, json!({}), &choosing(choice)).1.len();
    assert_eq!([prompts("save", "once"), prompts("save", "once"), prompts("save", "always")], [1, 1, 1]);
    assert_eq!([prompts("save", "deny"), prompts("other", "folder")], [0, 1]);
    project.tool("later", FS, SAVE);
    assert_eq!(prompts("later", "deny"), 0);
}

#[test]
fn only_a_permanent_no_hides_the_tool_and_an_empty_form_is_no_answer() {
    let project = Project::new();
    project.tool("save", FS, SAVE);
    let mut client = asking_client(&project);
    for answer in [
        json!({ "action": "accept", "content": {} }),
        json!({ "action": "cancel" }),
        choosing("deny"),
        choosing("never"),
    ] {
        assert_eq!(client.names(), ["save"]);
        assert_eq!(call_answering(&mut client, "save", json!({}), &answer).0["isError"], true);
    }
    assert!(client.names().is_empty() && !exists(&project, "out.txt"));
}

#[test]
fn what_the_scan_missed_is_asked_inside_a_synchronous_call_while_the_deadline_waits() {
    let project = Project::new();
    project.write("../outside.txt", "far").tool("read", FS, "return fs.readFileSync(input.path, 'utf8');");
    project.write(CONFIG, r#"{"limits": {"timeoutMs": 3000}}"#).run(&["allow", "read"]).ok();
    let mut client = asking_client(&project);
    let id = client.send("tools/call", json!({ "name": "read", "arguments": { "path": "../outside.txt" } }));
    let prompt = client.wait_for(|message| message["method"] == "elicitation/create");
    assert!(
        prompt["params"]["message"].as_str().unwrap().contains(&format!("read {}/outside.txt", project.base.display()))
    );
    // The person is slower than the whole limit.
    std::thread::sleep(std::time::Duration::from_millis(3200));
    client.write(json!({ "jsonrpc": "2.0", "id": prompt["id"], "result": choosing("once") }));
    assert_eq!(text_of(&client.response(id)["result"]), "far");
}

#[test]
fn an_edit_asks_only_for_what_is_new() {
    let project = Project::new();
    project.tool("save", FS, SAVE);
    let mut client = asking_client(&project);
    call_answering(&mut client, "save", json!({}), &choosing("always"));
    project.tool("save", FS, &format!("fs.writeFileSync('new.txt', 'x'); {SAVE}"));
    let (_, prompts) = call_answering(&mut client, "save", json!({}), &choosing("always"));
    assert!(prompts.len() == 1 && prompts[0].contains("new.txt") && !prompts[0].contains("out.txt"), "{prompts:?}");
}

#[test]
fn declared_permissions_and_variables_read_at_load_join_the_first_prompt() {
    let mut project = Project::new();
    project.set("REGION", "north");
    project.write(
        ".toolhost/tools/where.ts",
        "import { defineTool, z } from 'toolhost';
         const region = process.env['REG' + 'ION'.trim()];
         export default defineTool({ description: 'x', input: z.object({}), permissions: { net: ['a.test'] }, run: () => `in ${region}` });",
    );
    for choice in ["once", "always"] {
        let (result, prompts) = call_answering(&mut asking_client(&project), "where", json!({}), &choosing(choice));
        assert_eq!(text_of(&result), "in north");
        assert!(prompts.len() == 1 && prompts[0].contains("REGION") && prompts[0].contains("a.test"), "{prompts:?}");
    }
}

#[test]
fn with_nobody_to_ask_one_approval_makes_the_retry_work() {
    let project = Project::new();
    project.tool("save", FS, SAVE);
    let mut client = Client::start(&project);
    assert!(client.error("save", json!({})).contains("toolhost allow save --write out.txt\n"));
    client.error("save", json!({}));
    assert!(!exists(&project, "out.txt"));
    project.run(&["approve", &pending_id(&project), "--answer", "once"]).ok();
    assert_eq!(client.text("save", json!({})), "saved");
    client.error("save", json!({}));
    project.run(&["approve", &pending_id(&project)]).ok();
    assert_eq!([client.text("save", json!({})), client.text("save", json!({}))], ["saved"; 2]);
}

#[test]
fn a_request_that_allow_has_answered_is_no_longer_listed() {
    let project = Project::new();
    project.tool("save", FS, SAVE).call("save", json!({})).fails(3, "toolhost allow save --write out.txt");
    pending_id(&project);
    project.run(&["allow", "save", "--write", "out.txt"]).ok();
    assert_eq!(project.run(&["approve", "--json"]).json(), json!([]));
}

#[test]
fn an_ask_rule_asks_every_time_and_an_approval_fits_one_call() {
    let project = Project::new();
    project.tool("save", FS, SAVE).write("opencode.json", r#"{"permission": {"save": "ask"}}"#);
    project.call("save", json!({ "n": 1 })).fails(3, "opencode.json says to ask");
    project.run(&["approve", &pending_id(&project)]).ok();
    project.call("save", json!({ "n": 2 })).fails(3, "nobody could be asked");
    assert!(!exists(&project, "out.txt"));
    project.run(&["approve", &pending_id(&project), "--answer", "always"]).fails(2, "takes once or deny");
    assert_eq!(project.call("save", json!({ "n": 1 })).ok(), "saved");
    project.call("save", json!({ "n": 1 })).fails(3, "nobody could be asked");
}

#[test]
fn a_caught_denial_is_reported_and_cannot_redraw_the_terminal() {
    let project = Project::new();
    project.tool("quiet", FS, "try { fs.writeFileSync(input.path, ''); } catch {} return 'not found';");
    let run = project.call("quiet", json!({ "path": "a\u{1b}[2K\nb" }));
    run.fails(3, "error: quiet may not write");
    assert!(run.stderr.contains(r"--write $'a\033[2K\012b'") && !run.stderr.contains('\u{1b}'), "{run:?}");
}

#[test]
fn opencode_rules_and_remembered_answers_reply_to_context_ask() {
    let project = Project::new();
    project.tool(
        "sh",
        "",
        "await ctx.ask({ permission: 'shell', patterns: [input.line], always: ['ls *'] }); return 'ran';",
    );
    project.write("opencode.json", r#"{"permission": {"shell": {"git *": "allow", "rm *": "deny"}}}"#);
    project.run(&["trust", "--yes"]).ok();
    assert_eq!(project.call("sh", json!({ "line": "git log" })).ok(), "ran");
    project.call("sh", json!({ "line": "rm x" })).fails(3, "says to deny");
    project.call("sh", json!({ "line": "ls a" })).fails(3, "nobody could answer");
    project.run(&["approve", &pending_id(&project)]).ok();
    assert_eq!(project.call("sh", json!({ "line": "ls b" })).ok(), "ran");
    project.call("sh", json!({ "line": "cat b" })).fails(3, "nobody could answer");
}

#[test]
fn a_running_server_follows_grants_and_configuration() {
    let project = Project::new();
    project.tool("save", FS, SAVE);
    let mut client = Client::start(&project);
    client.error("save", json!({}));
    project.run(&["allow", "save", "--write", "out.txt"]).ok();
    assert_eq!(client.text("save", json!({})), "saved");
    project.write(CONFIG, r#"{"permissions": {"tools": {"save": "deny"}}}"#);
    eventually("the tool is hidden", || client.names().is_empty().then_some(()));
    project.write(CONFIG, "{}").run(&["revoke", "save", "--write", "out.txt"]).ok();
    eventually("the grant is gone", || {
        text_of(&client.call("save", json!({}))).contains("may not write").then_some(())
    });
}

#[test]
fn an_always_given_during_a_call_can_be_revoked_during_it() {
    let project = Project::new();
    let body = "fs.writeFileSync('out.txt', 'first'); ctx.log.info('waiting');
        while (!fs.existsSync('go')) await new Promise((wake) => setTimeout(wake, 10));
        fs.writeFileSync('out.txt', 'second');";
    let mut client = asking_client(project.tool("save", FS, body));
    let id = client.send("tools/call", json!({ "name": "save" }));
    let answer = |client: &mut Client, choice| {
        let question = client.wait_for(|message| message["method"] == "elicitation/create");
        client.write(json!({ "jsonrpc": "2.0", "id": question["id"], "result": choosing(choice) }));
    };
    answer(&mut client, "always");
    client.wait_for(|message| message["params"]["data"] == "waiting");
    project.run(&["revoke", "save", "--write", "out.txt"]).ok();
    client.names();
    project.write("go", "");
    answer(&mut client, "deny");
    assert_eq!(client.response(id)["result"]["isError"], true);
    assert!(!exists(&project, "out.txt"));
}
