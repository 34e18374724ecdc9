//! npm packages install by themselves, from a registry on loopback.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Client, Project, Registry, eventually, repository};

fn project_using(registry: &str, dependencies: Value) -> Project {
    let mut project = Project::new();
    project.set("npm_config_registry", registry);
    depend_on(&project, dependencies);
    project
}

fn depend_on(project: &Project, dependencies: Value) {
    project.write(".toolhost/package.json", json!({ "dependencies": dependencies }).to_string());
}

fn registry() -> Registry {
    let registry = Registry::start();
    registry.publish("leaf", "1.0.0", json!({}));
    registry.publish("leaf", "2.0.0", json!({}));
    registry
}

#[test]
fn shescape_is_declared_only_beside_the_tool_folder() {
    let (registry, installed) = (Registry::start(), repository().join("tests/node_modules"));
    for package in ["shescape", "shescape/node_modules/which", "shescape/node_modules/isexe", "which", "isexe"] {
        if installed.join(package).exists() {
            registry.publish_folder(&installed.join(package));
        }
    }
    let mut project = Project::new();
    project.set("npm_config_registry", &registry.url);
    project.write(".opencode/package.json", r#"{"dependencies": {"@opencode-ai/plugin": "1.0.0", "shescape": "^2"}}"#);
    project.write(
        ".opencode/tools/quote.ts",
        r#"import { tool } from "@opencode-ai/plugin";
import { Shescape } from "shescape";
export default tool({
  description: "Escapes a word",
  args: { word: tool.schema.string() },
  execute: ({ word }) => new Shescape({ shell: false }).escape(word),
});"#,
    );
    let run = project.call("quote", json!({ "word": "--force" }));
    assert_eq!(run.ok(), "force");
    assert!(run.stderr.contains("Installed shescape@2") && run.stderr.lines().count() == 2, "{run:?}");
    assert!(project.read(".opencode/toolhost.lock").contains("shescape@2"));

    let requests = registry.requests().len();
    assert_eq!(project.call("quote", json!({ "word": "again" })).ok(), "again");
    assert_eq!(registry.requests().len(), requests);
}

#[test]
fn a_silent_registry_holds_up_only_the_tools_that_need_it() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = project_using(&format!("http://{}", silent.local_addr().unwrap()), json!({ "leaf": "1" }));
    project.tool("needy", "import leaf from 'leaf';", "return leaf;").tool("plain", "", "return 'served';");
    project.run(&["allow", "*"]).ok();

    let mut client = Client::start(&project);
    let _held_open = silent.accept().unwrap();
    assert_eq!(client.names(), ["plain"]);
    assert_eq!(client.text("plain", json!({})), "served");
    assert_eq!(project.call("plain", json!({})).ok(), "served");
}

#[test]
fn a_preinstall_script_never_runs() {
    let registry = registry();
    let project = project_using(&registry.url, json!({}));
    let marker = project.base.join("ran");
    let scripts = json!({ "preinstall": format!("touch {}", marker.display()) });
    project.write(".toolhost/package.json", json!({ "scripts": scripts, "dependencies": { "leaf": "1" } }).to_string());
    project.tool("needy", "import leaf from 'leaf';", "return leaf;");
    assert_eq!(project.call("needy", json!({})).ok(), "leaf@1.0.0");
    assert!(!marker.exists());
}

#[test]
fn a_running_server_follows_package_json() {
    let registry = registry();
    let project = project_using(&registry.url, json!({}));
    project.tool("needy", "import leaf from 'leaf';", "return leaf;").run(&["allow", "*"]).ok();
    let mut client = Client::start(&project);
    assert!(client.names().is_empty());
    for version in ["1.0.0", "2.0.0"] {
        depend_on(&project, json!({ "leaf": version }));
        let call = json!({ "name": "needy", "arguments": {} });
        eventually("the new version serves", || {
            let id = client.send("tools/call", call.clone());
            (client.response(id)["result"]["content"][0]["text"] == format!("leaf@{version}")).then_some(())
        });
    }
}

