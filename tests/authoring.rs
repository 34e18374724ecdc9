//! `init`, `new`, `check` and `completions`.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Client, Mock, Project, Run, eventually, repository};

/// The native TypeScript compiler's package, which `make test` installs.
fn compiler() -> PathBuf {
    let builds = std::fs::read_dir(repository().join("runtime-js/node_modules/@typescript"));
    builds.expect("run `make test`, which installs the compiler").next().unwrap().unwrap().path()
}

/// Links the compiler into the project's cache, as if `check` had already downloaded it.
pub fn with_compiler(project: Project) -> Project {
    let manifest: Value = serde_json::from_slice(&std::fs::read(compiler().join("package.json")).unwrap()).unwrap();
    let cache = project.home.join(".cache/toolhost/typescript");
    std::fs::create_dir_all(&cache).unwrap();
    std::os::unix::fs::symlink(compiler(), cache.join(manifest["version"].as_str().unwrap())).unwrap();
    project
}

/// The exit code and the diagnostics of a check that did look at types.
fn check(project: &Project) -> (i32, Vec<Value>) {
    let run = project.run(&["check", "--json"]);
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:#?}"));
    assert_eq!(report["typesChecked"], true, "{run:#?}");
    (run.code, report["diagnostics"].as_array().unwrap().clone())
}

fn codes(diagnostics: &[Value]) -> Vec<&str> {
    diagnostics.iter().map(|diagnostic| diagnostic["code"].as_str().unwrap()).collect()
}

/// Runs `tsc` in `folder` with only the project's own files, to see the errors that an editor would show.
fn editor_view(project: &Project, folder: &str) -> Run {
    Command::new(compiler().join("lib/tsc")).current_dir(project.root.join(folder)).output().unwrap().into()
}

