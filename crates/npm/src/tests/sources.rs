//! Tests of packages from repositories, tarballs and folders.

use std::process::Command;

use super::*;

/// A git repository whose commits are the versions of one package.
struct Repository(tempfile::TempDir);

impl Repository {
    fn new() -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        repository.git(&["init", "--initial-branch=main"]);
        repository
    }

    fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(self.0.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = git.args(["-c", "user.name=a", "-c", "user.email=a@a.test"]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Returns the commit.
    fn release(&self, version: &str, mut manifest: Value) -> String {
        manifest["version"] = version.into();
        fs::write(self.0.path().join("package.json"), manifest.to_string()).unwrap();
        self.git(&["add", "."]);
        self.git(&["commit", "-m", version]);
        self.git(&["tag", "-m", version, &format!("v{version}")]);
        self.git(&["rev-parse", "HEAD"])
    }

    fn specifier(&self, fragment: &str) -> String {
        format!("git+file://{}{fragment}", self.0.path().display())
    }
}

impl Project {
    fn install_trusting(&self, registry: &Registry) -> Result<(), Error> {
        let manifest: Value = serde_json::from_str(&self.read("package.json")).unwrap();
        let mut request = self.request();
        let specifiers = manifest["dependencies"].as_object().unwrap().values();
        request.trust.sources = specifiers.map(|specifier| specifier.as_str().unwrap().into()).collect();
        install_with(&settings(&registry.url), &request)
    }
}

#[test]
fn a_repository_is_taken_at_a_branch_tag_commit_or_range() {
    let (registry, repository) = (registry(), Repository::new());
    let commits = ["1.0.0", "1.1.0", "2.0.0"].map(|version| repository.release(version, json!({})));
    let project = Project::new(json!({}));
    for (fragment, version) in [
        ("", "2.0.0"),
        ("#v1.0.0", "1.0.0"),
        ("#main", "2.0.0"),
        ("#semver:^1", "1.1.0"),
        (&format!("#{}", commits[0]), "1.0.0"),
        (&format!("#{}", &commits[1][..8]), "1.1.0"),
    ] {
        project.depend_on(json!({ "theirs": repository.specifier(fragment) }));
        assert_eq!(project.missing(), ["theirs"], "{fragment}");
        project.install_trusting(&registry).unwrap();
        assert_eq!((project.resolve(&["theirs"]).unwrap(), project.missing()), (version.into(), vec![]), "{fragment}");
    }
    for (fragment, problem) in [("#absent", "remote ref absent"), ("#abcdef12", "no commit"), ("#semver:^3", "no tag")]
    {
        project.depend_on(json!({ "theirs": repository.specifier(fragment) }));
        let error = project.install_trusting(&registry).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
    assert!(registry.requests().is_empty());
}

#[test]
fn the_lock_file_pins_a_repository_and_what_it_needs() {
    let (registry, repository) = (registry(), Repository::new());
    registry.publish("plugin", "1.0.0", json!({ "peerDependencies": { "theirs": "1" } }));
    symlink("/", repository.0.path().join("link")).unwrap();
    let commit = repository.release("1.0.0", json!({ "dependencies": { "leaf": "^1" } }));
    let dependencies = json!({ "theirs": repository.specifier(""), "leaf": "2", "plugin": "1" });
    let (first, clone) = (Project::new(dependencies.clone()), Project::new(dependencies));
    first.install_trusting(&registry).unwrap();
    assert!(first.read("toolhost.lock").contains(&commit));

    repository.release("1.1.0", json!({}));
    registry.publish("leaf", "1.1.0", json!({}));
    clone.write("toolhost.lock", &first.read("toolhost.lock"));
    clone.install_trusting(&registry).unwrap();
    for chain in [&["theirs"][..], &["theirs", "leaf"], &["plugin", "theirs"]] {
        assert_eq!(clone.resolve(chain).unwrap(), "1.0.0", "{chain:?}");
    }
    assert_eq!(clone.read("toolhost.lock"), first.read("toolhost.lock"));
    assert!(clone.folder.join("node_modules/theirs/link").symlink_metadata().is_err());
}

#[test]
fn a_repository_that_must_be_built_or_names_another_is_left_to_npm() {
    let (registry, repository) = (registry(), Repository::new());
    repository.release("1.0.0", json!({ "main": "dist/index.js", "scripts": { "prepare": "tsc" } }));
    repository.release("2.0.0", json!({ "dependencies": { "other": repository.specifier("") } }));
    for (fragment, problem) in [("#v1.0.0", "`prepare` script"), ("#v2.0.0", "no version in the registry")] {
        let project = Project::new(json!({ "theirs": repository.specifier(fragment) }));
        assert!(project.install_trusting(&registry).unwrap_err().to_string().contains(problem), "{fragment}");
        assert_eq!(project.missing(), ["theirs"]);
    }
}

#[test]
fn tarballs_come_from_files_and_from_addresses_whose_content_is_pinned() {
    let (registry, path) = (registry(), "/leaf/-/leaf-1.0.0.tgz");
    let far = format!("{}{path}", registry.url);
    let project = Project::new(json!({ "far": far, "near": "file:branch.tgz" }));
    fs::write(project.folder.join("branch.tgz"), registry.body("/@acme/branch/-/branch-1.0.0.tgz")).unwrap();
    project.install_trusting(&registry).unwrap();
    assert_eq!([&["far"][..], &["near", "twig"]].map(|chain| project.resolve(chain).unwrap()), ["1.0.0", "2.0.0"]);

    registry.serve(path, registry.body("/leaf/-/leaf-2.0.0.tgz"));
    let clone = Project::new(json!({ "far": far }));
    clone.write("toolhost.lock", &project.read("toolhost.lock"));
    assert!(clone.install_trusting(&registry).unwrap_err().to_string().contains("when it was locked"));
    assert_eq!(clone.resolve(&["far"]), None);
}

#[test]
fn a_folder_is_linked_and_never_changed() {
    let registry = registry();
    let project = Project::new(json!({ "@my/near": "file:../near" }));
    let manifest = r#"{"version": "0.1.0", "dependencies": {"leaf": "1"}}"#;
    project.write("../near/package.json", manifest);
    project.install(&registry).unwrap();
    assert_eq!(project.folder.join("node_modules/@my/near").read_link().unwrap(), Path::new("../../../near"));
    assert_eq!((project.resolve(&["leaf"]).unwrap(), project.missing()), ("1.0.0".into(), vec![]));

    project.depend_on(json!({ "@my/near": "npm:leaf@2" }));
    project.install(&registry).unwrap();
    assert_eq!((project.resolve(&["@my/near"]).unwrap(), project.missing()), ("2.0.0".into(), vec![]));
    assert_eq!(project.read("../near/package.json"), manifest);

    project.depend_on(json!({ "near": "file:../near", "leaf": "2", "absent": "file:absent" }));
    let error = project.install(&registry).unwrap_err().to_string();
    assert!(error.contains("it needs leaf@1 beside leaf@2") && error.contains("no such folder"), "{error}");
}
