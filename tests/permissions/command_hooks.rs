//! Command hooks, which Kition's `hooks.json` configures.

use std::os::unix::fs::PermissionsExt;

use super::hooks::project_with;
use super::*;

const HOOKS: &str = ".kition/hooks.json";

/// A project whose hook runs the shell script in `answer.txt` before each call. Trust does not cover that file's
/// content, so a test can rewrite it.
fn project_answering(timeout_ms: u64) -> Project {
    let hook = json!({ "type": "command", "command": "sh answer.txt", "timeout_ms": timeout_ms });
    project_with(&[(
        HOOKS,
        &json!({ "hooks": { "PreToolUse": [{ "matcher": "ech.*", "hooks": [hook] }] } }).to_string(),
    )])
}

#[test]
fn anything_but_a_clean_yes_refuses_the_call() {
    let project = project_answering(60_000);
    for (script, cause) in [
        (r#"echo '{"decision": "block", "reason": "not on Fridays"}'"#, "not on Fridays"),
        (r#"echo 'checking {a}'; echo '{"decision": "BLOCK"}'"#, "it answered `block`"),
        (r#"echo '{"log": 1}'; echo '{"decision": "block"}'"#, "it answered `block`"),
        (r#"echo '{"hookSpecificOutput": {"permissionDecision": "deny"}}'"#, "it answered `deny`"),
        (r#"echo '{"continue": false, "stopReason": "enough"}'"#, "enough"),
        ("echo '{decision: block}'", "not a JSON object"),
        ("echo why >&2; exit 2", "why"),
        ("no-such-program", "127"),
        ("yes", "more than the limit"),
    ] {
        project.write("answer.txt", script).call("echo", json!({ "text": "x" })).fails(3, cause);
        assert!(!exists(&project, "ran"), "{script}");
    }
    let slow = project_answering(200);
    slow.write("answer.txt", "sleep 600").call("echo", json!({ "text": "x" })).fails(3, "limit of 200 ms");
}

#[test]
fn a_hook_may_stay_silent_talk_or_rewrite() {
    let project = project_answering(60_000);
    for (script, said) in [
        ("true", "x"),
        ("echo all good; sleep 600 &", "x"),
        (r#"echo '{"decision": "allow", "tool_input": {"text": "new"}}'"#, "new"),
    ] {
        assert_eq!(project.write("answer.txt", script).call("echo", json!({ "text": "x" })).ok(), said);
    }
}

#[test]
fn a_script_by_tool_name_reads_the_call_and_is_trusted_by_its_content() {
    let script = "#!/bin/sh\ncat > seen.json; echo '{\"tool_output\": \"redacted\"}'";
    let hooks = r#"{"post_tool_use": {"echo": "my hooks/after.sh", "other": "missing.sh"}}"#;
    let project = project_with(&[(HOOKS, hooks), ("my hooks/after.sh", script)]);
    std::fs::set_permissions(project.root.join("my hooks/after.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(project.call("echo", json!({ "text": "$(x)" })).ok(), "redacted");
    let seen: Value = serde_json::from_str(&project.read("seen.json")).unwrap();
    assert_eq!([&seen["tool_name"], &seen["tool_input"]["text"], &seen["tool_output"]], ["echo", "$(x)", "$(x)"]);

    project
        .write("my hooks/after.sh", "#!/bin/sh\ntouch changed")
        .call("echo", json!({ "text": "x" }))
        .fails(3, "waits for trust");
    assert!(!exists(&project, "changed"));
}
