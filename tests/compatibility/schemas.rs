//! The argument schemas of opencode tools: how they are listed and enforced.

use serde_json::{Value, json};

use super::{copy_package, listing, load_error, opencode_tool, project_with};
use crate::support::Project;

/// A project whose tool `t` returns its arguments.
fn echoing(imports: &str, args: &str) -> Project {
    let project = Project::new();
    project.write(".opencode/tools/t.ts", opencode_tool(imports, args, "return args"));
    project
}

fn schema(project: &Project) -> Value {
    let mut listing = listing(project);
    assert_eq!(listing["errors"], json!([]));
    listing["tools"][0]["inputSchema"].take()
}

#[test]
fn an_argument_that_is_no_schema_is_named_with_its_file_and_export() {
    let project = echoing("", "q: 'string'");
    let error = load_error(&project);
    for part in [".opencode/tools/t.ts", "export `default`", "argument `q`"] {
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn a_tool_may_leave_out_args() {
    let project = Project::new();
    project.write(".opencode/tools/t.ts", "export default { description: 'A test', execute: () => 'ran' }");
    assert_eq!(schema(&project)["type"], "object");
    assert_eq!(project.run(&["call", "t"]).ok(), "ran");
}

#[test]
fn defaults_arrive_and_constraints_hold() {
    let project = echoing("", "count: tool.schema.number().min(1).default(5)");
    assert_eq!(project.call("t", json!({})).json(), json!({ "count": 5 }));
    project.call("t", json!({ "count": 0 })).fails(2, "count");
}

#[test]
fn a_projects_own_zod_describes_and_checks() {
    for (package, specifier) in [("zod", "zod"), ("zod", "../../node_modules/zod/index.js"), ("zod3", "zod")] {
        let args =
            "query: z.object({ text: z.string().describe('inner') }).describe('outer'), limit: z.number().default(5)";
        let project = echoing(&format!("import {{ z }} from '{specifier}'"), args);
        copy_package(&project, package, "node_modules/zod");
        let schema = schema(&project);
        assert_eq!(schema["properties"]["query"]["description"], "outer", "{package} {specifier}");
        assert_eq!(schema["properties"]["query"]["properties"]["text"]["description"], "inner");
        assert_eq!(schema["required"], json!(["query"]));
        assert_eq!(project.call("t", json!({ "query": { "text": "a" } })).json()["limit"], 5);
        project.call("t", json!({ "query": { "text": 1 } })).fails(2, "query.text");
    }
}

#[test]
fn json_schema_fragments_are_required_and_checked() {
    let project = echoing("", "q: { type: 'string', description: 'what' }, n: { type: 'number', default: 2 }");
    assert_eq!(schema(&project)["required"], json!(["q"]));
    assert_eq!(project.call("t", json!({ "q": "a" })).json(), json!({ "q": "a", "n": 2 }));
    project.call("t", json!({ "q": 1 })).fails(2, "q");
}

#[test]
fn the_built_in_zod_has_its_locales() {
    let project = project_with(
        "import { z } from 'zod'; import { de } from 'zod/locales'; z.config(z.locales.fr())",
        "const message = () => z.string().safeParse(1).error.issues[0].message.split(':')[0].trim();
         const first = message();
         z.config(de());
         return [first, message(), Object.values(z.locales).every((locale) => typeof locale().localeError === 'function')]",
    );
    assert_eq!(project.run(&["call", "t"]).json(), json!(["Entrée invalide", "Ungültige Eingabe", true]));
}
