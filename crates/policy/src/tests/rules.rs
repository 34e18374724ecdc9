//! Which rule decides a call.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, json};

use super::*;
use CallAction::*;

#[test]
fn in_our_file_the_most_exact_name_decides_and_every_match_grants() {
    let fixture = Fixture::new();
    fixture.write(
        CONFIG,
        r#"{"permissions": {"tools": {
            "jira_delete": "deny", "jira_*": {"default": "allow", "net": ["a.test"]}, "*": "ask",
            "jira_get": {"network.fetch": ["b.test"]},
        }}}"#,
    );
    let policy = fixture.trusted();
    assert_eq!(
        ["jira_delete", "jira_get", "other"].map(|name| fixture.action(&policy, name)),
        [Deny, Allow, AskAlways]
    );
    let source = fixture.project_tool("jira");
    assert_eq!(policy.call_rule(&source, "jira_get").reason, ".toolhost/config.json says to allow calls of `jira_*`");
    let expected = [fixture.need("net", "a.test"), fixture.need("net", "b.test")];
    assert_eq!(policy.grants(&source, &["jira_get".into()]), expected.into_iter().collect());
    assert!(policy.grants(&source, &[]).is_empty());
}

#[test]
fn opencode_rules_are_read_in_all_three_shapes() {
    let fixture = Fixture::new();
    fixture.write(
        "opencode.jsonc",
        r#"{"tools": {"old": false, "back": false},
            "permission": {"back": "ask", "edit": "deny", "bash": {"*": "deny", "git *": "allow"}},
            "permissions": [{"action": "new_*", "resource": "*", "effect": "deny"}]}"#,
    );
    let policy = fixture.trusted();
    let actions = ["old", "back", "write", "bash", "new_x", "other"].map(|name| fixture.action(&policy, name));
    assert_eq!(actions, [Deny, AskAlways, Deny, AskAlways, Deny, AskOnce]);
    let source = fixture.project_tool("bash");
    let asked =
        |patterns: &[&str]| policy.ask_rule(&source, "bash", &Vec::from_iter(patterns.iter().map(|p| p.to_string())));
    assert_eq!(
        [asked(&["git"]).action, asked(&["git log"]).action, asked(&["git log", "rm"]).action],
        [Allow, Allow, Deny]
    );
    assert!(policy.grants(&source, &["bash".into()]).is_empty());
}

#[test]
fn opencode_rules_know_our_tools_by_the_names_that_opencode_gives_them() {
    let actions = |config: serde_json::Value| {
        let fixture = Fixture::new();
        fixture.write("opencode.json", config.to_string());
        [fixture.policy(), fixture.trusted()].map(|policy| ["t", "u"].map(|name| fixture.action(&policy, name)))
    };
    assert_eq!(actions(json!({ "permission": "ask" })), [[AskOnce; 2]; 2]);
    assert_eq!(actions(json!({ "permission": { "*": "ask", "toolhost_*": "allow" } })), [[AskOnce; 2], [Allow; 2]]);
    assert_eq!(
        actions(json!({ "permission": { "*": "deny", "toolhost_t": "allow" } })),
        [[AskOnce, Deny], [Allow, Deny]]
    );
    assert_eq!(actions(json!({ "permission": { "*": "deny", "toolhost_t": "ask" } })), [[AskOnce, Deny]; 2]);
    assert_eq!(actions(json!({ "permission": { "toolhost_t": "deny", "u": "ask" } })), [[Deny, AskAlways]; 2]);
    let for_one_agent =
        json!({ "tools": { "toolhost_*": false }, "agent": { "a": { "tools": { "toolhost_t": true } } } });
    assert_eq!(actions(for_one_agent), [[AskOnce, Deny]; 2]);

    let fixture = Fixture::new();
    fixture.write("~/.config/opencode/opencode.json", r#"{"permission": {"*": "deny", "toolhost_*": "allow"}}"#);
    assert_eq!(fixture.action(&fixture.policy(), "t"), AskOnce, "it lifts the denial, and allows no project's tool");
    fixture.write("~/.config/opencode/opencode.json", r#"{"permission": "ask"}"#);
    assert_eq!(fixture.policy().ask_rule(&fixture.project_tool("t"), "bash", &[]).action, AskAlways);
}

#[test]
fn kition_rules_look_at_arguments() {
    let fixture = Fixture::new();
    fixture.link("notes/link.md", "private/a.md").write(
        ".kition/permissions.json",
        r#"{"tools": {
            "save": {"default": "deny", "rules": [
                {"path": "notes/**", "decision": "allow"}, {"path": "**/*.key", "decision": "deny"}]},
            "sh": {"default": "allow", "rules": [{"command_matches": "^rm ", "decision": "ask"}]},
            "mcp:docs:*": "deny"}}"#,
    );
    let policy = fixture.trusted();
    let call = |name, arguments| policy.call_rule_for(&fixture.project_tool(name), name, &arguments).action;
    let unknown = policy.call_rule(&fixture.project_tool("save"), "save");
    assert!(unknown.by_arguments && unknown.action != Deny);
    assert_eq!(call("save", json!({"path": "notes/a.md", "text": "x"})), Allow);
    for path in ["notes/../a.md", "notes/a.KEY", "notes/link.md", "/notes/a.md"] {
        assert_eq!(call("save", json!({"path": path})), Deny, "{path}");
    }
    assert_eq!(call("save", json!({"path": "notes/a.md", "destination": "b.md"})), Deny);
    assert_eq!([call("sh", json!({"command": "rm x"})), call("sh", json!({"command": "ls"}))], [AskAlways, Allow]);
    assert_eq!(policy.call_rule(&Source::Server("docs".into()), "docs_search").action, Deny);
    assert_eq!(fixture.action(&policy, "docs_search"), AskOnce);
}

