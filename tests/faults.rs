//! A bad tool fails its own call, and no other.

use serde_json::{Value, json};

use crate::support::{Client, Project, eventually, text_of};

const IMPORTS: &str = "import fs from 'node:fs';";
const TIME: &str = "time limit";
const MEMORY: &str = "memory limit";

/// Each fault, with what its message must name.
const FAULTS: &[(&str, &str, &str)] = &[
    ("sync_loop", "for (;;) {}", TIME),
    ("microtask_loop", "for (;;) await null;", TIME),
    ("regex", "/^(a+)+$/.test('a'.repeat(64) + '!');", TIME),
    ("atomics_wait", "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);", TIME),
    ("blocked_read", "fs.readFileSync('fifo');", TIME),
    ("never_settles", "await new Promise(() => {});", TIME),
    ("log_flood", "for (;;) console.log('x'.repeat(100));", TIME),
    ("stdout_flood", "for (;;) process.stdout.write('x'.repeat(100) + '\\n');", TIME),
    ("heap", "const all = []; for (;;) all.push(new Array(1e6).fill(1.5));", MEMORY),
    ("huge_array", "'x'.repeat(2e8).split('').length;", MEMORY),
    ("buffers", "const all = []; for (;;) all.push(new Uint8Array(5e7));", MEMORY),
    ("stack", "const down = () => down() + 1; down();", "Maximum call stack size"),
    ("exit", "process.exit(7);", "process.exit(7)"),
    ("abort", "process.abort();", "process.abort()"),
    ("signal", "process.kill(process.pid, 'SIGKILL');", "signal 9"),
    ("rejection", "Promise.reject(new Error('stray')); await new Promise(() => {});", "stray"),
];

fn project(timeout_ms: u64) -> Project {
    let project = Project::new();
    project
        .write(".toolhost/config.json", json!({ "limits": { "memoryMb": 64, "timeoutMs": timeout_ms } }).to_string());
    // The neighbour's count shows that it kept its sandbox throughout.
    project.tool("neighbour", "let calls = 0;", "return String(++calls);");
    assert!(project.program("mkfifo").arg("fifo").status().unwrap().success());
    project
}

fn start(project: &Project) -> Client {
    project.run(&["allow", "*"]).ok();
    Client::start(project)
}

fn begin(client: &mut Client, name: &str, arguments: Value) -> u64 {
    client.send("tools/call", json!({ "name": name, "arguments": arguments }))
}

#[track_caller]
fn failure(client: &mut Client, id: u64) -> String {
    let result = &client.response(id)["result"];
    assert_eq!(result["isError"], true, "{result}");
    text_of(result)
}

fn wait_for_log(project: &Project, text: &str) {
    eventually(text, || project.read("../serve.log").contains(text).then_some(()));
}

/// One test for each fault, so that they wait out their deadlines side by side.
macro_rules! matrix {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            let (_, code, cause) = FAULTS.iter().find(|fault| fault.0 == stringify!($name)).unwrap();
            check_fault(code, cause);
        }
    )*};
}
matrix!(sync_loop microtask_loop regex atomics_wait blocked_read never_settles log_flood stdout_flood);
matrix!(heap huge_array buffers stack exit abort signal rejection);

fn check_fault(code: &str, cause: &str) {
    let project = project(if cause == TIME { 3000 } else { 60_000 });
    project.tool("bad", IMPORTS, &format!("if (!input.fail) return 'fine'; console.log('begun'); {code}"));
    let mut client = start(&project);
    assert_eq!(client.text("neighbour", json!({})), "1");

    let id = begin(&mut client, "bad", json!({ "fail": true }));
    wait_for_log(&project, "begun");
    assert_eq!(client.text("neighbour", json!({})), "2");
    let message = failure(&mut client, id);
    assert!(message.contains(cause), "{message}");
    assert_eq!(client.text("bad", json!({})), "fine");
    assert_eq!(client.text("neighbour", json!({})), "3");

    let records: Vec<_> = project.audit().into_iter().filter(|line| line["input"]["fail"] == true).collect();
    assert_eq!(records.len(), 1, "{records:?}");
    assert!(records[0]["error"].as_str().unwrap().contains(cause), "{records:?}");
    assert_eq!(project.read("../serve.log").matches("begun").count(), 1, "it ran once");
}

#[test]
fn the_same_faults_at_import_break_only_their_own_file() {
    let project = project(60_000);
    let mut client = start(&project);
    assert_eq!(client.text("neighbour", json!({})), "1");
    for (index, (name, code, cause)) in FAULTS.iter().enumerate() {
        project.tool(name, &format!("{IMPORTS} console.log('loading {name}'); {code}"), "return 'loaded';");
        wait_for_log(&project, &format!("loading {name}"));
        assert_eq!(client.text("neighbour", json!({})), (index + 2).to_string(), "{name}");
        // Loads that hang are slow to time out, so `a_load_that_never_ends_is_given_up` tests that once.
        if *cause != TIME {
            let run = project.run(&["call", name]);
            assert!(run.code != 0 && run.stderr.contains(cause), "{name}: {run:?}");
        }
        project.tool(name, "", "return 'mended';");
        eventually(name, || client.names().iter().any(|known| known == name).then_some(()));
        assert_eq!(client.text(name, json!({})), "mended");
    }
}

#[test]
fn a_load_that_never_ends_is_given_up() {
    let project = project(60_000);
    project.tool("stuck", "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);", "");
    project.run(&["call", "stuck"]).fails(2, "did not finish loading within the limit");
}

