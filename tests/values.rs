//! Arguments and results arrive as they were sent.

use serde_json::json;

use crate::support::Project;

#[test]
fn a_rules_glob_matches_characters() {
    let project = Project::new();
    let rules = json!([{ "path": "?.md", "decision": "deny" }, { "path": "été/[一-三].txt", "decision": "deny" }]);
    project.write(".kition/permissions.json", json!({ "tools": { "t": { "rules": rules } } }).to_string());
    project.tool("t", "", "return 'ran'");
    let codes = ["a.md", "中.md", "ÉTÉ/丁.txt", "ab.md", "été/中.txt"].map(|path| project.call("t", json!({ "path": path })).code);
    assert_eq!(codes, [3, 3, 3, 0, 0]);
}
