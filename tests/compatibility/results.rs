//! The context that an opencode tool receives, and the values that it may return.

use serde_json::json;

use super::{add_tool, project_with};
use crate::support::{Client, Project, Run, eventually, text_of};

fn serve(project: &Project) -> Client {
    project.run(&["allow", "*"]).ok();
    Client::start(project)
}

#[test]
fn any_value_can_be_returned() {
    let project = Project::new();
    let cases = [
        ("42", "42"),
        (r#"'"a"\n\0中' + '😀'.slice(0, 1)"#, "\"a\"\n\0中\u{fffd}"),
        ("{ rows: [1n], seen: new Set('a') }", r#"{"rows":[1],"seen":["a"]}"#),
        ("{ output: 'text', title: 'Title', metadata: { n: 1 } }", "text"),
    ];
    for (index, (value, _)) in cases.iter().enumerate() {
        add_tool(&project, &format!("t{index}"), "", &format!("return {value}"));
    }
    let mut client = serve(&project);
    for (index, (_, text)) in cases.iter().enumerate() {
        assert_eq!(client.text(&format!("t{index}"), json!({})), *text);
    }
}

#[test]
fn an_image_arrives_whole_beside_truncated_text() {
    let project = project_with(
        "",
        "const url = 'data:image/png;base64,' + 'AAAA'.repeat(50000)
         return { output: 'line\\n'.repeat(3000), attachments: [{ type: 'file', mime: 'image/png', url }] }",
    );
    let result = serve(&project).call("t", json!({}));
    let image = result["content"].as_array().unwrap().iter().find(|block| block["type"] == "image").unwrap();
    assert_eq!((&image["mimeType"], image["data"].as_str().unwrap().len()), (&json!("image/png"), 200_000));
    assert_eq!(text_of(&result).lines().filter(|line| *line == "line").count(), 2000);
}

#[test]
fn the_full_text_is_kept_masked_and_the_command_line_gets_all_of_it() {
    let project = project_with("", "return ('x'.repeat(99) + '\\n').repeat(1000) + await context.secrets.get('key')");
    project.run_with_input(&["secrets", "set", "key"], "hunter2-hunter2").ok();
    project.run(&["allow", "t", "--secret", "key"]).ok();
    let text = Client::start(&project).text("t", json!({}));
    assert_eq!(text.lines().filter(|line| line.starts_with('x')).count(), 512);
    let (_, file) = text.split_once(']').unwrap().0.rsplit_once("is in ").unwrap();
    let whole = project.read(file);
    assert!(whole.len() > 100_000 && !whole.contains("hunter2"));
    assert_eq!(project.run(&["call", "t"]).ok(), whole);
}

#[test]
fn metadata_is_progress_and_abort_fires_on_cancellation_even_from_a_copy() {
    let project = project_with(
        "let aborted = false",
        "if (aborted) return 'was aborted'
         const { abort, metadata } = { ...context }
         await new Promise((resolve) => { abort.onabort = resolve; metadata({ title: 'Waiting' }) })
         aborted = true",
    );
    let mut client = serve(&project);
    let id = client.send("tools/call", json!({ "name": "t", "_meta": { "progressToken": 1 } }));
    let progress = client.wait_for(|message| message["method"] == "notifications/progress");
    assert_eq!(progress["params"]["message"], "Waiting");
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    eventually("the end of the first call", || project.audit().into_iter().next());
    assert_eq!(client.text("t", json!({})), "was aborted");
}

#[test]
fn ask_rejects_when_nobody_can_answer() {
    let project = project_with(
        "",
        "await context.ask({ permission: 'deploy', patterns: ['prod'], always: [], metadata: {} }); return 'went on'",
    );
    let error = serve(&project).error("t", json!({}));
    assert!(error.contains("deploy prod") && !error.contains("went on"), "{error}");
}

#[test]
fn everything_starts_from_the_root_wherever_the_host_does() {
    let project = project_with(
        "import { execFileSync } from 'child_process'",
        "return [context.directory, context.worktree, process.cwd(), execFileSync('pwd').toString().trim()]",
    );
    project.run(&["allow", "t", "--run", "pwd"]).ok();
    let mut command = project.command(&["--root", project.root.to_str().unwrap(), "call", "t"]);
    let seen = Run::from(command.current_dir("/").output().unwrap()).json();
    assert_eq!(seen, json!([project.root, project.root, project.root, project.root]));
}
