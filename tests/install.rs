//! `toolhost install`.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{Client, Project, Run};

fn read_json(project: &Project, file: &str) -> Value {
    toolhost::text::parse_jsonc(&project.read(file)).unwrap()
}

/// The command that a client would start for `entry`.
fn command_of(project: &Project, entry: &Value) -> std::process::Command {
    let parts = [&entry["command"], &entry["args"]].map(|part| part.as_array().cloned().unwrap_or(vec![part.clone()]));
    let root = project.root.to_str().unwrap();
    let words: Vec<_> =
        parts.iter().flatten().filter_map(Value::as_str).map(|word| word.replace("${workspaceFolder}", root)).collect();
    let mut command = project.program(&words[0]);
    command.args(&words[1..]);
    command
}

#[test]
fn a_committed_entry_serves_whichever_clone_it_is_in() {
    let mut project = Project::new();
    project.root = project.base.join("我的 project");
    project.tool("hello", "", "return 1;");
    let clone = project.base.join("clone");
    let clients = [
        ("claude-code", ".mcp.json", "/mcpServers"),
        ("cursor", ".cursor/mcp.json", "/mcpServers"),
        ("vscode", ".vscode/mcp.json", "/servers"),
        ("gemini", ".gemini/settings.json", "/mcpServers"),
        ("opencode", "opencode.json", "/mcp"),
    ];
    for (client, file, _) in clients {
        project.run(&["install", client]).ok();
        project.run(&["install", client]).fails(0, "already");
        assert!(!project.read(file).contains("\"/"), "{}", project.read(file));
    }
    project.run(&["install", "claude-desktop"]).ok();
    let desktop = read_json(&project, "../home/.config/Claude/claude_desktop_config.json");
    let mut command = command_of(&project, &desktop["mcpServers"]["toolhost"]);
    command.current_dir("/").env("PATH", "");
    assert_eq!(
        Client::start_command(&project, command, json!({})).names(),
        ["hello", "toolhost_search", "toolhost_call"]
    );

    project.program("cp").arg("-R").args([&project.root, &clone]).status().unwrap();
    project.root = clone;
    project.tool("only_here", "", "return 1;").write("sub/file", "");
    for (client, file, path) in clients {
        let mut command = command_of(&project, &read_json(&project, file).pointer(path).unwrap()["toolhost"]);
        command.current_dir(project.root.join("sub"));
        assert_eq!(Client::start_command(&project, command, json!({})).names(), ["hello", "only_here"], "{client}");
    }
    assert_eq!(project.run(&["list", "--json"]).json()["errors"], json!([]), "our own entry is not mounted");
}