#[test]
fn a_package_that_only_a_call_imports_is_installed_and_kept_current() {
    let registry = registry();
    let project = project_using(&registry.url, json!({ "leaf": "1" }));
    project.tool("lazy", "", "return (await import('leaf')).default;");
    assert_eq!(project.call("lazy", json!({})).ok(), "leaf@1.0.0");
    depend_on(&project, json!({ "leaf": "2" }));
    assert_eq!(project.call("lazy", json!({})).ok(), "leaf@2.0.0");
    std::fs::remove_dir_all(project.root.join(".toolhost/node_modules")).unwrap();
    assert_eq!(project.call("lazy", json!({})).ok(), "leaf@2.0.0");
}

#[test]
fn a_package_that_cannot_be_had_fails_its_own_tool_until_it_can() {
    let registry = registry();
    let project = project_using(&registry.url, json!({ "leaf": "1", "late": "1" }));
    project.tool("good", "import leaf from 'leaf';", "return leaf;").tool(
        "bad",
        "import late from 'late';",
        "return late;",
    );
    let listed = project.run(&["list", "--json"]).json();
    assert_eq!(listed["tools"][0]["name"], "good");
    assert_eq!(listed["errors"][0]["source"], ".toolhost/tools/bad.ts");
    assert!(listed["errors"][0]["message"].as_str().unwrap().contains("cannot install `late`"), "{listed}");

    registry.publish("late", "1.0.0", json!({}));
    assert_eq!(project.call("bad", json!({})).ok(), "late@1.0.0");
}

#[test]
fn a_projects_npmrc_waits_for_trust() {
    let (usual, theirs) = (Registry::start(), registry());
    let project = Project::new();
    std::fs::write(project.home.join(".npmrc"), format!("registry={}\n", usual.url)).unwrap();
    project.write(".toolhost/.npmrc", format!("registry={}\n", theirs.url));
    depend_on(&project, json!({ "leaf": "1" }));
    project.tool("needy", "import leaf from 'leaf';", "return leaf;");

    assert_ne!(project.call("needy", json!({})).code, 0);
    assert!(theirs.requests().is_empty() && !usual.requests().is_empty());
    project.run(&["trust", "--yes"]).ok();
    assert_eq!(project.call("needy", json!({})).ok(), "leaf@1.0.0");
}

#[test]
fn a_packages_programs_are_linked_while_it_is_installed() {
    let registry = registry();
    let commands = json!({ "tidy": "./index.js", "../astray": "index.js", "outside": "../../package.json" });
    registry.publish("@team/tidy", "1.0.0", json!({ "bin": commands }));
    let project = project_using(&registry.url, json!({ "@team/tidy": "1" }));
    project.tool("t", "import tidy from '@team/tidy';", "return tidy;").call("t", json!({})).ok();
    let modules = project.root.join(".toolhost/node_modules");
    let linked = || modules.join(".bin").read_dir().unwrap().map(|link| link.unwrap().file_name()).collect::<Vec<_>>();
    assert_eq!(linked(), ["tidy"]);
    assert!(project.read(".toolhost/node_modules/.bin/tidy").contains("@team/tidy@1.0.0"));
    assert!(project.program("test").arg("-x").arg(modules.join(".bin/tidy")).status().unwrap().success());
    assert!(!modules.join("astray").exists());

    depend_on(&project, json!({ "leaf": "1" }));
    project.tool("t", "import leaf from 'leaf';", "return leaf;").call("t", json!({})).ok();
    assert!(linked().is_empty());
}

#[test]
fn package_json_may_have_a_byte_order_mark_and_a_fault_in_it_is_placed() {
    let registry = registry();
    let project = project_using(&registry.url, json!({}));
    project.tool("t", "import leaf from 'leaf';", "return leaf + require('leaf');");
    project.write(".toolhost/package.json", "\u{feff}{\"dependencies\": {\"leaf\": \"1\"}}\r\n");
    assert_eq!(project.call("t", json!({})).ok(), "leaf@1.0.0leaf@1.0.0");
    project.write(".toolhost/package.json", "{\n\"dependencies\": {\"leaf\" \"1\"}}");
    assert!(project.call("t", json!({})).stderr.contains("at line 2"));
}

