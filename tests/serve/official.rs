//! The official TypeScript and Python clients, which check every message against the protocol.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::ChildStdout;

use serde_json::{Value, json};

use super::*;
use crate::support::{Mock, repository, text_of};

#[derive(Clone, Copy)]
enum Transport {
    Stdio,
    Http,
}

/// A client behind `bridge.mjs` or `bridge.py`.
struct OfficialClient {
    bridge: Child,
    reports: Lines<BufReader<ChildStdout>>,
    _server: Option<HttpServer>,
}

impl OfficialClient {
    fn connect(project: &Project, flavour: &str, transport: Transport) -> Self {
        let server = matches!(transport, Transport::Http).then(|| HttpServer::start(project, &[]));
        let tests = repository().join("tests");
        let (program, script) = match flavour.starts_with("python") {
            true => (tests.join(".venv/bin/python"), "serve/bridge.py"),
            false => ("node".into(), "serve/bridge.mjs"),
        };
        let target = server.as_ref().map_or(env!("CARGO_BIN_EXE_toolhost").into(), |server| server.url("/mcp"));
        let mut command = project.program(program);
        command.arg(tests.join(script)).args([flavour, &target]).env("TOOLHOST_TOKEN", TOKEN);
        let mut bridge =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("`make test` installs the clients");
        Self { reports: BufReader::new(bridge.stdout.take().unwrap()).lines(), bridge, _server: server }
    }

    fn send(&mut self, command: Value) -> Value {
        writeln!(self.bridge.stdin.as_mut().unwrap(), "{command}").unwrap();
        serde_json::from_str(&self.reports.next().expect("the client failed").unwrap()).unwrap()
    }

    /// The `result`, the `forms` that were answered with `choice`, and the `progress`.
    fn call(&mut self, name: &str, arguments: Value, choice: Option<&str>) -> Value {
        self.send(json!({ "call": { "name": name, "arguments": arguments }, "choice": choice }))
    }

    fn text(&mut self, name: &str) -> String {
        text_of(&self.call(name, json!({}), None)["result"])
    }

    fn names(&mut self) -> Vec<Value> {
        self.send(json!({}))["result"]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
    }

    /// Makes a change, and waits for the client to be told of it.
    fn sees(&mut self, change: impl FnOnce()) {
        let before = self.send(json!({}))["changes"].take();
        change();
        eventually("a list change is announced", || (self.send(json!({}))["changes"] != before).then_some(()));
    }
}

impl Drop for OfficialClient {
    fn drop(&mut self) {
        drop(self.bridge.stdin.take());
        self.bridge.wait().ok();
    }
}

/// One prompt, a result that fits its schema with a notice inside, an image, progress and an error.
fn calls_tools(flavour: &str, transport: Transport) {
    let project = Project::new();
    project.write(
        ".toolhost/tools/total.ts",
        "import { content, defineTool, z } from 'toolhost';
        export default defineTool({
          description: 'Adds', input: z.object({ terms: z.array(z.number()) }), output: z.object({ sum: z.number() }),
          async run({ input, ctx }) {
            ctx.progress(7, 9);
            if (input.terms.length === 0) await ctx.vault.readFile('.' + 'env'.slice(input.terms.length)).catch(() => {});
            await new Promise((resolve) => setTimeout(resolve, 50));
            return { sum: input.terms.reduce((a, b) => a + b, 0) };
          },
        });
        export const chart = defineTool({ description: 'Draws', run: () => content({ type: 'image', data: 'AA==', mimeType: 'image/png' }) });",
    );
    project.write(".env", "A=1");
    let mut client = OfficialClient::connect(&project, flavour, transport);
    assert_eq!(client.names(), ["total", "total_chart"]);

    let first = client.call("total", json!({ "terms": [1, 2] }), Some("folder"));
    assert_eq!(first["forms"].as_array().unwrap().len(), 1, "{first}");
    assert_eq!(first["result"]["structuredContent"], json!({ "sum": 3 }));
    let denied = client.call("total", json!({ "terms": [] }), Some("deny"));
    assert!(denied["progress"].as_array().unwrap().iter().any(|done| done == 7.0), "{denied}");
    assert!(
        denied["result"]["structuredContent"]["toolhostNotices"][0]
            .as_str()
            .is_some_and(|notice| notice.contains(".env")),
        "{denied}"
    );
    assert_eq!(client.call("total_chart", json!({}), None)["result"]["content"][0]["type"], "image");
    assert_eq!(client.call("total", json!({ "terms": "x" }), None)["result"]["isError"], true);
}

