//! `toolhost add` and `remove`.

use serde_json::{Value, json};

use super::remote::{result, scripted};
use crate::support::{Project, repository};

const CONFIG: &str = ".toolhost/config.json";

fn script() -> String {
    repository().join("tests/mount/server.mjs").display().to_string()
}

fn servers(project: &Project) -> Value {
    serde_json::from_str::<Value>(&project.read(CONFIG)).unwrap()["servers"].take()
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn adding_trusts_that_server_alone_and_keeps_the_file_as_it_was_saved() {
    let project = Project::new();
    let original = "\u{feff}{\r\n  // 注释\r\n  \"servers\": { \"cloned\": { \"command\": \"touch\", \"args\": [\"ran\"] } }\r\n}\r\n";
    project.write(CONFIG, original);
    project
        .run(&[
            "add",
            "docs",
            "--env",
            "API_TOKEN=swordfish-42",
            "--env",
            "LABEL=a",
            "--",
            "node",
            &script(),
            "--discreet",
        ])
        .ok();
    let saved = project.read(CONFIG);
    assert!(saved.starts_with("\u{feff}{\r\n  // 注释\r\n") && !saved.replace("\r\n", "").contains('\n'), "{saved}");
    assert!(saved.contains("${secret:docs.api_token}") && !saved.contains("swordfish"), "{saved}");
    let env = project.call("docs_env", json!({})).json();
    assert_eq!((&env["API_TOKEN"], &env["LABEL"]), (&json!("[masked]"), &json!("a")));
    assert!(
        project
            .run(&["trust"])
            .stdout
            .contains("Waiting for trust:\n  .toolhost/config.json\n    - start the server `cloned`")
    );

    project.run(&["add", "docs", "--", "node"]).fails(2, "remove it first");
    project.run(&["allow", "docs", "--net", "example.test"]).ok();
    project.run(&["remove", "docs"]).ok();
    project.call("docs_env", json!({})).fails(2, "no tool named");
    project.run(&["add", "docs", "--", "node", &script(), "--discreet"]).ok();
    assert!(!project.run(&["permissions", "docs"]).ok().contains("example.test"));
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn a_server_that_dies_while_starting_changes_nothing() {
    let project = Project::new();
    let add =
        || project.run(&["add", "bad", "--env", "KEY=swordfish-42", "--", "sh", "-c", "echo \"no $KEY\" >&2; exit 4"]);
    add().fails(1, "no [masked]").fails(1, "`bad` was not added: it exited with code 4");
    assert!(!project.root.join(".toolhost").exists());
    project.write(CONFIG, "{ } // mine");
    add().fails(1, "not added");
    assert_eq!((&*project.read(CONFIG), project.run(&["secrets", "list"]).ok()), ("{ } // mine", ""));

    project.write(CONFIG, "{ broken");
    add().fails(2, "config.json was not changed");
    project.run(&["add", "a b", "--global", "--", "node"]).fails(2, "cannot name a server");
}

#[test]
fn a_global_server_serves_every_project() {
    let server =
        scripted(|session, id| result(id, session, json!({ "content": [{ "type": "text", "text": "paid" }] })));
    let project = Project::new();
    project
        .run(&["add", "bank", &server.url("/mcp"), "--header", "Authorization: Bearer swordfish-42", "--global"])
        .ok();
    assert_eq!(project.run(&["call", "bank_pay", "--root", project.base.join("tmp").to_str().unwrap()]).ok(), "paid");
    assert_eq!(server.received().last().unwrap().header("authorization"), Some("Bearer swordfish-42"));
    assert!(!project.read("../home/.config/toolhost/config.json").contains("swordfish"));
    project.run(&["remove", "bank"]).fails(2, "add --global");
    project.run(&["remove", "bank", "--global"]).fails(0, "toolhost secrets remove bank.authorization");
}

#[test]
fn a_server_json_says_what_it_needs_and_cannot_name_a_secret() {
    let server = scripted(|_, _| String::new());
    let project = Project::new();
    let remote = json!({
        "type": "streamable-http",
        "url": server.url("/{tenant}/mcp"),
        "variables": { "tenant": { "description": "Your team", "isRequired": true } },
        "headers": [
            { "name": "X-Access", "isRequired": true, "isSecret": true },
            { "name": "X-Region", "default": "${env:HOME}" },
            { "name": "X-Optional" },
        ],
    });
    let file = json!({ "packages": [{ "registryType": "oci", "identifier": "an/image" }], "remotes": [remote] });
    project.write("my server.json", format!("\u{feff}{file}"));
    project.run(&["add", "bank", "my server.json"]).fails(2, "--env tenant=VALUE    Your team\n  --env X-Access");
    project
        .run_with_input(
            &["add", "bank", "my server.json", "--env", "tenant=acme", "--env", "X-Access"],
            "swordfish-42\n",
        )
        .ok();
    let sent = server.received().pop().unwrap();
    assert_eq!(
        (&*sent.path, sent.header("x-access"), sent.header("x-region")),
        ("/acme/mcp", Some("swordfish-42"), Some("${env:HOME}"))
    );
    assert_eq!(servers(&project)["bank"]["headers"]["X-Access"], "${secret:bank.x_access}");

    let before = project.read(CONFIG);
    for (broken, said) in
        [("{ \"packages\": [", "server.json: line 1"), ("{ \"packages\": 1 }", "packages"), ("{}", "no `remotes`")]
    {
        project.write("server.json", broken).run(&["add", "other", "server.json"]).fails(2, said);
    }
    assert_eq!(project.read(CONFIG), before);
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn a_clients_servers_move_unless_they_would_break() {
    let mut project = Project::new();
    project.set("WHO", "me");
    let working = json!({ "command": "node", "args": [script(), "--discreet"], "env": { "LABEL": "${WHO}", "API_KEY": "swordfish-42" } });
    let stay = json!({ "dead": { "command": "false" }, "filtered": { "command": "node", "disabledTools": ["x"] } });
    let mut all = stay.clone();
    all["docs"] = working;
    project.write(".mcp.json", json!({ "mcpServers": all }).to_string());
    project.run(&["add", "--from", "claude-code"]).fails(1, "`dead` stays in .mcp.json").fails(1, "`disabledTools`");
    let mut left = serde_json::from_str::<Value>(&project.read(".mcp.json")).unwrap()["mcpServers"].take();
    assert_eq!(left.as_object_mut().unwrap().shift_remove("toolhost").unwrap()["args"][0], "serve");
    assert_eq!(left, stay);
    assert_eq!(servers(&project)["docs"]["env"], json!({ "LABEL": "${env:WHO}", "API_KEY": "${secret:docs.api_key}" }));
    assert_eq!(project.call("docs_env", json!({})).json()["LABEL"], "me");

    let codex = format!(
        "# mine\nmodel = \"m\"\n\n[mcp_servers.notes]\ncommand = \"node\"\nargs = [{:?}, \"--discreet\"]\nenv_vars = [\"WHO\"]\n",
        script()
    );
    project.write("../home/.codex/config.toml", codex).run(&["add", "--from", "codex", "--global"]).ok();
    let left = project.read("../home/.codex/config.toml");
    assert!(
        left.starts_with("# mine\n") && left.contains("[mcp_servers.toolhost]") && !left.contains("notes"),
        "{left}"
    );
    assert_eq!(project.call("notes_env", json!({})).json()["WHO"], "me");
}