#[test]
fn what_the_person_allows_never_passes_to_a_project_file() {
    let fixture = Fixture::new();
    fixture
        .write(USER_CONFIG, r#"{"permissions": {"tools": {"t": {"default": "allow", "env": ["A"]}, "no": "deny"}}}"#);
    let (global, name) = (fixture.user_tool("t"), String::from("t"));
    fixture.store().allow(&Target::Tool { source: global.clone(), name }, &[fixture.need("env", "B")]).unwrap();
    let policy = fixture.policy();
    assert_eq!((policy.call_rule(&global, "t").action, policy.grants(&global, &[]).iter().count()), (Allow, 2));
    assert_eq!([fixture.action(&policy, "t"), fixture.action(&policy, "no")], [AskOnce, Deny]);
    assert!(policy.grants(&fixture.project_tool("t"), &[]).is_empty());
}

#[test]
fn a_project_lifts_a_denial_only_by_naming_the_tool_with_trust() {
    let fixture = Fixture::new();
    fixture.write(USER_CONFIG, r#"{"permissions": {"tools": {"a": "deny", "b": "deny", "c": "deny"}}}"#);
    fixture.write(CONFIG, r#"{"permissions": {"tools": {"*": "allow", "b": "allow", "c": "ask"}}}"#);
    assert_eq!(["a", "b", "c"].map(|name| fixture.action(&fixture.policy(), name)), [Deny; 3]);
    let policy = fixture.trusted();
    assert_eq!(["a", "b", "c"].map(|name| fixture.action(&policy, name)), [Deny, Allow, Deny]);
}

fn rule_lists() -> impl Strategy<Value = Vec<(String, String)>> {
    prop::collection::btree_map("[ab*]{1,2}", "allow|ask|deny", 0..5).prop_map(Vec::from_iter).prop_shuffle()
}

fn as_object(rules: &[(String, String)]) -> Map<String, serde_json::Value> {
    rules.iter().map(|(name, action)| (name.clone(), json!(action))).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn in_opencode_the_last_match_wins(rules in rule_lists(), name in "[ab]{1,2}") {
        let fixture = Fixture::new();
        fixture.write("~/.config/opencode/opencode.json", json!({"permission": as_object(&rules)}).to_string());
        let fits_prefixed = |pattern| wildcard_matches(pattern, &format!("toolhost_{name}"));
        let expected = match rules.iter().rfind(|(pattern, _)| wildcard_matches(pattern, &name) || fits_prefixed(pattern)) {
            Some((pattern, action)) if action == "ask" && fits_prefixed(pattern) => AskOnce,
            Some((_, action)) if action == "allow" => Allow,
            Some((_, action)) if action == "ask" => AskAlways,
            Some(_) => Deny,
            None => AskOnce,
        };
        prop_assert_eq!(fixture.policy().call_rule(&fixture.user_tool(&name), &name).action, expected);
    }

    #[test]
    fn an_untrusted_project_never_loosens_a_rule(own in rule_lists(), cloned in rule_lists(), name in "[ab]{1,2}") {
        let fixture = Fixture::new();
        let strictness = || fixture.policy().call_rule(&fixture.user_tool(&name), &name).action;
        fixture.write(USER_CONFIG, json!({"permissions": {"tools": as_object(&own)}}).to_string());
        let before = strictness();
        fixture.write(CONFIG, json!({"permissions": {"tools": as_object(&cloned)}}).to_string());
        fixture.write("opencode.json", json!({"permission": as_object(&cloned)}).to_string());
        fixture.write(".kition/permissions.json", json!({"tools": as_object(&cloned)}).to_string());
        prop_assert!(strictness() >= before);
    }
}
