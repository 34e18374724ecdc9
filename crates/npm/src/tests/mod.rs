//! Tests of the installer against a mock registry, and the helpers that the other test files share.

mod mock;
mod settings;
mod sources;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use deno_npmrc::NpmRegistryUrl;
use serde_json::{Value, json};

use crate::download::download_with;
use crate::install::install_with;
use crate::manifest::installed_version;
use crate::settings::Settings;
use crate::{Error, Install, missing};
use mock::Registry;

struct Project {
    scratch: tempfile::TempDir,
    folder: PathBuf,
}

fn settings(registry: &str) -> Settings {
    settings_with(registry, "", &[])
}

fn settings_with(registry: &str, npmrc: &str, untrusted: &[PathBuf]) -> Settings {
    Settings::new(npmrc, &NpmRegistryUrl { url: registry.parse().unwrap(), from_env: true }, untrusted).unwrap()
}

impl Project {
    fn new(dependencies: Value) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let project = Self { folder: scratch.path().join("my 项目"), scratch };
        project.depend_on(dependencies);
        project
    }

    fn depend_on(&self, dependencies: Value) {
        self.write("package.json", &json!({ "dependencies": dependencies }).to_string());
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.folder.join(path)).unwrap()
    }

    fn request(&self) -> Install {
        Install {
            folder: self.folder.clone(),
            cache: self.scratch.path().join("cache"),
            trust: Default::default(),
            time_limit: Duration::from_secs(60),
            progress: Arc::new(|_| {}),
        }
    }

    fn install(&self, registry: &Registry) -> Result<(), Error> {
        install_with(&settings(&registry.url), &self.request())
    }

    fn missing(&self) -> Vec<String> {
        missing(&self.folder).unwrap()
    }

    /// The version that Node finds by importing each name from the package before it.
    fn resolve(&self, chain: &[&str]) -> Option<String> {
        let import = |from: PathBuf, name: &&str| {
            from.ancestors().find_map(|above| above.join("node_modules").join(name).canonicalize().ok())
        };
        installed_version(&chain.iter().try_fold(self.folder.clone(), import)?)
    }
}

