//! Servers mounted over stdio, mostly `server.mjs`: starting, failing, stopping and routing.

use serde_json::{Value, json};

use super::{answer, calls_of, configure, heard, project_with, started, test_server, wait_for_tool, wait_until_gone};
use crate::support::{Client, Project, eventually, text_of};

#[test]
fn mounted_tools_go_through_the_pipeline() {
    let project = Project::new();
    let hook = "export const afterTool = (name, args, result) => `${result}!`;\n\
                export const beforeTool = (name, args) => (args.text === 'no' ? null : undefined);";
    project.write(".toolhost/hooks/mark.ts", hook);
    configure(
        &project,
        json!({ "servers": { "my.docs": test_server(&[]) }, "permissions": { "tools": { "mcp:my.docs:odd.name": "deny" } } }),
    );
    let listed = project.run(&["list", "--json"]).json();
    let echo = listed["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "my_docs_echo").unwrap();
    assert_eq!((&echo["source"], &echo["permission"]), (&json!("server:my.docs"), &json!("ask")));

    assert_eq!(project.run(&["call", "my_docs_echo", "--text", "hi"]).ok(), "hi!");
    project.call("my_docs_echo", json!({ "text": 1 })).fails(2, "text");
    project.call("my_docs_echo", json!({ "text": "no" })).fails(3, "refused");
    project.call("my_docs_odd_name", json!({})).fails(3, "denied");
    project.call("my_docs_fail", json!({})).fails(1, "no luck!");
    assert_eq!((calls_of(&project, "echo"), calls_of(&project, "odd.name")), (1, 0));
    let statuses: Vec<_> = project.audit().iter().map(|record| record["status"].clone()).collect();
    assert_eq!(json!(statuses), json!(["started", "ok", "invalid", "refused", "refused", "started", "failed"]));
}

#[test]
fn nothing_starts_before_trust_or_for_a_local_tool() {
    let project = Project::new();
    project.tool("docs_echo", "", "return 'local';");
    let config = json!({ "servers": { "docs": test_server(&[]), "other": test_server(&["--silent"]) } });
    project.write(".toolhost/config.json", config.to_string());
    assert!(!project.run(&["list"]).ok().contains("docs_env"));
    project.call("docs_env", json!({})).fails(2, "toolhost trust");
    configure(&project, config);
    assert_eq!(project.call("docs_echo", json!({})).ok(), "local");
    assert!(started(&project).is_empty());

    assert_eq!(project.call("docs_odd_name", json!({})).ok(), "odd");
    assert_eq!(started(&project).len(), 1);
    assert_eq!(heard(&project).last().unwrap()["ended"], true, "it was given time to end by itself");

    project.run(&["allow", "docs_echo"]).ok();
    assert_eq!(Client::start(&project).text("docs_echo", json!({})), "local");
}

#[test]
fn a_server_gets_only_its_own_variables_and_its_secrets_are_masked() {
    let mut server = test_server(&[]);
    server["env"] = json!({ "SECRET": "${secret:docs.key}", "PLAIN": "${env:GIVEN}" });
    let mut project = project_with(json!({ "docs": server }));
    project.set("GIVEN", "a \"quoted\" value");
    project.set("UNRELATED", "private");
    project.call("docs_env", json!({})).fails(2, "toolhost secrets set docs.key");
    project.run_with_input(&["secrets", "set", "docs.key"], "swordfish-42").ok();

    let env = project.call("docs_env", json!({})).json();
    assert_eq!(
        (&env["SECRET"], &env["PLAIN"], &env["UNRELATED"]),
        (&json!("[masked]"), &json!("a \"quoted\" value"), &Value::Null)
    );
    let logs: Vec<_> = project.home.join(".local/state/toolhost/servers").read_dir().unwrap().flatten().collect();
    let log = std::fs::read_to_string(logs[0].path()).unwrap();
    assert!(logs.len() == 1 && log.contains("starting with [masked]") && !log.contains("swordfish"), "{log}");
    let read = Client::start(&project).request("resources/read", json!({ "uri": "test:///note" }));
    assert_eq!(read["contents"][0]["text"], " has [masked]");
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn a_server_that_does_not_start_says_why_and_harms_no_other() {
    let project = project_with(json!({
        "absent": { "command": "no-such-program" },
        "broken": { "command": "sh", "args": ["-c", "echo 'bad flag' >&2; exit 4"] },
        "strict": test_server(&["--strict"]),
        "itself": { "command": "toolhost", "args": ["serve"], "unconfined": true },
    }));
    let listed = project.run(&["list"]);
    for said in ["there is no program no-such-program", "exited with code 4", "bad flag", "strict_echo"] {
        assert!(listed.ok().contains(said), "{said}: {listed:#?}");
    }
    assert!(!listed.stdout.contains("itself_"), "{listed:#?}");
    project.call("broken_anything", json!({})).fails(2, "bad flag");
}

#[test]
fn a_name_without_its_servers_prefix_is_answered_with_the_whole_name() {
    let project = project_with(json!({ "docs": test_server(&[]) }));
    let mut client = Client::start(&project);
    let id = client.send("tools/call", json!({ "name": "echo" }));
    let error = client.response(id)["error"]["message"].to_string();
    assert!(error.contains("Did you mean `docs_echo`?"), "{error}");
}

#[test]
fn a_malformed_entry_is_reported_and_costs_only_itself() {
    let project = project_with(json!({ "docs": test_server(&["--malformed"]) }));
    let listed = project.run(&["list", "--json"]).json();
    let errors = listed["errors"].as_array().unwrap();
    assert_eq!(errors.len(), 2, "{errors:#?}");
    for (error, said) in errors.iter().zip(["tool `bad` is left out", "tool number 3 is left out"]) {
        assert!(error["source"] == "server:docs" && error["message"].as_str().unwrap().contains(said), "{error}");
    }
    assert_eq!(project.call("docs_odd_name", json!({})).ok(), "odd");
    project.call("docs_bad", json!({})).fails(2, "inputSchema: invalid type");
    project.call("docs_ecoh", json!({})).fails(2, "Did you mean `docs_echo`?");
    assert_eq!(Client::start(&project).request("prompts/list", json!({}))["prompts"], json!([{ "name": "greet" }]));
}

#[test]
fn a_crash_fails_that_call_which_is_not_sent_again() {
    let project = project_with(json!({ "docs": test_server(&[]) }));
    let mut client = Client::start(&project);
    for _ in 0..3 {
        let error = client.error("docs_crash", json!({}));
        assert!(error.contains("exited with code 7") && error.contains("out of cheese"), "{error}");
        let back = client.text("docs_echo", json!({ "text": "back" }));
        assert!(back.starts_with("back\n") && back.contains("has lost whatever it kept in memory"), "{back}");
    }
    assert_eq!((calls_of(&project, "crash"), calls_of(&project, "echo")), (3, 3));
}

#[test]
fn cancellation_and_time_limits_reach_the_server() {
    let mut slow = test_server(&[]);
    slow["timeoutMs"] = 2000.into();
    let project = project_with(json!({ "docs": test_server(&[]), "slow": slow }));
    let cancellations =
        || heard(&project).iter().filter(|message| message["method"] == "notifications/cancelled").count();
    let mut client = Client::start(&project);
    let id = client.send("tools/call", json!({ "name": "docs_hang" }));
    eventually("the call arrives", || (calls_of(&project, "hang") == 1).then_some(()));
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    eventually("it is cancelled", || (cancellations() == 1).then_some(()));
    assert!(client.error("slow_hang", json!({})).contains("2000 ms"));
    eventually("it is cancelled", || (cancellations() == 2).then_some(()));
}

#[test]
fn lists_follow_the_server_and_the_configuration() {
    let project = project_with(json!({ "docs": test_server(&[]) }));
    let mut client = Client::start(&project);
    client.text("docs_grow", json!({}));
    wait_for_tool(&mut client, "docs_grown");
    let first = started(&project);

    configure(&project, json!({ "servers": { "next": test_server(&[]) } }));
    wait_for_tool(&mut client, "next_echo");
    assert!(!client.names().contains(&"docs_echo".into()));
    wait_until_gone(&first);
}

#[test]
fn a_changed_definition_asks_again_however_it_was_allowed() {
    let project = Project::new();
    configure(&project, json!({ "servers": { "docs": test_server(&[]) } }));
    let by_command = || {
        project.run(&["allow", "docs_echo"]).ok();
    };
    let by_approval = || {
        let waiting = project.run(&["approve", "--json"]).json();
        project.run(&["approve", waiting[0]["id"].as_str().unwrap()]).ok();
    };
    let by_server = || {
        project.run(&["allow", "docs"]).ok();
    };
    let allowances: [&dyn Fn(); 4] = [&by_command, &by_approval, &by_server, &by_command];
    for (round, allow) in allowances.into_iter().enumerate() {
        project.write("description.txt", format!("Version {round}"));
        let mut client = Client::start(&project);
        assert!(client.error("docs_echo", json!({ "text": "x" })).contains("toolhost allow docs_echo"));
        assert_eq!(calls_of(&project, "echo"), round);
        assert!(project.run(&["permissions", "docs"]).ok().contains("docs_echo: asks once"));
        allow();
        assert_eq!(client.text("docs_echo", json!({ "text": "x" })), "x");
    }
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs the kernel to end it")]
fn no_server_outlives_its_host() {
    let project = project_with(json!({ "docs": test_server(&["--stubborn"]) }));
    project.call("docs_odd_name", json!({})).ok();
    assert!(heard(&project).iter().any(|entry| entry["signal"] == "SIGTERM"));
    let mut client = Client::start(&project);
    client.text("docs_odd_name", json!({}));
    client.child.kill().unwrap();
    assert_eq!(started(&project).len(), 4);
    wait_until_gone(&started(&project));
}

#[test]
fn a_question_goes_to_the_caller_and_never_to_another_session() {
    let project = project_with(json!({ "docs": test_server(&[]) }));
    let mut client = Client::start_with(&project, &[], json!({ "elicitation": {} }));
    let id = client.send("tools/call", json!({ "name": "docs_ask", "arguments": { "message": "Which?" } }));
    let asked = answer(&mut client, "elicitation/create", json!({ "action": "accept", "content": { "word": "this" } }));
    assert_eq!((&asked["message"], text_of(&client.response(id)["result"])), (&json!("Which?"), "this".into()));

    // Two hosts share the server through a third, where each is a session of its own.
    let port = super::free_port();
    let _shared =
        super::Listening::on(port, &mut project.command(&["serve", "--http", &port.to_string(), "--no-auth"]));
    let outer = project_with(json!({ "shared": { "url": format!("http://127.0.0.1:{port}/mcp") } }));
    let [mut idle, mut asking] = [(); 2].map(|()| Client::start_with(&outer, &[], json!({ "elicitation": {} })));
    wait_for_tool(&mut idle, "shared_docs_hang");
    idle.send("tools/call", json!({ "name": "shared_docs_hang" }));
    eventually("the call arrives", || (calls_of(&project, "hang") == 1).then_some(()));
    assert!(asking.text("shared_docs_ask", json!({ "message": "Private?" })).contains("cannot tell whose call"));
    idle.names();
    assert!(idle.unread.iter().all(|message| message["method"] != "elicitation/create"));
}

/// The servers `a` and `b`, which both have the prompt `greet`.
fn twin_servers() -> Project {
    let labelled = |label| {
        let mut server = test_server(&[]);
        server["env"] = json!({ "LABEL": label });
        server
    };
    project_with(json!({ "a": labelled("a"), "b": labelled("b") }))
}

#[test]
fn no_server_answers_for_one_that_is_down() {
    let project = twin_servers();
    let mut saw_it_up = Client::start(&project);
    saw_it_up.request("prompts/list", json!({}));
    saw_it_up.request("resources/list", json!({}));
    project.write("a.down", "");
    saw_it_up.error("a_crash", json!({}));
    saw_it_up.error("a_echo", json!({ "text": "down" }));
    std::fs::remove_dir_all(project.home.join(".cache/toolhost/servers")).unwrap();
    let mut clients = [saw_it_up, Client::start(&project)];
    let greeting = |client: &mut Client, name: &str| {
        client.request("prompts/get", json!({ "name": name }))["messages"][0]["content"]["text"].take()
    };
    for client in &mut clients {
        assert_eq!(client.request("prompts/list", json!({}))["prompts"], json!([{ "name": "b_greet" }]));
        assert_eq!(greeting(client, "b_greet"), "greet b");
        client.request("resources/read", json!({ "uri": "test://b/note" }));
        for (method, params) in
            [("prompts/get", json!({ "name": "greet" })), ("resources/read", json!({ "uri": "test://a/note" }))]
        {
            let id = client.send(method, params);
            let response = client.response(id);
            assert!(response["error"].to_string().contains("`a` is not available"), "{response}");
        }
    }
    assert!(heard(&project).iter().all(|message| message["params"]["uri"] != "test://a/note"));

    std::fs::remove_file(project.root.join("a.down")).unwrap();
    wait_for_tool(&mut clients[1], "a_echo");
    assert_eq!(["greet", "a_greet"].map(|name| greeting(&mut clients[1], name)), ["greet a"; 2]);
}

#[test]
fn a_tools_secret_is_masked_in_a_resource_before_any_call() {
    let mut server = test_server(&[]);
    server["env"] = json!({ "LABEL": "a" });
    let project = project_with(json!({ "up": server }));
    project.run_with_input(&["secrets", "set", "key", "--file"], "has undefined").ok();
    project.tool("holder", "", "").run(&["allow", "holder", "--secret", "key"]).ok();
    let read = Client::start(&project).request("resources/read", json!({ "uri": "test://a/note" }));
    assert_eq!(read["contents"][0]["text"], "a [masked]");
}

#[test]
fn resources_and_prompts_go_to_their_own_server() {
    let project = twin_servers();
    let mut client = Client::start(&project);
    assert_eq!(
        client.request("prompts/list", json!({}))["prompts"],
        json!([{ "name": "greet" }, { "name": "b_greet" }])
    );
    assert_eq!(
        client.request("prompts/get", json!({ "name": "b_greet" }))["messages"][0]["content"]["text"],
        "greet b"
    );
    for (uri, owner) in [("test://a/note", "a "), ("test://b/note", "b "), ("test://b/by/7", "b ")] {
        let read = client.request("resources/read", json!({ "uri": uri }));
        assert!(read["contents"][0]["text"].as_str().unwrap().starts_with(owner), "{read}");
    }

    client.request("resources/subscribe", json!({ "uri": "test://b/note" }));
    client.wait_for(|message| {
        message["method"] == "notifications/resources/updated" && message["params"]["uri"] == "test://b/note"
    });
    client.error("b_crash", json!({}));
    let subscriptions = || heard(&project).iter().filter(|message| message["method"] == "resources/subscribe").count();
    eventually("it subscribes again", || (subscriptions() == 2).then_some(()));
}
