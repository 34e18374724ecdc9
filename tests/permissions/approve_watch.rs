//! Calls from a client that cannot prompt, answered from another terminal with `toolhost approve --watch`.

use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use super::*;
use crate::support::{eventually, text_of};

/// `toolhost approve --watch` at a terminal.
struct Watcher {
    terminal: Child,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Watcher {
    fn start(project: &Project) -> Self {
        let mut script = project.program("script");
        script.args(["--quiet", "--command", "exec toolhost approve --watch", "/dev/null"]);
        let mut terminal = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, screen) = (terminal.stdout.take().unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let (shown, mut buffer) = (screen.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..count]);
            }
        });
        let watcher = Self { terminal, screen };
        watcher.read_until("Waiting for questions");
        watcher
    }

    /// Waits for `end` to appear, and returns the unread output up to and including it.
    fn read_until(&self, end: &str) -> String {
        eventually(end, || {
            let mut screen = self.screen.lock().unwrap();
            let at = screen.windows(end.len()).position(|text| text == end.as_bytes())?;
            Some(String::from_utf8_lossy(screen.drain(..at + end.len()).as_slice()).into_owned())
        })
    }

    /// Answers the next question, and returns its text.
    fn answer(&mut self, keys: &str) -> String {
        let question = self.read_until("> ");
        writeln!(self.terminal.stdin.as_mut().unwrap(), "{keys}").unwrap();
        question
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.terminal.kill().ok();
        self.terminal.wait().ok();
    }
}

/// `save` counts its runs, then writes a file whose name no scan can foresee.
fn saving_project() -> Project {
    let project = Project::new();
    project.tool(
        "save",
        "let runs = 0;",
        "runs++; await ctx.vault.writeFile(String(input.file), ''); return `run ${runs}`;",
    );
    project
}

fn save(client: &mut Client, file: &str) -> u64 {
    client.send("tools/call", json!({ "name": "save", "arguments": { "file": file } }))
}

fn result_text(client: &mut Client, id: u64) -> String {
    text_of(&client.response(id)["result"])
}

#[test]
fn a_waiting_call_goes_on_with_the_answer() {
    let project = saving_project();
    let mut client = Client::start(&project);
    assert!(client.error("save", json!({ "file": "a" })).contains("toolhost approve --watch"));
    project.run(&["approve", "--watch"]).fails(2, "needs a terminal");

    let mut watcher = Watcher::start(&project);
    let id = save(&mut client, "a");
    assert!(watcher.answer("always").contains("to be called"));
    assert!(watcher.answer("yes").contains("write"));
    assert_eq!(result_text(&mut client, id), "run 1");
    assert!(exists(&project, "a"));

    // A plain yes applied only to that call.
    std::fs::remove_file(project.root.join("a")).unwrap();
    let id = save(&mut client, "a");
    watcher.answer("no");
    let refusal = result_text(&mut client, id);
    assert!(refusal.contains("denied when asked") && !refusal.contains("toolhost allow"), "{refusal}");
    assert!(!exists(&project, "a"));
    assert_eq!(project.run(&["approve", "--json"]).json(), json!([]));
}

#[test]
fn one_yes_for_this_once_releases_one_of_two_calls() {
    let project = saving_project();
    project.write(CONFIG, r#"{"permissions": {"tools": {"save": "ask"}}}"#).tool("save", "", "return 'ran';");
    let mut watcher = Watcher::start(&project);
    let mut client = Client::start(&project);
    let ids = [save(&mut client, "a"), save(&mut client, "a")];
    watcher.answer("once");
    watcher.answer("deny");
    assert_eq!(ids.map(|id| result_text(&mut client, id)).iter().filter(|said| *said == "ran").count(), 1);
}

#[test]
fn a_waiting_call_also_ends_by_a_command_by_cancelling_or_when_the_watcher_leaves() {
    let project = saving_project();
    project.run(&["allow", "save"]).ok();
    let watcher = Watcher::start(&project);
    let mut client = Client::start(&project);

    let id = save(&mut client, "a");
    watcher.read_until("> ");
    project.run(&["allow", "save", "--write", "a"]).ok();
    assert_eq!(result_text(&mut client, id), "run 1");
    watcher.read_until("no longer waits");

    let id = save(&mut client, "b");
    watcher.read_until("> ");
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    watcher.read_until("no longer waits");

    let id = save(&mut client, "c");
    watcher.read_until("> ");
    drop(watcher);
    assert!(result_text(&mut client, id).contains("toolhost allow save"));
    assert!(!exists(&project, "b") && !exists(&project, "c"));
}

#[test]
fn denying_a_tool_refuses_its_waiting_call() {
    let project = saving_project();
    let watcher = Watcher::start(&project);
    let mut client = Client::start(&project);
    let id = save(&mut client, "a");
    watcher.read_until("> ");
    project.run(&["deny", "save"]).ok();
    assert!(result_text(&mut client, id).contains("denied for good") && !exists(&project, "a"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_desktop_is_told_of_a_question() {
    let mut project = saving_project();
    let (_bus, address) = crate::support::SessionBus::start(&mut project);
    let desktop = zbus::blocking::connection::Builder::address(&*address).unwrap();
    let desktop = desktop.name("org.freedesktop.Notifications").unwrap().build().unwrap();
    let (mut messages, (sender, notices)) =
        (zbus::blocking::MessageIterator::from(desktop), std::sync::mpsc::channel());
    let is_notice = |message: &zbus::Message| message.header().member().is_some_and(|member| member == "Notify");
    std::thread::spawn(move || sender.send(messages.by_ref().flatten().find(is_notice)));

    let mut client = Client::start(&project);
    client.error("save", json!({ "file": "a" }));
    let notice = notices.recv_timeout(crate::support::WAIT_TIMEOUT).unwrap().unwrap();
    assert_eq!(notice.body().signature().to_string_no_parens(), "susssasa{sv}i");
    let text = String::from_utf8_lossy(notice.body().data()).into_owned();
    assert!(text.contains("save needs your permission") && text.contains("toolhost approve "), "{text}");
}

#[test]
fn a_granted_variable_that_did_not_arrive_is_named() {
    let mut project = Project::new();
    project.set("ARRIVED", "1");
    project.tool("own", "", "return 1;").tool("names_it", "", "return process.env.SHARED ?? 1;").tool(
        "other",
        "",
        "return 1;",
    );
    project.run(&["allow", "own", "--env", "LOST", "--env", "ARRIVED"]).ok();
    project.run(&["allow", "*", "--env", "SHARED"]).ok();
    let mut client = Client::start(&project);
    assert!(client.text("own", json!({})).contains("not set for toolhost: LOST."));
    assert!(client.text("names_it", json!({})).contains("not set for toolhost: SHARED."));
    assert_eq!(client.text("other", json!({})), "1");
}