#[test]
fn the_rest_of_a_json_file_stays_as_it_was_saved() {
    let project = Project::new();
    let start = "\u{feff}{\r\n\t// mine\r\n\t\"servers\": {\r\n\t\t\"other\": { \"command\": \"x\" }, // keep\r\n";
    let old = "\t\t\"toolhost\": {\r\n\t\t\t\"disabled\": true,\r\n\t\t\t\"env\": { \"A\": \"1\" },\r\n\t\t},\r\n";
    project.write("shared.json", format!("{start}{old}\t}},\r\n\t\"big\": 12345678901234567890123,\r\n}}\r\n"));
    std::fs::set_permissions(project.root.join("shared.json"), PermissionsExt::from_mode(0o600)).unwrap();
    std::fs::create_dir(project.root.join(".vscode")).unwrap();
    symlink("../shared.json", project.root.join(".vscode/mcp.json")).unwrap();
    project.run(&["install", "vscode"]).ok();

    let text = project.read("shared.json");
    assert!(text.starts_with(start) && text.ends_with("\t\"big\": 12345678901234567890123,\r\n}\r\n"), "{text}");
    assert_eq!(text.matches('\n').count(), text.matches("\r\n").count());
    let entry = &read_json(&project, "shared.json")["servers"]["toolhost"];
    assert_eq!(
        (&entry["env"], &entry["disabled"], &entry["type"]),
        (&json!({ "A": "1" }), &Value::Null, &json!("stdio"))
    );
    assert_eq!(project.root.join("shared.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn codex_keeps_its_toml_and_gets_the_variables_and_the_time() {
    let mut project = Project::new();
    project.set("AWS_REGION", "private-value");
    project.tool("t", "", "return 1;").run(&["allow", "t", "--env", "API", "--env", "AWS_*", "--secret", "a.b"]).ok();
    let provider = json!({ "match": "https://a.test", "headers": { "key": "${env:FOR_HEADER}" } });
    project.write(".toolhost/config.json", json!({ "providers": { "a": provider } }).to_string());
    let start = "# mine\r\nmodel = 'm' # keep\r\n\r\n[mcp_servers.toolhost]\r\ncommand = \"old\" # why\r\nenv_vars = ['MINE']\r\n";
    project.write(".codex/config.toml", format!("{start}\r\n[mcp_servers.other]\r\ncommand = \"x\"\r\n"));
    project.write("../home/.codex/config.toml", start);
    project.run(&["install", "codex"]).fails(0, "It replaces:\n  \"old\"").fails(0, "~/.codex/config.toml also has");

    let text = project.read(".codex/config.toml");
    assert!(text.starts_with("# mine\r\nmodel = 'm' # keep\r\n") && text.contains("\" # why\r\n"), "{text}");
    assert!(!text.contains("private-value") && project.read("../home/.codex/config.toml") == start);
    let servers = &text.parse::<toml_edit::DocumentMut>().unwrap()["mcp_servers"];
    let list = |key: &str| {
        Vec::from_iter(servers["toolhost"][key].as_array().unwrap().iter().filter_map(|word| word.as_str()))
    };
    assert_eq!(list("args"), ["serve", "--search"]);
    assert_eq!(list("env_vars")[..5], ["MINE", "API", "AWS_REGION", "FOR_HEADER", "TOOLHOST_SECRET_A_B"]);
    assert!(["XDG_DATA_HOME", "HTTPS_PROXY", "SSL_CERT_FILE"].iter().all(|name| list("env_vars").contains(name)));
    assert_eq!(servers["toolhost"]["tool_timeout_sec"].as_integer(), Some(1200));
    assert!(text.contains("# keep\r\nmcp_optional_startup_grace_ms = 10000\r\n"), "{text}");
    assert_eq!(servers["other"]["command"].as_str(), Some("x"));
    project.run(&["install", "codex"]).fails(0, "already");
}

#[test]
fn gemini_forwards_variables_by_name_and_an_unset_one_stays_unset() {
    let project = Project::new();
    project.tool("t", "", "return String(process.env.API_TOKEN);");
    project.run(&["allow", "t", "--env", "API_TOKEN", "--env", "MINE"]).ok();
    let old = json!({ "timeout": 9_000_000, "env": { "MINE": "1", "XDG_DATA_HOME": "/of/one/machine" } });
    project.write(".gemini/settings.json", json!({ "mcpServers": { "toolhost": old } }).to_string());
    let install = project.command(&["install", "gemini"]).env("API_TOKEN", "pa$word").output().unwrap();
    assert!(!Run::from(install).fails(0, "`$` in the value of API_TOKEN").stderr.contains("pa$word"));
    let entry = &read_json(&project, ".gemini/settings.json")["mcpServers"]["toolhost"];
    let kept =
        json!([entry["timeout"], entry["env"]["MINE"], entry["env"]["XDG_DATA_HOME"], entry["env"]["API_TOKEN"]]);
    assert_eq!(kept, json!([9_000_000, "1", null, "${API_TOKEN}"]));
    let mut command = command_of(&project, entry);
    command.env("API_TOKEN", "");
    assert!(Client::start_command(&project, command, json!({})).text("t", json!({})).starts_with("undefined"));
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn opencode_is_not_served_its_own_servers() {
    let project = Project::new();
    let server =
        json!({ "type": "local", "command": ["node", crate::support::repository().join("tests/mount/server.mjs")] });
    project.tool("hello", "", "return 1;").write("opencode.json", json!({ "mcp": { "up": server } }).to_string());
    project.run(&["install", "opencode"]).ok();
    project.run(&["trust", "--yes"]).ok();
    assert!(project.run(&["list"]).ok().contains("up_"));
    let entry = &read_json(&project, "opencode.json")["mcp"]["toolhost"];
    assert_eq!(entry["timeout"], 1_200_000);
    assert_eq!(Client::start_command(&project, command_of(&project, entry), json!({})).names(), ["hello"]);
}

#[test]
fn a_client_that_cannot_prompt_is_offered_the_grants() {
    let project = Project::new();
    project.write(
        ".toolhost/tools/save.ts",
        "import { defineTool } from 'toolhost';
        export default defineTool({ description: 'Saves', permissions: { write: ['notes'] }, run: ({ ctx }) => ctx.vault.writeFile('notes/a', 'x') });",
    );
    project.tool("off", "", "return 1;").run(&["deny", "off"]).ok();
    assert!(!project.run(&["install", "claude-code"]).stderr.contains("toolhost allow"));
    project.run(&["install", "gemini"]).fails(0, "toolhost allow save --write notes");
    Client::start(&project).error("save", json!({}));
    assert!(!project.root.join("notes").exists());

    project.run(&["install", "gemini", "--allow"]).fails(0, "save may be called");
    let mut client = Client::start(&project);
    client.text("save", json!({}));
    assert_eq!((project.read("notes/a"), client.names()), ("x".into(), vec!["save".into()]));
}

#[test]
fn opencode_2_keeps_its_layout() {
    let project = Project::new();
    project.write("opencode.jsonc", r#"{ "mcp": { "servers": {} } }"#).run(&["install", "opencode"]).ok();
    assert_eq!(read_json(&project, "opencode.jsonc")["mcp"]["servers"]["toolhost"]["type"], "local");
    assert!(!project.root.join("opencode.json").exists());
}

#[test]
fn a_file_that_is_not_understood_is_left_alone() {
    let project = Project::new();
    for (client, file, content, cause) in [
        ("claude-code", ".mcp.json", "{\n\"a\": }", "line 2"),
        ("claude-code", ".mcp.json", r#"{ "mcpServers": [] }"#, "`mcpServers` is not an object"),
        ("claude-code", ".mcp.json", r#"{ "mcpServers": {}, "mcpServers": {} }"#, "twice"),
        ("codex", ".codex/config.toml", "a = 1\ntoken = \"private", "line 2"),
    ] {
        let run = project.write(file, content).run(&["install", client]);
        assert!(!run.fails(2, cause).stderr.contains("private"));
        assert_eq!(project.read(file), content);
    }
    symlink(project.home.join("outside.json"), project.root.join("opencode.json")).unwrap();
    project.run(&["install", "opencode"]).fails(2, "outside the project");
    Run::from(project.command(&["install", "gemini"]).current_dir(&project.home).output().unwrap()).fails(2, "--root");
    assert!(project.run(&["install", "cursor", "--print"]).json()["mcpServers"]["toolhost"].is_object());
    assert!(
        ![project.home.join("outside.json"), project.home.join(".gemini"), project.root.join(".cursor")]
            .iter()
            .any(|path| path.exists())
    );
}

#[test]
fn an_entry_for_a_remote_server_is_left_alone() {
    let project = Project::new();
    let original = r#"{ "mcpServers": { "toolhost": { "url": "http://127.0.0.1:1", "headers": { "a": "b" } } } }"#;
    project.write(".mcp.json", original);
    let run = project.run(&["install", "claude-code"]);
    assert!(run.code != 0 && run.stderr.contains("remote server"), "{run:?}");
    assert_eq!(project.read(".mcp.json"), original);
}

#[test]
fn the_gateway_of_the_same_name_keeps_its_entries_and_files() {
    let project = Project::new();
    let entries = [
        (
            "claude-code",
            ".mcp.json",
            r#"{"mcpServers":{"toolhost":{"command":"toolhost","args":["serve","--stdio"]}}}"#,
        ),
        (
            "opencode",
            "opencode.json",
            r#"{"mcp":{"toolhost":{"type":"local","command":["toolhost","serve","--stdio"]}}}"#,
        ),
        ("codex", ".codex/config.toml", "[mcp_servers.toolhost]\ncommand = 'toolhost'\nargs = ['serve', '--stdio']\n"),
    ];
    for (client, file, entry) in entries {
        let run = project.write(file, entry).run(&["install", client]);
        assert!(run.code != 0 && run.stderr.contains("gateway of the same name"), "{run:?}");
        assert_eq!(project.read(file), entry);
    }

    let project = Project::new();
    let files = ["toolhost.json", "toolhost_tokens.json", "toolhost_audit.jsonl"];
    let files = files.map(|name| [project.root.join(name), project.home.join(".config/toolhost").join(name)]).concat();
    files.iter().for_each(|file| _ = project.write(file, "{ not ours"));
    for command in [&["init"][..], &["allow", "hello"], &["call", "hello", "--name", "Ada"], &["install", "cursor"]] {
        project.run(command).ok();
    }
    assert_eq!(project.run(&["list", "--json"]).json()["errors"], serde_json::json!([]));
    assert!(files.iter().all(|file| project.read(file) == "{ not ours"));
}
