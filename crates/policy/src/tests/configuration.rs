//! Reading each format, as people save it.

use super::*;

fn render(template: &Template) -> String {
    let mut lookup = |variable: Variable<'_>| {
        Ok(match variable {
            Variable::Env("X") => Some("a\"b".into()),
            Variable::Env(_) => None,
            Variable::Secret(key) => Some(format!("<{key}>")),
        })
    };
    template.render(&mut lookup).unwrap_or_else(|error| error.to_string())
}

fn arguments(server: &Server) -> Vec<String> {
    let crate::ServerKind::Local(crate::LocalServer { args, .. }) = &server.kind else {
        panic!("{server:?} is not stdio")
    };
    args.iter().map(render).collect()
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let text = "\u{feff}{\r\n// 注释\r\n\"permissions\": {\"tools\": {\"t\": \"deny\",},},\r\n}\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let fixture = Fixture::new();
        let policy = fixture.write(CONFIG, bytes).write("opencode.json", "").policy();
        assert_eq!((policy.problems(), fixture.action(&policy, "t")), (&[][..], CallAction::Deny));
    }
}

#[test]
fn a_file_that_cannot_be_understood_refuses_calls_and_says_why() {
    let deep = "[".repeat(100_000);
    for (file, text, cause) in [
        (
            CONFIG,
            "{\n  \"permisions\": {}\n}",
            "line 2, column 3: permisions: unknown key `permisions`; did you mean `permissions`?",
        ),
        (CONFIG, r#"{"permissions": {"tools": {"t": "Deny"}}}"#, "did you mean `deny`?"),
        (CONFIG, r#"{"permissions": {"tools": {"t": {"secret": ["k"]}}}}"#, "did you mean `secrets`?"),
        (CONFIG, r#"{"permissions": {"tools": {"t": "deny", "t": "allow"}}}"#, "`t` is given twice"),
        (CONFIG, r#"{"permissions": {"tools": {"t": {"net": "a.test"}}}}"#, "expected a list"),
        (CONFIG, r#"{"limits": {"timeoutMs": 0}}"#, "limits.timeoutMs: expected a number from 1"),
        (CONFIG, r#"{"providers": {"p": {"match": "${env:PATH}"}}}"#, "`${env:PATH}` is not an http or https URL"),
        (CONFIG, r#"{"servers": {"s": {"url": "${secrets:k}"}}}"#, "`${secrets:` is unknown"),
        (CONFIG, r#"{"servers": {"s": {"type": "stdio"}}}"#, "has a `command`"),
        (CONFIG, "[]", "expected an object"),
        (CONFIG, &deep, "nesting"),
        ("opencode.json", r#"{"a": "{env:PATH}" "permission": "deny"}"#, "line 1"),
        ("opencode.json", r#"{"Permission": "deny"}"#, "did you mean `permission`?"),
        ("opencode.json", r#"{"permission": {"t": false}}"#, "expected `allow`, `ask` or `deny`"),
        (
            ".kition/permissions.json",
            r#"{"tools": {"t": {"rules": [{"command_matches": "(", "decision": "deny"}]}}}"#,
            "unclosed group",
        ),
        (".kition/hooks.json", r#"{"PreTollUse": []}"#, "did you mean `PreToolUse`?"),
    ] {
        let fixture = Fixture::new();
        let refusal = fixture.write(file, text).policy().refusal_reason("t").unwrap_or_default();
        assert!(refusal.contains(file) && refusal.contains(cause), "expected {cause}: {refusal}");
        assert!(!refusal.contains(&std::env::var("PATH").unwrap()));
    }
}

#[test]
fn servers_come_from_every_format_with_their_own_substitutions() {
    let fixture = Fixture::new();
    fixture.write("token.txt", " t \n").write(
        "opencode.json",
        r#"{"mcp": {
            "one": {"type": "local", "command": ["x", "{env:X}", "{env:UNSET}", "{file:token.txt}", "$X"]},
            "mine": {"type": "local", "command": ["/bin/toolhost", "--root", ".", "serve"]},
            "off": {"type": "remote", "url": "http://a.test", "enabled": false},
            "bad": {"type": "local", "command": 3},
            "servers": {"two": {"type": "remote", "url": "http://a.test", "timeout": {"execution": 5}}}}}"#,
    );
    fixture.write(
        ".kition/mcp.json",
        r#"{"servers": {"three": {"type": "sse", "url": "http://a.test"}}, "mcpServers": {
            "four": {"transport": "stdio", "command": "x", "args": ["$X/", "${UNSET:-f}", "${kition:secret:k}", "$5"]}}}"#,
    );
    fixture
        .write(CONFIG, r#"{"servers": {"five": {"command": "x", "args": ["${env:UNSET}", "$${env:X}", "${X:-y}"]}}}"#);
    let policy = fixture.trusted();
    let servers = &policy.config().servers;
    assert_eq!(Vec::from_iter(servers.keys()), ["one", "two", "three", "four", "five"]);
    assert_eq!(arguments(&servers["one"]), ["a\"b", "", "t", "$X"]);
    assert_eq!(arguments(&servers["four"]), ["a\"b/", "f", "<k>", "$5"]);
    assert_eq!(arguments(&servers["five"]), ["the variable UNSET is not set", "${env:X}", "${X:-y}"]);
    let prefers_sse =
        |name: &str| matches!(&servers[name].kind, crate::ServerKind::Remote(remote) if remote.prefers_sse);
    assert_eq!((servers["two"].timeout_ms, prefers_sse("two"), prefers_sse("three")), (Some(5), false, true));
    assert!(policy.problems()[0].message.contains("mcp.bad.command") && policy.refusal_reason("t").is_none());
}

#[test]
fn a_project_switches_a_server_off_at_once_and_on_with_trust() {
    let fixture = Fixture::new();
    fixture.write(USER_CONFIG, r#"{"servers": {"a": {"command": "x"}, "b": {"command": "x", "enabled": false}}}"#);
    fixture.write("opencode.json", r#"{"mcp": {"a": {"enabled": false}, "b": {"enabled": true}}}"#);
    assert!(fixture.policy().config().servers.is_empty());
    assert_eq!(Vec::from_iter(fixture.trusted().config().servers.keys()), ["b"]);
}

#[test]
fn command_hooks_run_the_projects_first() {
    let fixture = Fixture::new();
    fixture.write("~/.kition/hooks.json", r#"{"post_tool_use": {"*": "last.sh"}}"#).write("last.sh", "");
    fixture.write(
        ".kition/hooks.json",
        r#"{"hooks": {"Stop": 1, "PreToolUse": [{"matcher": "Save|mcp:docs:*", "hooks": [
            {"type": "command", "command": "one", "timeout_ms": 5}, {"type": "command", "command": "two"}]}]}}"#,
    );
    let policy = fixture.trusted();
    let hooks = &policy.config().command_hooks;
    let last = fixture.path("~/last.sh");
    assert_eq!(Vec::from_iter(hooks.iter().map(|hook| hook.command.as_str())), ["one", "two", last.to_str().unwrap()]);
    assert_eq!((hooks[0].event, hooks[0].timeout_ms, hooks[2].event), (HookEvent::Before, 5, HookEvent::After));
    assert_eq!(["save", "docs_search", "saver"].map(|name| hooks[0].matches(name)), [true, true, false]);
}

#[test]
fn the_published_schema_is_the_generated_one() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/config.schema.json");
    let generated = format!("{:#}\n", config_schema());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        write_atomic(&file, generated.as_bytes()).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == generated, "run this test again with UPDATE_SCHEMA=1");
}
