//! `toolhost install`.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{Project, Run};

fn read_json(project: &Project, file: &str) -> Value {
    toolhost::text::parse_jsonc(&project.read(file)).unwrap()
}

#[test]
fn each_client_gets_an_entry_that_serves_this_project_from_any_folder() {
    let mut project = Project::new();
    project.root = project.base.join("我的 project");
    project.tool("hello", "", "return 1;");
    for (client, file, path, searches) in [
        ("claude-code", ".mcp.json", "/mcpServers", false),
        ("cursor", ".cursor/mcp.json", "/mcpServers", false),
        ("vscode", ".vscode/mcp.json", "/servers", false),
        ("gemini", ".gemini/settings.json", "/mcpServers", false),
        ("opencode", "opencode.json", "/mcp", false),
        ("claude-desktop", "../home/.config/Claude/claude_desktop_config.json", "/mcpServers", true),
    ] {
        project.run(&["install", client]).ok();
        let entry = read_json(&project, file).pointer(path).unwrap()["toolhost"].clone();
        let words = [&entry["command"], &entry["args"]]
            .map(|part| part.as_array().cloned().unwrap_or(vec![part.clone()]))
            .concat();
        let words: Vec<_> = words.iter().filter_map(Value::as_str).collect();
        let mut command = project.program(words[0]);
        command.args(&words[1..]).current_dir("/").env("PATH", "");
        assert_eq!(
            crate::support::Client::start_command(&project, command, json!({})).names().len(),
            if searches { 3 } else { 1 },
            "{client}"
        );
        project.run(&["install", client]).fails(0, "already");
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
fn codex_keeps_its_toml_and_is_told_of_other_folders() {
    let mut project = Project::new();
    let data = project.base.join("data").display().to_string();
    project.set("XDG_DATA_HOME", &data);
    let start = "# mine\r\nmodel = 'm' # keep\r\n\r\n[mcp_servers.toolhost]\r\ncommand = \"old\" # why\r\nstartup_timeout_sec = 20\r\n";
    project.write("../home/.codex/config.toml", format!("{start}\r\n[mcp_servers.other]\r\ncommand = \"x\"\r\n"));
    project.run(&["install", "codex"]).fails(0, "It replaces:\n  \"old\"");
    let text = project.read("../home/.codex/config.toml");
    assert!(
        text.starts_with("# mine\r\nmodel = 'm' # keep\r\n")
            && text.contains("\" # why\r\nstartup_timeout_sec = 20\r\n"),
        "{text}"
    );
    let servers = &text.parse::<toml_edit::DocumentMut>().unwrap()["mcp_servers"];
    let args: Vec<_> =
        servers["toolhost"]["args"].as_array().unwrap().iter().filter_map(|word| word.as_str()).collect();
    assert_eq!(args, ["serve", "--root", project.root.to_str().unwrap(), "--search"]);
    assert_eq!(
        (servers["toolhost"]["env"]["XDG_DATA_HOME"].as_str(), servers["other"]["command"].as_str()),
        (Some(&*data), Some("x"))
    );
    project.run(&["install", "codex"]).fails(0, "already");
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
        ("codex", "../home/.codex/config.toml", "a = 1\ntoken = \"private", "line 2"),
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