fn registry() -> Registry {
    let registry = Registry::start();
    registry.publish("leaf", "1.0.0", json!({}));
    registry.publish("leaf", "2.0.0", json!({}));
    registry.publish("@acme/branch", "1.0.0", json!({ "dependencies": { "leaf": "^1", "twig": "npm:leaf@2" } }));
    registry
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn installs_scopes_aliases_and_conflicting_versions_where_node_finds_them() {
    let registry = registry();
    let project = Project::new(json!({ "leaf": "latest", "old": "npm:leaf@1", "@acme/branch": "^1" }));
    assert_eq!(project.missing(), ["@acme/branch", "leaf", "old"]);
    project.install(&registry).unwrap();

    assert!(project.missing().is_empty());
    for (chain, version) in [
        (&["leaf"][..], "2.0.0"),
        (&["old"], "1.0.0"),
        (&["@acme/branch", "leaf"], "1.0.0"),
        (&["@acme/branch", "twig"], "2.0.0"),
    ] {
        assert_eq!(project.resolve(chain).as_deref(), Some(version), "{chain:?}");
    }
    assert_eq!(project.read("node_modules/.gitignore"), "*\n");
    assert!(project.read("toolhost.lock").contains("sha512-"));
    assert!(!project.read("toolhost.lock").contains("127.0.0.1"));
}

#[test]
fn a_peer_is_shared_and_a_conflict_is_nested() {
    let registry = registry();
    registry.publish("plugin", "1.0.0", json!({ "peerDependencies": { "leaf": "2" } }));
    registry.publish("trunk", "1.0.0", json!({ "dependencies": { "@acme/branch": "1", "leaf": "2", "trunk": "1" } }));
    let project = Project::new(json!({ "leaf": "2", "plugin": "1", "trunk": "1" }));
    project.install(&registry).unwrap();
    assert!(!project.folder.join("node_modules/plugin/node_modules").exists());
    assert_eq!(project.resolve(&["trunk", "leaf"]).unwrap(), "2.0.0");
    assert_eq!(project.resolve(&["trunk", "@acme/branch", "leaf"]).unwrap(), "1.0.0");
}

#[test]
fn a_peer_that_nobody_lists_is_installed_once() {
    let registry = registry();
    registry.publish("zod", "3.0.0", json!({}));
    registry.publish("plugin", "1.0.0", json!({ "peerDependencies": { "leaf": "2", "zod": "3" } }));
    registry.publish("preset", "1.0.0", json!({ "dependencies": { "plugin": "1", "leaf": "2" } }));
    let project = Project::new(json!({ "plugin": "1", "preset": "1" }));
    project.install(&registry).unwrap();
    assert_eq!(project.resolve(&["leaf"]).unwrap(), "2.0.0");
    assert!(project.missing().is_empty());
    for dependent in ["plugin", "preset"] {
        assert!(!project.folder.join("node_modules").join(dependent).join("node_modules/leaf").exists());
    }
    assert_eq!((project.resolve(&["zod"]), project.resolve(&["plugin", "zod"])), (None, Some("3.0.0".into())));

    project.depend_on(json!({ "@acme/branch": "1" }));
    project.install(&registry).unwrap();
    assert_eq!(project.resolve(&["leaf"]), None);
}

#[test]
fn optional_dependencies_that_cannot_be_had_are_left_out() {
    let registry = registry();
    registry.publish("torn", "1.0.0", json!({}));
    registry.serve("/torn/-/torn-1.0.0.tgz", b"altered".into());
    let optional = json!({ "unpublished": "1", "leaf": "9", "torn": "1", "twig": "npm:leaf@2" });
    registry.publish("trunk", "1.0.0", json!({ "optionalDependencies": optional }));
    let manifest = json!({ "dependencies": { "trunk": "1" }, "optionalDependencies": { "gone": "1" } }).to_string();
    let (first, clone) = (Project::new(json!({})), Project::new(json!({})));
    for project in [&first, &clone] {
        project.write("package.json", &manifest);
        project.install(&registry).unwrap();
        assert!(project.missing().is_empty());
        let found = ["twig", "leaf", "torn"].map(|name| project.resolve(&["trunk", name]));
        assert_eq!(found, [Some("2.0.0".into()), None, None]);
        clone.write("toolhost.lock", &first.read("toolhost.lock"));
    }

    registry.publish("needy", "1.0.0", json!({ "dependencies": { "unpublished": "1" } }));
    let error = Project::new(json!({ "needy": "1" })).install(&registry).unwrap_err();
    assert!(error.to_string().contains("'unpublished' does not exist"), "{error}");
}

#[test]
fn without_a_lock_file_the_registry_is_asked_again_if_it_answers() {
    let registry = registry();
    let project = Project::new(json!({ "leaf": "^1" }));
    let afresh = || {
        fs::remove_file(project.folder.join("toolhost.lock")).unwrap();
        fs::remove_dir_all(project.folder.join("node_modules")).unwrap();
        project.install(&registry).unwrap();
        project.resolve(&["leaf"]).unwrap()
    };
    project.install(&registry).unwrap();
    registry.publish("leaf", "1.1.0", json!({}));
    assert_eq!(afresh(), "1.1.0");
    registry.serve("/leaf", b"<html>Sign in to this network</html>".into());
    assert_eq!(afresh(), "1.1.0");
}

#[test]
fn a_lock_file_of_the_first_release_is_followed_and_left_as_it_is() {
    let registry = Registry::start();
    let leaf = registry.publish("leaf", "1.0.0", json!({}));
    let plugin = registry.publish("plugin", "1.0.0", json!({ "peerDependencies": { "leaf": "1" } }));
    registry.publish("leaf", "1.1.0", json!({}));
    let lock = json!({
        "version": "5",
        "specifiers": { "npm:plugin@1": "1.0.0_leaf@1.0.0" },
        "npm": {
            "leaf@1.0.0": { "integrity": leaf },
            "plugin@1.0.0_leaf@1.0.0": { "integrity": plugin, "dependencies": ["leaf"] },
        },
        "workspace": { "packageJson": { "dependencies": ["npm:plugin@1"] } },
    });
    let project = Project::new(json!({ "plugin": "1" }));
    project.write("toolhost.lock", &format!("{lock:#}\n"));
    project.install(&registry).unwrap();
    assert_eq!(project.resolve(&["plugin", "leaf"]).unwrap(), "1.0.0");
    assert_eq!(project.read("toolhost.lock"), format!("{lock:#}\n"));
}

#[test]
fn built_in_packages_are_never_missing() {
    let project = Project::new(json!({ "@opencode-ai/plugin": "1.0.0", "toolhost": "*", "zod": "4.1.8" }));
    assert!(project.missing().is_empty());
    project.write("package.json", "\u{feff}{\"devDependencies\": {\"zod\": \"^3\"}}\r\n");
    assert_eq!(project.missing(), ["zod"]);
}

#[test]
fn follows_edits_to_the_manifest() {
    let registry = registry();
    let project = Project::new(json!({ "leaf": "1", "@acme/branch": "1" }));
    project.install(&registry).unwrap();
    for version in ["2.0.0", "1.0.0", "2.0.0"] {
        project.depend_on(json!({ "leaf": version }));
        assert_eq!(project.missing()[0], "leaf");
        project.install(&registry).unwrap();
        assert_eq!(project.resolve(&["leaf"]).unwrap(), version);
    }
    assert_eq!(project.resolve(&["@acme/branch"]), None);
    assert!(!project.read("toolhost.lock").contains("branch"));
}

#[test]
fn a_lock_file_pins_versions_in_a_clone_and_after_a_pull() {
    let registry = registry();
    let first = Project::new(json!({ "leaf": "^1" }));
    first.install(&registry).unwrap();
    registry.publish("leaf", "1.1.0", json!({}));

    let clone = Project::new(json!({ "leaf": "^1" }));
    clone.write("toolhost.lock", &first.read("toolhost.lock"));
    clone.install(&registry).unwrap();
    assert_eq!(clone.resolve(&["leaf"]).unwrap(), "1.0.0");

    let upgraded = Project::new(json!({ "leaf": "^1" }));
    upgraded.install(&registry).unwrap();
    first.write("toolhost.lock", &upgraded.read("toolhost.lock"));
    assert_eq!(first.missing(), ["leaf"]);
    first.install(&registry).unwrap();
    assert_eq!(first.resolve(&["leaf"]).unwrap(), "1.1.0");
}

#[test]
fn npms_lock_file_pins_versions_but_not_hosts() {
    let (registry, elsewhere) = (registry(), Registry::start());
    let integrity = registry.publish("leaf", "1.1.0", json!({}));
    registry.publish("leaf", "1.2.0", json!({}));
    let project = Project::new(json!({ "leaf": "^1" }));
    let locked = json!({ "version": "1.1.0", "integrity": integrity, "resolved": format!("{}/x.tgz", elsewhere.url) });
    let packages = json!({ "": { "dependencies": { "leaf": "^1" } }, "node_modules/leaf": locked });
    project.write("package-lock.json", &json!({ "lockfileVersion": 3, "packages": packages }).to_string());
    project.install(&registry).unwrap();
    assert_eq!(project.resolve(&["leaf"]).unwrap(), "1.1.0");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_wrong_checksum_installs_nothing() {
    let registry = registry();
    let project = Project::new(json!({ "leaf": "1" }));
    project.install(&registry).unwrap();
    let clone = Project::new(json!({ "leaf": "1" }));
    clone.write("toolhost.lock", &project.read("toolhost.lock").replace("sha512-", "sha512-AAAA"));
    assert!(clone.install(&registry).unwrap_err().to_string().contains("checksum of leaf@1.0.0"));
    assert_eq!(clone.missing(), ["leaf"]);

    registry.serve("/leaf/-/leaf-2.0.0.tgz", b"altered".into());
    project.depend_on(json!({ "leaf": "2" }));
    assert!(project.install(&registry).unwrap_err().to_string().contains("checksum did not match"));
    assert_eq!(project.resolve(&["leaf"]).unwrap(), "1.0.0");
}

#[test]
fn install_scripts_never_run() {
    let registry = registry();
    let project = Project::new(json!({}));
    let marker = project.scratch.path().join("ran");
    let touch = format!("touch {}", marker.display());
    let scripts = json!({ "preinstall": touch, "postinstall": touch });
    registry.publish("scripted", "1.0.0", json!({ "scripts": scripts, "hasInstallScript": true }));
    project.write("package.json", &json!({ "scripts": scripts, "dependencies": { "scripted": "1" } }).to_string());
    project.install(&registry).unwrap();
    assert_eq!(project.resolve(&["scripted"]).unwrap(), "1.0.0");
    assert!(!marker.exists());
}

#[test]
fn what_cannot_be_installed_is_named_and_the_rest_is_installed() {
    let (registry, elsewhere) = (registry(), Registry::start());
    let tarball = format!("{}/a.tgz", elsewhere.url);
    let project = Project::new(json!({ "leaf": "1", "typo": "1", "near": "workspace:*", "far": tarball }));
    let Err(Error::Skipped(skipped)) = project.install(&registry) else { panic!("expected skipped packages") };
    assert_eq!(skipped.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["far", "near", "typo"]);
    assert_eq!(project.missing(), ["far", "near", "typo"]);
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn another_package_managers_folders_are_left_alone() {
    let registry = registry();
    let project = Project::new(json!({ "leaf": "2", "@acme/branch": "1" }));
    project.write("node_modules/leaf/package.json", r#"{"version": "0.1.0"}"#);
    assert!(project.install(&registry).unwrap_err().to_string().contains("another package manager"));
    assert_eq!(project.resolve(&["leaf"]).unwrap(), "0.1.0");
    assert_eq!(project.resolve(&["@acme/branch", "leaf"]).unwrap(), "1.0.0");
}

#[test]
fn links_in_a_clone_do_not_lead_writes_outside() {
    let registry = registry();
    for link in ["node_modules", "node_modules/.toolhost", "node_modules/@acme", "toolhost.lock"] {
        let project = Project::new(json!({ "@acme/branch": "1" }));
        let outside = tempfile::tempdir().unwrap();
        let path = project.folder.join(link);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink(outside.path(), path).unwrap();
        assert!(project.install(&registry).unwrap_err().to_string().contains("is a link"), "{link}");
        assert!(is_empty(outside.path()), "{link}");
    }
}

#[test]
fn paths_are_not_package_names() {
    let registry = registry();
    let project = Project::new(json!({ "../out": "npm:leaf@1" }));
    assert!(project.install(&registry).unwrap_err().to_string().contains("not a package name"));

    project.depend_on(json!({ "@acme/branch": "1" }));
    project.install(&registry).unwrap();
    let clone = Project::new(json!({ "@acme/branch": "1" }));
    clone.write("toolhost.lock", &project.read("toolhost.lock").replace("twig@", "../../../../../../../../out@"));
    assert!(clone.install(&registry).unwrap_err().to_string().contains("not a package name"));
    assert!(clone.resolve(&["out"]).is_none() && clone.resolve(&["@acme/branch"]).is_none());
}

#[test]
fn installs_at_the_same_time_take_turns() {
    let registry = registry();
    let project = Project::new(json!({ "@acme/branch": "1" }));
    project.write("node_modules/.toolhost/new-0/left-by-a-killed-install", "");
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| project.install(&registry).unwrap());
        }
    });
    assert!(project.missing().is_empty());
    assert!(!project.folder.join("node_modules/.toolhost").exists());
}

#[test]
fn a_silent_registry_meets_the_time_limit() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new(json!({ "leaf": "1" }));
    let request = Install { time_limit: Duration::from_millis(200), ..project.request() };
    let outcome = install_with(&settings(&format!("http://{}", silent.local_addr().unwrap())), &request);
    assert!(matches!(outcome, Err(Error::TimedOut(_))), "{outcome:?}");
}

#[test]
fn download_checks_the_pin_and_replaces_other_versions() {
    let registry = Registry::start();
    let [one, two] = ["1.0.0", "2.0.0"].map(|version| registry.publish("@acme/leaf", version, json!({})));
    let scratch = tempfile::tempdir().unwrap();
    let into = scratch.path().join("leaf");
    let download =
        |version, integrity| download_with(&settings(&registry.url), "@acme/leaf", version, integrity, &into);

    assert!(download("1.0.0", &two).unwrap_err().to_string().contains("checksum"));
    assert!(is_empty(scratch.path()));
    download("1.0.0", &one).unwrap();
    download("2.0.0", &two).unwrap();
    assert_eq!(installed_version(&into).unwrap(), "2.0.0");
    let requests = registry.requests().len();
    download("2.0.0", &two).unwrap();
    assert_eq!(registry.requests().len(), requests);
}
