//! Stored answers.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn target(source: &Source, name: &str) -> Target {
    Target::Tool { source: source.clone(), name: name.into() }
}

#[test]
fn calls_belong_to_a_tool_and_grants_to_its_file_in_one_root() {
    let mut fixture = Fixture::new();
    let (source, git) = (fixture.user_tool("math"), fixture.need("run", "git"));
    fixture.store().allow(&target(&source, "math_add"), std::slice::from_ref(&git)).unwrap();
    let policy = fixture.policy();
    assert_eq!(policy.call_rule(&source, "math_add").action, CallAction::Allow);
    assert_eq!(policy.call_rule(&source, "math_multiply").action, CallAction::AskOnce);
    assert_eq!(policy.explain(&source, &[]), [(git, "you allowed it".into(), Some(crate::StoredFor::Source))]);
    assert_eq!(fixture.project.dirs.grants_file().metadata().unwrap().permissions().mode() & 0o777, 0o600);

    fixture.project = Project { root: fixture.path("../other"), ..Project::clone(&fixture.project) }.into();
    assert!(fixture.policy().grants(&source, &[]).is_empty());
}

#[test]
fn the_star_covers_the_tool_folders_of_the_project_only() {
    let fixture = Fixture::new();
    fixture.store().allow(&Target::Folder, &[fixture.need("net", "*")]).unwrap();
    let hook = Source::File { path: fixture.path(".toolhost/hooks/h.ts"), scope: Scope::Project };
    let policy = fixture.policy();
    assert_eq!(fixture.action(&policy, "later"), CallAction::Allow);
    assert!(!policy.grants(&fixture.project_tool("later"), &[]).is_empty());
    for source in [hook, fixture.user_tool("t"), Source::Server("s".into())] {
        assert!(policy.grants(&source, &[]).is_empty(), "{source:?}");
    }
}

#[test]
fn deny_allow_and_revoke_undo_each_other() {
    let fixture = Fixture::new();
    let (store, source) = (fixture.store(), fixture.project_tool("t"));
    let (tool, needs) = (target(&source, "t"), [fixture.need("env", "A"), fixture.need("env", "B")]);
    let state = || (fixture.action(&fixture.policy(), "t"), fixture.policy().grants(&source, &[]).iter().count());
    store.allow(&tool, &needs).unwrap();
    store.deny(&Target::Folder).unwrap();
    assert_eq!(state(), (CallAction::Deny, 2));
    store.allow(&tool, &[]).unwrap();
    store.revoke_need(&tool, &needs[0]).unwrap();
    assert_eq!(state(), (CallAction::Allow, 1));
    store.deny(&tool).unwrap();
    store.allow(&Target::Folder, &[]).unwrap();
    assert_eq!(state(), (CallAction::Deny, 1));
    store.revoke(&tool).unwrap();
    assert_eq!(state(), (CallAction::Allow, 0));
    store.revoke(&Target::Folder).unwrap();
    assert_eq!(state(), (CallAction::AskOnce, 0));
}

#[test]
fn concurrent_changes_all_survive() {
    let fixture = Fixture::new();
    let source = fixture.project_tool("t");
    std::thread::scope(|threads| {
        for index in 0..8 {
            let (store, source) = (fixture.store(), &source);
            threads.spawn(move || store.grant(source, &[Need::Env(format!("V{index}"))]).unwrap());
        }
    });
    assert_eq!(fixture.policy().grants(&source, &[]).iter().count(), 8);
}

#[test]
fn a_damaged_or_newer_store_refuses_calls_and_is_left_alone() {
    for (content, cause) in [("{\"version\": 1, \"proj", "is damaged"), ("{\"version\": 3}", "upgrade toolhost")] {
        let fixture = Fixture::new();
        fixture.write("~/.local/share/toolhost/grants.json", content);
        assert!(fixture.store().allow(&Target::Folder, &[]).unwrap_err().to_string().contains(cause));
        assert!(fixture.policy().refusal_reason("t").unwrap().contains(cause));
        assert_eq!(fs::read_to_string(fixture.project.dirs.grants_file()).unwrap(), content);
    }
}

#[test]
fn a_pinned_definition_notices_a_change() {
    let (fixture, server) = (Fixture::new(), Source::Server("s".into()));
    assert!(!fixture.policy().definition_changed(&server, "s_t", "one"));
    fixture.store().pin_definition(&server, "s_t", "one").unwrap();
    assert_eq!(["one", "two"].map(|hash| fixture.policy().definition_changed(&server, "s_t", hash)), [false, true]);
}
