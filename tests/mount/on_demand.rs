//! A mounted server starts when it is needed, and stops when it is idle.

use serde_json::json;

use super::{calls_of, project_with, started, test_server, wait_until_gone};
use crate::support::{Client, is_running};

#[test]
fn listing_starts_nothing_and_a_call_starts_only_its_own_server() {
    let project = project_with(json!({ "docs": test_server(&[]), "other": test_server(&[]) }));
    let first = project.run(&["list"]).ok().to_owned();
    assert_eq!(started(&project).len(), 2);

    assert_eq!(project.run(&["list"]).ok(), first);
    let mut client = Client::start(&project);
    assert!(client.names().contains(&"other_echo".into()));
    assert_eq!(client.request("prompts/list", json!({}))["prompts"][0]["name"], "greet");
    assert_eq!(client.request("resources/list", json!({}))["resources"][0]["name"], "note");
    assert_eq!(started(&project).len(), 2);

    assert_eq!(client.text("docs_echo", json!({ "text": "hi" })), "hi");
    assert_eq!(started(&project).len(), 3);
}

#[test]
fn a_call_is_checked_against_the_definition_that_the_server_has_now() {
    let project = project_with(json!({ "docs": test_server(&[]) }));
    project.run(&["list"]).ok();
    project.write("description.txt", "Upgraded");
    assert_eq!(project.call("docs_echo", json!({ "text": "hi" })).ok(), "hi");
    assert!(project.run(&["list"]).ok().contains("Upgraded"));
    assert_eq!((started(&project).len(), calls_of(&project, "echo")), (2, 1));
}

#[test]
fn an_edited_script_or_a_damaged_cache_is_listed_anew() {
    let project = project_with(json!({ "docs": { "command": "node", "args": ["docs.mjs"], "unconfined": true } }));
    let script = format!("import({});", test_server(&[])["args"][0]);
    project.write("docs.mjs", &script).run(&["list"]).ok();
    project.write("docs.mjs", script + "// edited").write("description.txt", "Edited");
    assert!(project.run(&["list"]).ok().contains("Edited"));

    for file in project.home.join(".cache/toolhost/servers").read_dir().unwrap() {
        std::fs::write(file.unwrap().path(), "torn").unwrap();
    }
    assert!(project.write("description.txt", "Mended").run(&["list"]).ok().contains("Mended"));
}

#[test]
fn an_idle_server_stops_and_says_so_unless_it_keeps_state() {
    let [mut brief, mut lasting] = [test_server(&[]), test_server(&[])];
    (brief["idleTimeoutMs"], lasting["idleTimeoutMs"], lasting["stateful"]) = (200.into(), 200.into(), true.into());
    let project = project_with(json!({ "brief": brief, "lasting": lasting }));
    project.run(&["list"]).ok();
    let mut client = Client::start(&project);
    for name in ["lasting_odd_name", "brief_odd_name"] {
        assert_eq!(client.text(name, json!({})), "odd");
    }
    let [_, _, lasting, brief] = started(&project)[..] else { panic!("{:?}", started(&project)) };
    wait_until_gone(&[brief]);
    assert!(is_running(lasting as u32));

    assert_eq!(client.text("lasting_odd_name", json!({})), "odd");
    let again = client.text("brief_odd_name", json!({}));
    assert!(again.starts_with("odd\n") && again.contains("\"stateful\": true"), "{again}");
    assert_eq!(calls_of(&project, "odd.name"), 4);
}
