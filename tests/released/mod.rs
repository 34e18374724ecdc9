//! Everything that release 0.1.0 stored can still be read. `make` wrote `stored` with that release; never edit it.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Client, Project, Registry, repository};

/// Grants and trust are bound to absolute paths, so the files work only here.
const BASE: &str = "/tmp/toolhost-0.1.0";

/// A copy of the stored files at `BASE`, which is removed on drop.
struct Restored {
    project: Project,
    /// Makes concurrent runs of this test take turns, since they share `BASE`.
    _lock: File,
}

impl Restored {
    fn new() -> Self {
        let lock = File::open("/tmp").unwrap();
        lock.lock().unwrap();
        fs::remove_dir_all(BASE).ok();
        let mut project = Project::new();
        let stored = repository().join("tests/released/stored");
        assert!(project.program("cp").arg("-R").arg(stored).arg(BASE).status().unwrap().success());
        (project.root, project.home) = (Path::new(BASE).join("project"), Path::new(BASE).join("home"));
        Self { project, _lock: lock }
    }
}

impl Drop for Restored {
    fn drop(&mut self) {
        fs::remove_dir_all(BASE).ok();
    }
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn everything_that_the_release_stored_opens_whole() {
    let restored = &mut Restored::new();
    the_audit_logs_are_read_as_one(&restored.project);
    answers_trust_and_secrets_hold(&restored.project);
    assert!(restored.project.run(&["test"]).ok().contains("note.writes.json"));
    the_package_lock_chooses_the_version(&mut restored.project);
}

fn the_audit_logs_are_read_as_one(project: &Project) {
    let stored =
        [".toolhost/audit.jsonl.000001", ".toolhost/audit.jsonl", ".kition/audit.jsonl"].map(|log| project.read(log));
    let ended: Vec<_> =
        stored.iter().flat_map(|log| log.lines()).filter(|line| !line.contains(r#""started""#)).collect();
    assert_eq!((ended.len(), project.run(&["audit", "--json"]).ok()), (6, &*ended.join("\n")));
}

fn answers_trust_and_secrets_hold(project: &Project) {
    // A new grant rewrites the store, which must keep every other entry.
    project.run(&["allow", "greet", "--env", "PATH"]).ok();
    let grants = project.run(&["permissions", "note"]);
    for grant in [".env", "notes", "localhost:8080", "git", "make", "APP_*", "LANGUAGE_LEVEL"] {
        assert!(grants.ok().contains(grant), "{grant}: {grants:?}");
    }
    assert_eq!(project.run(&["call", "up_ping"]).ok(), "pong");
    project.run(&["call", "banned"]).fails(3, "denied");

    // This client cannot be asked, so a lost answer would refuse the call.
    let mut client = Client::start(project);
    let calls = [
        ("note", "noted"),
        ("token", "true"),
        ("greet", "hello, hooked"),
        ("packaged", "leaf 1.0.0"),
        ("up_ping", "pong"),
    ];
    for (tool, result) in calls {
        assert_eq!(client.text(tool, json!({})), result);
    }
    let trust = project.run(&["trust"]);
    assert!(trust.code == 0 && !format!("{trust:?}").contains("Waiting"), "{trust:?}");
}

fn the_package_lock_chooses_the_version(project: &mut Project) {
    let lock = project.read(".toolhost/toolhost.lock");
    let locked = &serde_json::from_str::<Value>(&lock).unwrap()["npm"]["leaf@1.0.0"]["integrity"];
    let registry = Registry::start();
    let version = |version: &str| json!({ "version": version, "dist": { "tarball": format!("{}/{version}.tgz", registry.url), "integrity": locked } });
    let versions = json!({ "1.0.0": version("1.0.0"), "1.1.0": version("1.1.0") });
    registry.serve(
        "/leaf",
        json!({ "name": "leaf", "dist-tags": { "latest": "1.1.0" }, "versions": versions }).to_string().into(),
    );
    registry.serve("/1.0.0.tgz", fs::read(Path::new(BASE).join("registry/leaf.tgz")).unwrap());
    project.set("npm_config_registry", &registry.url);

    fs::remove_dir_all(project.root.join(".toolhost/node_modules")).unwrap();
    assert_eq!(project.run(&["call", "packaged"]).ok(), "leaf 1.0.0");
    assert_eq!(project.read(".toolhost/toolhost.lock"), lock);
}