#[test]
fn a_server_installs_again_after_node_modules_is_deleted() {
    let registry = registry();
    let project = project_using(&registry.url, json!({ "leaf": "1" }));
    project.tool("t", "import leaf from 'leaf';", "return leaf;").run(&["allow", "*"]).ok();
    let mut client = Client::start(&project);
    assert_eq!(client.text("t", json!({})), "leaf@1.0.0");
    std::fs::remove_dir_all(project.root.join(".toolhost/node_modules")).unwrap();
    eventually("it is back", || project.root.join(".toolhost/node_modules/leaf/index.js").exists().then_some(()));
    assert_eq!(client.text("t", json!({})), "leaf@1.0.0");
}

#[test]
fn a_private_scope_in_the_roots_npmrc_is_never_looked_up_elsewhere() {
    let (usual, private) = (registry(), Registry::start());
    usual.publish("@team/leaf", "1.9.0", json!({}));
    private.publish("@team/leaf", "1.0.0", json!({}));
    let project = project_using(&usual.url, json!({ "@team/leaf": "1" }));
    project.write(".npmrc", format!("\u{feff}; ours\r\n@team:registry={}\r\n", private.url));
    project.tool("t", "import leaf from '@team/leaf';", "return leaf;");
    let refused = project.call("t", json!({}));
    assert!(refused.code != 0 && refused.stderr.contains("run `toolhost trust` to use it"), "{refused:?}");
    assert!(private.requests().is_empty());
    project.run(&["trust", "--yes"]).ok();
    assert_eq!(project.call("t", json!({})).ok(), "@team/leaf@1.0.0");
    assert!(usual.requests().is_empty());
}

#[test]
fn a_running_server_installs_a_repository_once_it_is_trusted() {
    let registry = registry();
    let project = project_using(&registry.url, json!({}));
    project.write("../theirs/package.json", r#"{"dependencies": {"leaf": "1"}}"#);
    project.write("../theirs/index.js", "module.exports = `over ${require('leaf')}`");
    let commit = "cd ../theirs && git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm a";
    assert!(project.program("sh").args(["-c", commit]).status().unwrap().success());
    depend_on(&project, json!({ "theirs": format!("git+file://{}/theirs", project.base.display()) }));
    project.tool("t", "import theirs from 'theirs';", "return theirs;").run(&["allow", "*"]).ok();
    assert!(project.call("t", json!({})).stderr.contains("waits for `toolhost trust`"));
    let mut client = Client::start(&project);
    assert!(client.names().is_empty() && !project.root.join(".toolhost/node_modules/theirs").exists());
    project.run(&["trust", "--yes"]).ok();
    eventually("it is listed", || (client.names() == ["t"]).then_some(()));
    assert_eq!(client.text("t", json!({})), "over leaf@1.0.0");
}

#[test]
fn a_linked_folder_is_live_and_gets_its_own_dependencies() {
    let registry = registry();
    let project = project_using(&registry.url, json!({ "modern": "file:../libs/modern", "old": "../libs/old" }));
    project.write("libs/modern/package.json", r#"{"main": "main.ts", "dependencies": {"leaf": "1"}}"#);
    project.write("libs/old/package.json", r#"{"dependencies": {"twig": "npm:leaf@2"}}"#);
    project.write("libs/old/index.js", "module.exports = require('twig')");
    project.tool("t", "import modern from 'modern'; import old from 'old';", "return `${modern} ${old}`;");
    for edit in ["first", "second"] {
        project.write(
            "libs/modern/main.ts",
            format!("import leaf from 'leaf'; export default `{edit} ${{leaf as string}}`"),
        );
        assert_eq!(project.call("t", json!({})).ok(), format!("{edit} leaf@1.0.0 leaf@2.0.0"));
    }
    assert!(!project.root.join("libs/modern/node_modules").exists());
}

#[test]
fn a_tarball_in_the_project_needs_no_trust() {
    let registry = registry();
    let project = project_using(&registry.url, json!({ "leaf": "file:../vendor/leaf.tgz" }));
    project.write("vendor/leaf.tgz", registry.body("/leaf/-/leaf-1.0.0.tgz"));
    assert_eq!(project.tool("t", "import leaf from 'leaf';", "return leaf;").call("t", json!({})).ok(), "leaf@1.0.0");
    assert!(registry.requests().is_empty());
}