#[test]
fn results_that_cannot_cross_fail_their_call() {
    let project = project(60_000);
    project.write(".toolhost/config.json", "{}");
    project.tool("cyclic", "", "const loop = {}; loop.self = loop; return loop;");
    project.tool("huge", "", "return 'x'.repeat(1e8);");
    let mut client = start(&project);
    for (name, cause) in [("cyclic", "circular"), ("huge", "limit")] {
        let message = client.error(name, json!({}));
        assert!(message.contains(cause), "{name}: {message:.300}");
    }
    assert_eq!(client.text("neighbour", json!({})), "1");
}

#[test]
fn a_late_rejection_is_recorded_and_fails_no_later_call() {
    let project = project(60_000);
    let body = "if (input.wait) { release(); await new Promise((done) => setTimeout(done, 50)); return 'fine'; }
        new Promise((resolve) => { release = resolve; }).then(() => { throw new Error('too late'); }); return 'early';";
    project.tool("late", "let release;", body);
    let mut client = start(&project);
    assert_eq!(client.text("late", json!({})), "early");
    assert_eq!(client.text("late", json!({ "wait": true })), "fine");
    eventually("a record", || {
        project.audit().iter().any(|line| line["error"].to_string().contains("too late")).then_some(())
    });
}

#[test]
fn a_killed_sandbox_fails_each_of_its_calls_once() {
    let project = project(60_000);
    project.tool(
        "victim",
        "",
        "if (input.n) { console.log('begun ' + input.n); await new Promise(() => {}); } return String(process.pid);",
    );
    let mut client = start(&project);
    let pid = client.text("victim", json!({}));
    let ids = [1, 2].map(|n| begin(&mut client, "victim", json!({ "n": n })));
    wait_for_log(&project, "begun 2");
    assert!(project.program("sh").args(["-c", &format!("kill -9 {pid}")]).status().unwrap().success());
    for id in ids {
        assert!(failure(&mut client, id).contains("killed by signal 9"));
    }
    assert_ne!(client.text("victim", json!({})), pid);
    assert_eq!(project.read("../serve.log").matches("begun").count(), 2);
}

#[test]
fn a_call_that_will_not_stop_takes_its_sandbox_mates_with_a_reason() {
    let project = project(60_000);
    project.tool(
        "shared",
        "",
        "console.log('begun ' + input.n); if (input.n == 2) for (;;) {} await new Promise(() => {});",
    );
    let mut client = start(&project);
    let ids = [1, 2].map(|n| begin(&mut client, "shared", json!({ "n": n })));
    wait_for_log(&project, "begun 2");
    client.notify("notifications/cancelled", json!({ "requestId": ids[1] }));
    assert!(failure(&mut client, ids[0]).contains("would not stop"));
}

#[test]
fn a_client_that_never_reads_the_log_still_gets_answers() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    let project = project(60_000);
    project.tool("noisy", "", "for (let i = 0; i < 900; i++) console.log('x '.repeat(2000)); return 'said';");
    project.run(&["allow", "*"]).ok();
    let mut serve = project.command(&["serve"]);
    let mut host = serve.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let hello =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
    for (id, method, params) in [(1, "initialize", hello), (2, "tools/call", json!({ "name": "noisy" }))] {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        writeln!(host.stdin.as_ref().unwrap(), "{request}").unwrap();
    }
    let mut lines = BufReader::new(host.stdout.take().unwrap()).lines().map_while(Result::ok);
    let answered = std::thread::spawn(move || lines.any(|line| line.contains("said")));
    eventually("an answer", || answered.is_finished().then_some(()));
    host.kill().and_then(|()| host.wait()).unwrap();
    assert!(answered.join().unwrap());
}

#[test]
fn a_damaged_cache_rebuilds_itself() {
    let project = Project::new();
    project.tool("hello", "", "const word: string = 'hello'; return word;");
    for damage in ["truncate -s 0", "truncate -s 40", "sed -i s/hello/jello/g", "sed -i s/e/E/"] {
        assert_eq!(project.call("hello", json!({})).ok(), "hello");
        let line = format!("find ~/.cache/toolhost -type f | grep . | xargs {damage}");
        assert!(project.program("sh").args(["-c", &line]).status().unwrap().success());
        assert_eq!(project.run(&["list", "--json"]).json()["tools"][0]["name"], "hello", "{damage}");
    }
    std::fs::remove_dir_all(project.home.join(".cache/toolhost")).unwrap();
    project.write("../home/.cache/toolhost", "not a folder");
    assert_eq!(project.call("hello", json!({})).ok(), "hello");
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let project = project(60_000);
    let mut client = start(&project);
    let deep = (0..110).fold(json!(1), |inner, _| json!([inner]));
    assert!(client.error("neighbour", json!({ "deep": deep })).contains("limit of 100"));
    assert!(client.error("neighbour", json!({ "big": "x".repeat(17 << 20) })).contains("limit of 16 MB"));
    assert_eq!(client.text("neighbour", json!({})), "1");
}

#[test]
fn calls_at_once_are_bounded() {
    let project = project(60_000);
    let body = "waiting.push(Promise.withResolvers()); await waiting.at(-1).promise; return 'done';";
    project.tool("held", "const waiting = [];", body);
    let mut client = start(&project);
    for _ in 0..1025 {
        begin(&mut client, "held", json!({}));
    }
    client.wait_for(|message| message.to_string().contains("limit of 1024 calls"));
}
