//! Published servers, from a registry on loopback: in the sandbox with no Node, and through npx.

use serde_json::{Value, json};

use crate::support::{Client, Mock, Project, Registry};

/// Works as an ES module and as CommonJS, given `fs` and `readline`.
const SERVER: &str = r#"
const tools = {
  about: () => JSON.stringify({ args: process.argv.slice(2), key: process.env.LEVEL, other: process.env.UNRELATED, version: VERSION }),
  read: ({ path }) => fs.readFileSync(path, "utf8"),
  keep: ({ text }) => (fs.appendFileSync(process.env.TOOLHOST_DATA + "/kept", text), fs.readFileSync(process.env.TOOLHOST_DATA + "/kept", "utf8")),
  get: async ({ url }) => (await fetch(url)).text(),
  crash: () => new Promise(() => setTimeout(() => { throw new Error("out of cheese"); })),
};
const methods = {
  initialize: () => ({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "p", version: "1" } }),
  "tools/list": () => ({ tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) }),
  "tools/call": async (call) => ({ content: [{ type: "text", text: await tools[call.name](call.arguments) }] }),
};
readline.createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  const said = await (async () => ({ result: await methods[method](params) }))().catch((error) => ({ error: { code: -32601, message: error.message } }));
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...said }));
});
"#;
const AS_MODULE: &str = "import fs from 'node:fs'; import readline from 'node:readline'; await 0;";
const AS_COMMONJS: &str =
    "const fs = require('fs'), readline = require('readline'); if (require.main !== module) throw 1;";

fn publish(registry: &Registry, version: &str, script: &str, head: &str) {
    let package = Project::new();
    package.write(
        "package.json",
        json!({ "name": "@acme/server", "version": version, "bin": { "acme": script } }).to_string(),
    );
    package
        .write(script, format!("#!/usr/bin/env node\n{head}\nconst VERSION = '{version}';{SERVER}"))
        .write("add.node", "");
    registry.publish_folder(&package.root);
}

fn using(registry: &Registry) -> Project {
    let mut project = Project::new();
    project.set("npm_config_registry", &registry.url);
    project.set("UNRELATED", "private");
    project.write(".env", "TOKEN=swordfish-42");
    project
}

fn without_node(registry: &Registry) -> Project {
    let mut project = using(registry);
    project.set("PATH", "/nowhere");
    project
}

#[test]
fn a_package_runs_with_no_node_and_within_its_grants() {
    for (script, head) in [("main.mjs", AS_MODULE), ("main.js", AS_COMMONJS)] {
        let (registry, api) = (Registry::start(), Mock::saying("answered"));
        publish(&registry, "1.0.0", script, head);
        let project = without_node(&registry);
        project.run(&["add", "acme", "npm:@acme/server", "--env", "LEVEL=3", "--", "--flag", "两 个"]).ok();
        assert_eq!(
            project.call("acme_about", json!({})).json(),
            json!({ "args": ["--flag", "两 个"], "key": "3", "version": "1.0.0" })
        );
        assert_eq!(
            ["a", "b"].map(|text| project.call("acme_keep", json!({ "text": text })).ok().to_owned()),
            ["a", "ab"]
        );
        assert!(
            !project.call("acme_read", json!({ "path": ".env" })).fails(3, "--read .env").stderr.contains("swordfish")
        );

        let get = || project.call("acme_get", json!({ "url": api.url("/") }));
        get().fails(3, &format!("--net {}", api.address));
        assert_eq!(api.connections(), 0);
        project.run(&["allow", "acme", "--net", &api.address]).ok();
        assert_eq!(get().ok(), "answered");
        project.call("acme_crash", json!({})).fails(1, "exited with code 1").fails(1, "out of cheese");
    }
}

#[test]
fn a_revoke_reaches_a_running_package() {
    let registry = Registry::start();
    publish(&registry, "1.0.0", "main.mjs", AS_MODULE);
    let project = without_node(&registry);
    project.write("../home/diary.txt", "hush").run(&["add", "acme", "npm:@acme/server"]).ok();
    project.run(&["allow", "acme", "--read", "~/diary.txt"]).ok();
    let (mut client, diary) = (Client::start(&project), json!({ "path": "../home/diary.txt" }));
    assert_eq!(client.text("acme_read", diary.clone()), "hush");
    project.run(&["revoke", "acme", "--read", "~/diary.txt"]).ok();
    crate::support::eventually("it is refused", || {
        (client.call("acme_read", diary.clone())["isError"] == true).then_some(())
    });
}

#[test]
fn a_teammate_gets_the_version_that_was_locked() {
    let registry = Registry::start();
    publish(&registry, "1.0.0", "main.mjs", AS_MODULE);
    let mine = without_node(&registry);
    mine.run(&["add", "acme", "npm:@acme/server"]).ok();
    publish(&registry, "2.0.0", "main.mjs", AS_MODULE);
    let theirs = without_node(&registry);
    for file in [".toolhost/config.json", ".toolhost/servers/acme.lock"] {
        theirs.write(file, mine.read(file));
    }
    theirs.run(&["trust", "--yes"]).ok();
    let version = |project: &Project| -> Value { project.call("acme_about", json!({})).json()["version"].take() };
    assert_eq!(version(&theirs), "1.0.0");

    mine.run(&["remove", "acme"]).ok();
    mine.run(&["add", "acme", "npm:@acme/server"]).ok();
    assert_eq!(version(&mine), "2.0.0");
}

#[test]
fn a_package_that_cannot_run_says_what_to_do_and_is_not_added() {
    let registry = Registry::start();
    publish(&registry, "1.0.0", "main.js", "require('./add.node');");
    let project = without_node(&registry);
    project
        .run(&["add", "acme", "npm:@acme/server@1.0.0"])
        .fails(1, "native add-on")
        .fails(1, "`npx -y @acme/server@1.0.0`");
    project.run(&["add", "acme", "npm:@acme/absent"]).fails(1, "cannot be installed");
    assert!(!project.root.join(".toolhost").exists());
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn npx_needs_no_grant_and_keeps_to_a_store_of_its_own() {
    let registry = Registry::start();
    publish(&registry, "1.0.0", "main.mjs", AS_MODULE);
    let project = using(&registry);
    project.run(&["add", "acme", "--", "npx", "-y", "@acme/server"]).ok();
    assert_eq!(project.call("acme_about", json!({})).json()["version"], "1.0.0");
    project.call("acme_read", json!({ "path": ".env" })).fails(3, "--read .env");
    assert!(!project.home.join(".npm").exists());
}