#[test]
fn a_new_user_scaffolds_makes_a_type_error_and_mends_it() {
    let project = with_compiler(Project::new());
    assert!(project.run(&["init"]).ok().contains("Created .toolhost/tools/hello.ts"));
    assert_eq!(project.run(&["call", "hello", "--name", "Ada"]).ok(), "Hello, Ada.");
    assert_eq!(project.run(&["check"]).ok(), "1 tool: 0 errors, 0 warnings.");

    let good = project.read(".toolhost/tools/hello.ts");
    project.write(".toolhost/tools/hello.ts", good.replace("${input.name}", "😀${input.nmae}"));
    let run = project.run(&["check"]);
    assert_eq!(run.code, 1, "{run:#?}");
    let [source, caret] = ["😀${input.nmae}", "| ^"].map(|part| {
        let line = run.stdout.lines().find(|line| line.split_whitespace().collect::<Vec<_>>().join(" ").contains(part));
        line.unwrap_or_else(|| panic!("{run:#?}"))
    });
    assert_eq!(source.chars().skip(caret.len() - 1).take(4).collect::<String>(), "nmae");
    assert!(run.stdout.starts_with("error[TS2339]: .toolhost/tools/hello.ts: Property 'nmae'"), "{run:#?}");
    assert!(editor_view(&project, ".toolhost").stdout.contains("Property 'nmae'"));

    project.write(".toolhost/tools/hello.ts", good);
    assert_eq!(check(&project), (0, vec![]));
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn every_template_has_sound_types_and_works() {
    let project = with_compiler(Project::new());
    for template in ["plain", "http", "shell", "hook"] {
        project.run(&["new", &format!("my_{template}"), "--template", template]).ok();
    }
    let api = Mock::saying(r#"{"description": "AKIA", "stargazers_count": 7}"#);
    let route = json!({ "match": "https://api.github.com/", "baseUrl": api.url("/") });
    project.write(".toolhost/config.json", json!({ "providers": { "github": route } }).to_string());
    project.run(&["trust", "--yes"]).ok();
    let (code, diagnostics) = check(&project);
    assert_eq!((code, codes(&diagnostics)), (0, vec!["grant", "grant"]), "{diagnostics:#?}");
    assert!(diagnostics[1]["message"].as_str().unwrap().ends_with("toolhost allow my_shell --run git"));
    editor_view(&project, ".toolhost").ok();

    project.run(&["allow", "my_http", "--net", "api.github.com"]).ok();
    assert_eq!(project.call("my_http", json!({ "owner": "a b", "repo": "c" })).json()["stars"], 7);
    assert_eq!(api.received()[0].path, "/repos/a%20b/c");

    let commit = "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm 'First words'";
    assert!(project.program("sh").args(["-c", commit]).status().unwrap().success());
    project.run(&["allow", "my_shell", "--run", "git"]).ok();
    assert!(project.call("my_shell", json!({})).ok().ends_with("First words"));
    assert!(!project.program("git").arg("ls-files").output().map(Run::from).unwrap().ok().contains("editor-types"));

    assert_eq!(project.call("my_plain", json!({ "name": "AKIA0123456789ABCDEF" })).ok(), "Hello, [AWS key].");
    project.call("my_plain", json!({ "name": "-----BEGIN PRIVATE KEY-----" })).fails(3, "refused");
}

#[test]
fn scaffolding_keeps_every_file_of_the_users() {
    let project = Project::new();
    let theirs = [".opencode/tools/Taken.js", ".opencode/tsconfig.json", ".toolhost/editor-types/mine.d.ts"];
    for path in theirs {
        project.write(path, "// mine");
    }
    project.run(&["init"]).ok();
    project.run(&["new", "taken"]).fails(2, ".opencode/tools/Taken.js exists");
    project.run(&["new", "../out"]).fails(2, "letters, digits");
    assert!(!project.root.join(".toolhost/tools").exists());
    project.run(&["new", "fresh"]).fails(1, "in the way");
    assert_eq!(theirs.map(|path| project.read(path)), ["// mine"; 3]);
    project.run(&["init", "--root", project.home.to_str().unwrap()]).fails(2, "cannot be a project");
}

#[test]
fn results_and_the_other_formats_are_typed() {
    let project = with_compiler(Project::new());
    project.write(
        ".kition/tools/count.ts",
        r#"import { defineTool } from "@kition/tools";
import { z } from "zod";
export default defineTool({ description: "d", output: z.object({ n: z.number() }), run: () => ({ n: "1" }) });"#,
    );
    project.write(".opencode/tools/about.txt", "About").write(
        ".opencode/tools/read.ts",
        r#"import { tool } from "@opencode-ai/plugin";
import { readFileSync } from "fs";
import about from "./about.txt";
export default tool({
  description: about,
  args: { path: tool.schema.string().describe("d") },
  async execute(args, context) {
    const text: string = readFileSync(args.path, "utf8") + (await Bun.file(context.directory).text());
    return text + import.meta.dir + require("os").EOL + args.path.toFixed();
  },
});"#,
    );
    project.write(".opencode/tools/broken.ts", "export default {{");
    let (code, diagnostics) = check(&project);
    let errors: Vec<_> = diagnostics.into_iter().filter(|diagnostic| diagnostic["severity"] == "error").collect();
    assert_eq!((code, codes(&errors)), (1, vec!["load", "TS2322", "TS2551"]), "{errors:#?}");
    assert_eq!((&errors[2]["source"], &errors[2]["line"]), (&json!(".opencode/tools/read.ts"), &json!(9)));
}

#[test]
fn a_projects_import_paths_count_and_its_other_options_do_not() {
    let project = with_compiler(Project::new());
    let trace = project.base.join("trace");
    let options = json!({ "baseUrl": "src", "paths": { "@/*": ["lib/*"] }, "generateTrace": trace, "noCheck": true });
    project.write("tsconfig.json", json!({ "compilerOptions": options }).to_string());
    project.write("src/lib/limit.ts", "export const limit: number = 3;").write("src/unit.ts", "export const unit = 1;");
    project.tool(
        "aliased",
        "import { limit } from '@/limit'; import { unit } from 'unit';",
        "return limit.length ?? unit;",
    );
    project.run(&["init"]).ok();
    assert_eq!(project.call("aliased", json!({})).ok(), "1");
    assert_eq!(codes(&check(&project).1), ["TS2339"]);
    assert!(!trace.exists());
}

#[test]
fn definitions_that_clients_dislike_are_warned_of_and_offline_is_said() {
    let (mut project, registry) = (Project::new(), Mock::start(|_| Mock::response(404, &[], "")));
    project.set("npm_config_registry", &registry.url("/"));
    project.write(
        ".toolhost/tools/odd.js",
        r#"import { defineTool } from "toolhost";
const input = { type: "object", properties: { tags: { type: "array", prefixItems: [{ type: "string" }] } } };
export default defineTool({ name: "odd.name", description: "", input, run: () => "" });"#,
    );
    let run = project.run(&["check"]);
    for part in ["has no description, so", "description for `tags`", "has a tuple", "as `odd_name`"] {
        assert!(run.ok().contains(part), "{part}: {run:#?}");
    }
    assert!(run.ok().ends_with("Types were not checked."), "{run:#?}");
    assert!(run.stderr.contains("could not be downloaded"), "{run:#?}");
}

#[test]
fn a_server_logs_type_errors_and_serves_all_the_same() {
    let project = with_compiler(Project::new());
    project.tool("sloppy", "", "const n: number = 'one'; return n;").run(&["allow", "*"]).ok();
    let mut client = Client::start(&project);
    assert_eq!(client.text("sloppy", json!({})), "one");
    eventually("the type error is logged", || project.read("../serve.log").contains("TS2322").then_some(()));
}

#[test]
fn bash_completes_commands() {
    let project = Project::new();
    let script = "source <(toolhost completions bash); COMP_WORDS=(toolhost che) COMP_CWORD=1; \
                  _toolhost toolhost che toolhost; echo ${COMPREPLY[*]}";
    assert_eq!(project.program("bash").args(["-c", script]).output().map(Run::from).unwrap().ok(), "check");
    project.run(&["man-pages", "man"]).ok();
    assert!(project.read("man/toolhost-check.1").contains("json"));
}

#[test]
fn ordinary_plugins_and_web_types_pass_and_the_projects_own_source_only_warns() {
    let project = with_compiler(Project::new());
    project.write("src/all.sql", "select 1");
    project.write("src/loose.ts", "export const same = (value) => value;").write(
        ".opencode/plugins/guard.ts",
        r#"import type { Plugin } from "@opencode-ai/plugin";
import { same } from "../../src/loose";
import query from "../../src/all.sql" with { type: "text" };
export const Guard: Plugin = async ({ project, client }) => ({
  "tool.execute.before": async (_, output) => {
    const [headers, body, decoder]: [HeadersInit, BodyInit, TextDecoder] = [{ query }, project.id, new TextDecoder()];
    if (output.args.filePath.includes(".env")) await client.app.log({ body: same([headers, body, decoder]) });
  },
  "shell.env": async (input, output) => void (output.env.HERE = input.cwd),
});"#,
    );
    project.run(&["trust", "--yes"]).ok();
    let (code, diagnostics) = check(&project);
    assert_eq!((code, codes(&diagnostics)), (0, vec!["TS7006"]), "{diagnostics:#?}");
}
