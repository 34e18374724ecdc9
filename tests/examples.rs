//! The projects in `examples` that people copy. `hello` and `embed` have tests of their own.

use crate::authoring::with_compiler;
use crate::support::{Project, repository};

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn every_example_checks_and_replays_its_cases() {
    let folders = repository().join("examples").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> =
        folders.filter(|path| path.is_dir() && !path.ends_with("hello") && !path.ends_with("embed")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let project = with_compiler(Project::copy_of(&example));
        project.run(&["trust", "--yes"]).ok();
        let report = project.run(&["check", "--json"]).json();
        assert_eq!(report["typesChecked"], true, "{}: {report}", example.display());
        project.run(&["test"]).ok();
    }
}
