//! The audit log under several hosts, crashes and a disk that refuses it; `toolhost audit`; and telemetry.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Client, Mock, Project, Run, eventually};

/// `echo` returns its input, or fails if told to. `touch` writes `touched`.
fn project() -> Project {
    let project = Project::new();
    project.tool("echo", "", "if (input.fail) throw new Error(input.fail); return input;");
    project.tool(
        "touch",
        "",
        "await ctx.vault.writeFile('touched', ''); if (input.hang) await new Promise((wake) => setTimeout(wake, 1e6));",
    );
    project.run(&["allow", "*", "--write", "touched"]).ok();
    project
}

fn records(project: &Project, flags: &[&str]) -> Vec<Value> {
    project
        .run(&[&["audit", "--json"], flags].concat())
        .ok()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn several_hosts_write_whole_lines_through_a_rotation() {
    let project = project();
    // A sparse file, so that the log is nearly full without using disk space.
    let log = project.audit_file();
    project.write(&log, "");
    std::fs::File::create(&log).unwrap().set_len((64 << 20) - 300_000).unwrap();
    std::thread::scope(|scope| {
        for host in 0..3 {
            let mut client = Client::start(&project);
            scope.spawn(move || {
                let call = |n| json!({ "name": "echo", "arguments": { "mark": format!("{host}-{n}"), "pad": "x".repeat(5000) } });
                let sent: Vec<_> = (0..40).map(|n| client.send("tools/call", call(n))).collect();
                sent.into_iter().for_each(|id| drop(client.response(id)));
            });
        }
    });
    let all = records(&project, &[]);
    assert_eq!(
        (all.len(), all.iter().map(|record| &record["input"]["mark"]).collect::<HashSet<_>>().len()),
        (120, 120)
    );
    assert!((1..120).contains(&project.audit().len()) && log.with_added_extension("000001").exists());
}

#[test]
fn a_call_with_an_effect_is_on_record_when_its_host_is_killed() {
    let project = project();
    let mut client = Client::start(&project);
    client.send("tools/call", json!({ "name": "touch", "arguments": { "hang": true } }));
    eventually("the write", || project.root.join("touched").exists().then_some(()));
    drop(client);

    project.call("touch", json!({})).ok();
    let statuses = |records: Vec<Value>| records.iter().map(|record| record["status"].to_string()).collect::<String>();
    assert_eq!(statuses(project.audit()), r#""started""started""ok""#);
    assert_eq!(
        records(&project, &["--failed"]).iter().map(|record| &record["input"]).collect::<Vec<_>>(),
        [&json!({ "hang": true })]
    );
    assert_eq!(project.run(&["audit"]).ok().matches("unfinished").count(), 1);
}

#[test]
fn calls_are_refused_while_the_log_cannot_be_written() {
    let project = project();
    std::fs::create_dir_all(project.audit_file()).unwrap();
    project.call("touch", json!({})).fails(3, "audit log");
    let mut client = Client::start(&project);
    assert!(client.error("touch", json!({})).contains("audit log"));
    assert!(!project.root.join("touched").exists());

    std::fs::remove_dir(project.audit_file()).unwrap();
    client.text("echo", json!({}));
    assert_eq!(project.audit().iter().map(|record| &record["status"]).collect::<Vec<_>>(), ["refused", "ok"]);
}

#[test]
fn a_disk_that_fills_mid_line_leaves_whole_lines_and_no_unrecorded_effect() {
    let project = project();
    project.call("echo", json!({})).ok();
    let log = &project.audit_file();
    let before = project.read(log).repeat((1 << 20) / project.read(log).len() - 1);
    project.write(log, &before);
    // A size limit cuts a write short just as a full disk does, and needs no mount.
    let script = format!("trap '' XFSZ; ulimit -f 1024; toolhost call touch --pad {}", "x".repeat(2000));
    Run::from(project.program("bash").args(["-c", &script]).output().unwrap()).fails(3, "audit log");
    assert!(!project.root.join("touched").exists());
    assert!(project.read(log) == before);
}

#[test]
fn large_values_are_cut() {
    let project = project();
    project.call("echo", json!({ "text": "x".repeat(1 << 20) })).ok();
    let record = &project.audit()[0];
    assert_eq!((&record["input"]["$cut"]["bytes"], &record["input"]), (&json!((1 << 20) + 11), &record["output"]));
}

#[test]
fn records_and_whole_results_stay_out_of_the_project_and_away_from_other_tools() {
    let project = project();
    project.tool("peek", "import fs from 'fs';", "return fs.readFileSync(input.path, 'utf8').length");
    let listing = || Run::from(project.program("find").output().unwrap()).stdout;
    let before = listing();
    let text = Client::start(&project).text("echo", json!({ "text": "x".repeat(60_000) }));
    assert_eq!(listing(), before);

    let (_, whole) = text.trim_end_matches(']').rsplit_once("is in ").unwrap();
    assert_eq!(project.read(whole).len(), 60_011);
    project.write(".toolhost/output/earlier.txt", "left by an earlier release");
    for path in [whole.into(), project.audit_file(), ".toolhost/output/earlier.txt".into()] {
        assert_eq!(project.call("peek", json!({ "path": path })).fails(3, "read").stdout, "");
    }
}

#[test]
fn kitions_log_stays_in_its_folder_and_git_ignores_it() {
    let project = project();
    project.call("echo", json!({ "n": 1 })).ok();
    std::fs::create_dir(project.root.join(".kition")).unwrap();
    project.call("echo", json!({ "n": 2 })).ok();
    assert_eq!(project.read(".kition/audit.jsonl").lines().count(), 1);
    assert_eq!(records(&project, &[]).iter().map(|record| &record["input"]["n"]).collect::<Vec<_>>(), [1, 2]);
    let status =
        Run::from(project.program("sh").args(["-c", "git init -q && git status --short -uall"]).output().unwrap());
    assert_eq!(status.ok(), "?? .toolhost/tools/echo.ts\n?? .toolhost/tools/touch.ts");
}

#[test]
fn a_read_only_project_serves() {
    let project = project();
    std::fs::create_dir(project.root.join(".kition")).unwrap();
    let chmod = |mode: &str| assert!(project.program("chmod").args(["-R", mode, "."]).status().unwrap().success());
    chmod("a-w");
    let run = project.call("echo", json!({}));
    chmod("u+w");
    assert_eq!((run.ok(), records(&project, &[]).len()), ("{}", 1));
}

#[test]
fn a_long_log_is_listed_in_constant_memory() {
    const CALLS: usize = 4000;
    let project = project();
    project.call("echo", json!({ "pad": "x".repeat(8000) })).ok();
    let log = project.audit_file();
    project.write(&log, project.read(&log).repeat(CALLS));
    // The log holds 64 MB, and the command may allocate 48.
    let script = format!("ulimit -d 49152; for form in --json ''; do toolhost audit -n {CALLS} $form | wc -l; done");
    let counted = Run::from(project.program("bash").args(["-c", &script]).output().unwrap());
    assert_eq!(counted.ok(), format!("{CALLS}\n{}", CALLS + 1));
}

#[test]
fn the_command_filters_and_shows_text_as_text() {
    let project = project();
    assert!(project.run(&["audit"]).stderr.contains("No call"));
    project.call("touch", json!({})).ok();
    project.call("echo", json!({ "fail": "\u{1b}[2Jgone" })).fails(1, "gone");
    let table = project.run(&["audit"]);
    assert!(
        table.ok().lines().count() == 3 && table.ok().contains("(write ") && !table.ok().contains('\u{1b}'),
        "{table:?}"
    );

    let tools = |flags: &[&str]| {
        records(&project, flags).iter().map(|record| record["tool"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(tools(&["--since", "1h"]), ["touch", "echo"]);
    assert_eq!([tools(&["--tool", "t*"]), tools(&["--failed"]), tools(&["-n", "1"])], [["touch"], ["echo"], ["echo"]]);
    assert!(tools(&["--since", "2999-01-01"]).is_empty());
    project.run(&["audit", "--since", "whenever"]).fails(2, "such as 30m");
}

#[test]
fn following_prints_calls_as_they_end() {
    let project = project();
    project.call("echo", json!({ "n": 1 })).ok();
    let mut follower = project.command(&["audit", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut rows = BufReader::new(follower.stdout.take().unwrap()).lines().skip(1);
    let first = rows.next();
    project.call("echo", json!({ "n": 2 }));
    let second = rows.next();
    _ = (follower.kill(), follower.wait());
    assert!(first.unwrap().unwrap().ends_with(r#"{"n":1}"#) && second.unwrap().unwrap().ends_with(r#"{"n":2}"#));
}

#[test]
fn calls_become_spans_and_metrics_without_their_data() {
    let (mut project, collector) = (project(), Mock::saying("{}"));
    project.set("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url(""));
    project.set("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    project.set("OTEL_EXPORTER_OTLP_HEADERS", "x-team=tools");
    project.set("TRACEPARENT", &format!("00-{}-{}-01", "a".repeat(32), "b".repeat(16)));
    project.call("echo", json!({ "fail": "private words" })).fails(1, "private words");

    let sent = |path: &str| {
        let request = collector.received().into_iter().find(|request| request.path == path).expect(path);
        assert!(request.header("x-team") == Some("tools") && !request.body.contains("private words"));
        serde_json::from_str::<Value>(&request.body).unwrap()
    };
    let span = &sent("/v1/traces")["resourceSpans"][0]["scopeSpans"][0]["spans"][0];
    assert_eq!(
        (&span["name"], &span["traceId"], &span["status"]["code"]),
        (&json!("execute_tool echo"), &json!("a".repeat(32)), &json!(2))
    );
    assert_eq!(
        sent("/v1/metrics")["resourceMetrics"][0]["scopeMetrics"][0]["metrics"][0]["name"],
        "toolhost.call.duration"
    );
}

#[test]
fn another_programs_telemetry_settings_cost_one_warning_and_no_call() {
    for (name, value) in [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd")] {
        let (mut project, collector) = (project(), Mock::saying("{}"));
        project.set("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url(""));
        project.set(name, value);
        let run = project.call("echo", json!({}));
        assert_eq!((run.ok(), run.stderr.matches("telemetry is not sent").count()), ("{}", 1), "{run:?}");
        assert_eq!(Client::start(&project).text("echo", json!({})), "{}");
        assert!(collector.received().is_empty());
    }
}

#[test]
fn a_collector_that_never_answers_costs_a_warning_and_no_call() {
    let (mut project, silent) = (project(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    project.set("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", silent.local_addr().unwrap()));
    project.set("OTEL_BSP_MAX_QUEUE_SIZE", "99999999999999");
    assert_eq!(project.call("echo", json!({})).fails(0, "does not answer").stdout, "{}\n");
}

#[test]
fn a_collector_that_refuses_costs_a_warning_and_no_call() {
    let (mut project, collector) = (project(), Mock::start(|_| Mock::response(401, &[], "")));
    project.set("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url(""));
    project.set("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    assert_eq!(project.call("echo", json!({})).fails(0, "cannot send telemetry").stdout, "{}\n");
}

#[test]
fn a_served_call_joins_its_callers_trace_and_is_exported_at_shutdown() {
    let (mut project, collector) = (project(), Mock::saying("{}"));
    project.set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &collector.url("/spans"));
    project.set("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    let mut client = Client::start(&project);
    let parent = format!("00-{}-{}-01", "c".repeat(32), "d".repeat(16));
    client.request("tools/call", json!({ "name": "touch", "arguments": {}, "_meta": { "traceparent": parent } }));
    drop(client.child.stdin.take());
    assert!(client.child.wait().unwrap().success());

    let [request] = &collector.received()[..] else { panic!("{:?}", collector.received()) };
    let spans = &serde_json::from_str::<Value>(&request.body).unwrap()["resourceSpans"][0]["scopeSpans"][0]["spans"];
    assert_eq!(
        (&spans[0]["parentSpanId"], &spans[0]["events"][0]["name"], &spans[1]),
        (&json!("d".repeat(16)), &json!("write"), &Value::Null)
    );
}

#[test]
fn a_replica_writes_its_records_to_standard_output() {
    let project = project();
    let mut server = project.command(&["serve", "--http", "0", "--no-auth", "--stateless", "--audit-stdout"]);
    let mut server = server.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(server.stderr.take().unwrap()).lines().map_while(Result::ok);
    let address = said.find_map(|line| Some(line.split_once("http://")?.1.strip_suffix("/mcp")?.to_owned())).unwrap();
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "echo", "arguments": { "n": 1 } } }).to_string();
    let mut connection = std::net::TcpStream::connect(&address).unwrap();
    let head = "content-type: application/json\r\naccept: application/json, text/event-stream\r\nconnection: close";
    write!(
        connection,
        "POST /mcp HTTP/1.1\r\nhost: {address}\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    let response = std::io::read_to_string(connection).unwrap();
    server.kill().unwrap();

    let record: Value = serde_json::from_slice(&server.wait_with_output().unwrap().stdout).expect(&response);
    assert_eq!((&record["status"], &record["output"]), (&json!("ok"), &json!({ "n": 1 })));
    assert!(!project.audit_file().exists());
}
