//! Tool files that were written for opencode, Bun or Node run unchanged.

mod browsers;
mod bun;
mod loading;
mod modules;
mod node;
mod postgres;
mod results;
mod schemas;
mod workers;

use serde_json::Value;

use crate::support::{Project, repository};

/// An opencode tool file with these `args`, whose `execute(args, context)` has this body.
fn opencode_tool(imports: &str, args: &str, body: &str) -> String {
    format!(
        "import {{ tool }} from '@opencode-ai/plugin';\n{imports}\nexport default tool({{\n  description: 'A test',\n  \
         args: {{ {args} }},\n  async execute(args, context) {{\n    {body}\n  }},\n}});\n"
    )
}

/// Writes `.opencode/tools/NAME.ts`, a tool without arguments.
fn add_tool(project: &Project, name: &str, imports: &str, body: &str) {
    project.write(format!(".opencode/tools/{name}.ts"), opencode_tool(imports, "", body));
}

/// A project whose one tool is called `t`.
fn project_with(imports: &str, body: &str) -> Project {
    let project = Project::new();
    add_tool(&project, "t", imports, body);
    project
}

/// Copies a package that `make test` installed to `destination`, beneath the root.
fn copy_package(project: &Project, name: &str, destination: &str) {
    let destination = project.root.join(destination);
    std::fs::create_dir_all(destination.parent().unwrap()).unwrap();
    let source = repository().join("tests/node_modules").join(name);
    assert!(project.program("cp").arg("-R").args([source, destination]).status().unwrap().success());
}

fn listing(project: &Project) -> Value {
    project.run(&["list", "--json"]).json()
}

/// Why the one broken file did not load.
fn load_error(project: &Project) -> String {
    let listing = listing(project);
    assert_eq!(listing["errors"].as_array().unwrap().len(), 1, "{listing:#}");
    listing["errors"][0]["message"].as_str().unwrap().into()
}
