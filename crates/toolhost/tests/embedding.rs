//! Programs that embed the library, run as programs, since their sandboxes start from their own `main`.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

#[path = "../../../examples/embed/src/main.rs"]
mod example;

const ROLE: &str = "EMBEDDING_TEST_ROLE";

fn main() {
    let role = std::env::var(ROLE).unwrap_or_default();
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    let build = async || println!("{}", toolhost::Host::builder().watch().build().err().unwrap());
    match role.as_str() {
        "forgets" => runtime().block_on(build()),
        "late" => runtime().block_on(async {
            toolhost::init();
            build().await;
        }),
        "example" => example::main().unwrap(),
        _ => {
            toolhost::init();
            the_example_does_the_whole_story();
            a_file_overrides_a_native_tool();
            a_program_without_init_gets_an_error();
            runtime().block_on(closing_ends_a_call_whose_file_was_replaced());
        }
    }
}

/// A copy of the example's project, and a home for it.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/embed/.toolhost/tools/word_count.ts");
        std::fs::create_dir_all(scratch.tools()).unwrap();
        std::fs::copy(example, scratch.tools().join("word_count.ts")).unwrap();
        scratch
    }

    fn tools(&self) -> PathBuf {
        self.0.path().join("project/.toolhost/tools")
    }

    fn run(&self, role: &str) -> (String, String) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .env_clear()
            .env(ROLE, role)
            .env("HOME", self.0.path().join("home"))
            .current_dir(self.0.path().join("project"));
        let Output { status, stdout, stderr } = command.output().unwrap();
        let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert!(status.success(), "{stdout}{stderr}");
        (stdout, stderr)
    }
}

fn the_example_does_the_whole_story() {
    let scratch = Scratch::new();
    let (stdout, stderr) = scratch.run("example");
    assert_eq!(stdout, include_str!("../../../examples/embed/expected.txt"));
    assert_eq!(stderr.matches("[audit] ").count(), 4, "{stderr}");
    assert!(!stderr.contains("deleting"), "{stderr}");
    let builder = toolhost::Host::builder().root(scratch.0.path().join("project")).home(scratch.0.path().join("home"));
    let audit = std::fs::read_to_string(builder.project().unwrap().audit_file()).unwrap();
    assert!(audit.contains("password=***") && !audit.contains("hunter2"), "{audit}");
}

fn a_file_overrides_a_native_tool() {
    let scratch = Scratch::new();
    let file = "export default { description: 'From a file', args: {}, execute: () => 'the file ran' };";
    std::fs::write(scratch.tools().join("fetch_jira_ticket.ts"), file).unwrap();
    let (stdout, _) = scratch.run("example");
    assert!(stdout.contains("the file ran") && !stdout.contains("Ticket PROJ-456"), "{stdout}");
}

fn a_program_without_init_gets_an_error() {
    for role in ["forgets", "late"] {
        let (stdout, _) = Scratch::new().run(role);
        assert_eq!(stdout.matches("`toolhost::init()`").count(), 1, "{stdout}");
    }
}

async fn closing_ends_a_call_whose_file_was_replaced() {
    let scratch = Scratch::new();
    let save = |body: &str| {
        let text = format!("export default {{ description: 'A tool', args: {{}}, execute: () => {body} }};");
        std::fs::write(scratch.tools().join("t.ts"), text).unwrap();
    };
    save("(console.log('running'), new Promise(() => setInterval(() => {}, 1000)))");
    let (logged, mut lines) = tokio::sync::mpsc::unbounded_channel();
    let builder = toolhost::Host::builder().root(scratch.0.path().join("project")).home(scratch.0.path().join("home"));
    let host = builder.on_log(move |_| _ = logged.send(())).build().unwrap();
    let endless = tokio::spawn({
        let host = host.clone();
        async move { host.call("t", serde_json::json!({})).await }
    });
    lines.recv().await;
    save("'new'");
    host.list().await;
    assert_eq!(host.call("t", serde_json::json!({})).await.unwrap().to_text(), "new");
    host.close().await;
    let ended = tokio::time::timeout(std::time::Duration::from_secs(30), endless).await.expect("the call never ended");
    assert!(ended.unwrap().unwrap_err().to_string().contains("shut down"));
}