fn follows_saves(flavour: &str, transport: Transport) {
    let project = allowed_project();
    let mut client = OfficialClient::connect(&project, flavour, transport);
    assert_eq!((client.names(), client.text("echo")), (vec![json!("echo")], "{}".into()));

    let (import, file) = ("import { word } from '../lib/word.ts';", ".toolhost/tools/greet.ts");
    client.sees(|| {
        project.write(".toolhost/lib/word.ts", "export const word = 'hello';").tool("greet", import, "return word;");
    });
    assert_eq!((client.names(), client.text("greet")), (vec![json!("echo"), json!("greet")], "hello".into()));

    project.write(".toolhost/lib/word.ts", "export const word = 'salut';");
    eventually("the edited import is live", || (client.text("greet") == "salut").then_some(()));

    project.write(file, "export default {{");
    let stale = eventually("the result says that the save is broken", || {
        Some(client.text("greet")).filter(|text| text.contains("[toolhost]"))
    });
    assert!(stale.starts_with("salut\n") && stale.contains("greet.ts"), "{stale}");

    client.sees(|| std::fs::remove_file(project.root.join(file)).unwrap());
    assert_eq!(client.names(), ["echo"]);
}

/// A git summary, a Jira call, a Python wrapper and a notes tool.
fn each_tool_costs_one_answer(flavour: &str, transport: Transport) {
    let (mut project, jira) = (Project::new(), Mock::saying("PROJ-1"));
    // A version manager's Python lives in the real home folder, which this project does not have.
    project.set("PATH", &format!("/usr/bin:{}", std::env::var("PATH").unwrap()));
    assert!(project.program("git").args(["init", "-q"]).status().unwrap().success());
    project.tool("git_summary", "", "return await Bun.$`git status --short --untracked-files=all`.text();");
    let post = "{ method: 'POST', headers: { authorization: await ctx.secrets.get('jira.token') } }";
    project.tool("jira", "", &format!("return (await ctx.fetch('{}', {post})).text();", jira.url("/issue")));
    project.tool("python", "", "return await Bun.$`python3 count.py`.text();").write("count.py", "print(6 * 7)");
    project.tool("note", "", "await ctx.vault.writeFile(`notes/${input.title}.md`, 'text'); return 'noted';");
    project.run_with_input(&["secrets", "set", "jira.token"], "a-long-secret-value").ok();

    // The second client finds the first one's answers.
    for forms in [1, 0] {
        let mut client = OfficialClient::connect(&project, flavour, transport);
        for (tool, said) in [("git_summary", "count.py"), ("jira", "PROJ-1"), ("python", "42"), ("note", "noted")] {
            let report = client.call(tool, json!({ "title": forms }), Some("always"));
            assert!(text_of(&report["result"]).contains(said) && report["result"]["isError"] != true, "{report}");
            assert_eq!(report["forms"].as_array().unwrap().len(), forms, "{report}");
        }
    }
    assert_eq!(
        jira.received().iter().map(|request| request.header("authorization")).collect::<Vec<_>>(),
        [Some("a-long-secret-value"); 2]
    );
    assert_eq!((project.read("notes/0.md"), project.read("notes/1.md")), ("text".into(), "text".into()));
}

macro_rules! client_tests {
    ($($test:ident: $scenario:ident($flavour:literal, $transport:ident),)*) => {
        $(#[test] fn $test() { $scenario($flavour, Transport::$transport) })*
    };
}

client_tests! {
    typescript_1_calls_over_stdio: calls_tools("ts1", Stdio),
    typescript_1_calls_over_http: calls_tools("ts1", Http),
    typescript_2_calls_over_stdio: calls_tools("ts2", Stdio),
    typescript_2_calls_over_http: calls_tools("ts2", Http),
    modern_typescript_calls_over_stdio: calls_tools("ts2-modern", Stdio),
    modern_typescript_calls_over_http: calls_tools("ts2-modern", Http),
    python_calls_over_stdio: calls_tools("python", Stdio),
    python_calls_over_http: calls_tools("python", Http),
    modern_python_calls_over_stdio: calls_tools("python-modern", Stdio),
    modern_python_calls_over_http: calls_tools("python-modern", Http),
    typescript_1_follows_saves_over_stdio: follows_saves("ts1", Stdio),
    typescript_2_follows_saves_over_http: follows_saves("ts2", Http),
    modern_typescript_follows_saves_over_stdio: follows_saves("ts2-modern", Stdio),
    modern_typescript_follows_saves_over_http: follows_saves("ts2-modern", Http),
    one_answer_is_enough_with_a_handshake: each_tool_costs_one_answer("ts1", Stdio),
    one_answer_is_enough_without_one: each_tool_costs_one_answer("ts2-modern", Stdio),
}
