//! When a tool's child programs are ended, and when they outlive its call.

use super::*;
use crate::support::{descendants, eventually, is_running, process_status, text_of};

/// The host's descendants, and the daemons that it traces, which have another parent.
fn processes(client: &Client) -> Vec<u32> {
    let host = client.child.id();
    let is_traced = |pid: &u32| {
        process_status(*pid, "TracerPid")
            .is_some_and(|tracer| std::fs::exists(format!("/proc/{host}/task/{tracer}")).unwrap())
    };
    let all = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let found: std::collections::BTreeSet<u32> = all.filter(is_traced).chain(descendants(host)).collect();
    found.into_iter().collect()
}

/// Waits until exactly `count` `sleep` processes run under the host, and returns their ids.
fn sleepers(client: &Client, count: usize) -> Vec<u32> {
    eventually("the programs start", || {
        let mut all = processes(client);
        all.retain(|pid| process_status(*pid, "Name").as_deref() == Some("sleep"));
        (all.len() == count).then_some(all)
    })
}

fn wait_until_ended(pids: &[u32]) {
    eventually("the processes end", || (!pids.iter().copied().any(is_running)).then_some(()));
}

fn start_call(client: &mut Client, name: &str, arguments: Value) -> u64 {
    client.send("tools/call", json!({ "name": name, "arguments": arguments }))
}

#[test]
fn cancelling_fires_the_signal_and_ends_that_calls_children_only() {
    let project = project(&["--run", "sleep", "--run", "setsid"]);
    let body = "if (input.report) return seen.join();
        cp.spawn('setsid', ['--fork', 'sleep', '1000'], { stdio: 'ignore' });
        await new Promise((done) => ctx.signal.addEventListener('abort', done));
        seen.push('aborted');";
    project.tool("waits", &format!("{IMPORTS} const seen = [];"), body);
    let mut client = Client::start(&project);
    let cancelled = start_call(&mut client, "waits", json!({}));
    let first = sleepers(&client, 1);
    start_call(&mut client, "waits", json!({}));
    sleepers(&client, 2);
    client.notify("notifications/cancelled", json!({ "requestId": cancelled }));
    wait_until_ended(&first);
    // The module's state shows that its sandbox was spared.
    eventually("the signal", || (client.text("waits", json!({ "report": true })) == "aborted").then_some(()));
    sleepers(&client, 1);
}

#[test]
fn cancelling_a_synchronous_run_ends_it_and_spares_the_sandbox() {
    let project = project(&["--run", "sleep"]);
    project.tool("blocks", IMPORTS, "if (input.block) cp.execSync('sleep 1000'); return String(process.pid);");
    let mut client = Client::start(&project);
    let pid = client.text("blocks", json!({}));
    let id = start_call(&mut client, "blocks", json!({ "block": true }));
    let programs = sleepers(&client, 1);
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    wait_until_ended(&programs);
    assert_eq!(client.text("blocks", json!({})), pid);
}

#[test]
fn nothing_outlives_a_host_that_is_killed_outright() {
    for flag in ["--run", "--run-unconfined"] {
        let project = project(&[flag, "sleep", flag, "setsid"]);
        project.tool(
            "spins",
            IMPORTS,
            "cp.execSync('setsid --fork sleep 1000', { stdio: 'ignore' }); cp.spawn('sleep', ['1000']); for (;;) {}",
        );
        let mut client = Client::start(&project);
        start_call(&mut client, "spins", json!({}));
        sleepers(&client, 2);
        let everything = processes(&client);
        client.child.kill().unwrap();
        wait_until_ended(&everything);
        assert_eq!(project.audit().last().unwrap()["status"], "started");
    }
}

#[test]
fn a_tool_signals_its_own_children_and_nothing_else() {
    let project = project(&["--run", "sleep"]);
    let body = "const child = cp.spawn('sh', ['-c', 'sleep 1000 & echo up; wait'], { detached: true });
        await new Promise((up) => child.stdout.once('data', up));
        process.kill(-child.pid, 'SIGTERM');
        const signal = await new Promise((done) => child.on('close', (_, signal) => done(signal)));
        const send = (pid, signal) => { try { return process.kill(pid, signal) } catch (error) { return error.code } };
        return [signal, send(input.pid, 'SIGKILL'), send(input.pid, 0), send(2 ** 30, 0)];";
    project.tool("signals", IMPORTS, body);
    let mut other = std::process::Command::new("sleep").arg("1000").spawn().unwrap();
    let said = project.call("signals", json!({ "pid": other.id() })).json();
    assert_eq!((said, other.try_wait().unwrap()), (json!(["SIGTERM", "EPERM", true, "ESRCH"]), None));
    other.kill().unwrap();
    other.wait().unwrap();
}

#[test]
fn a_failed_start_has_the_systems_code_and_no_status() {
    let project = project(&["--run", "*"]);
    let body = "const start = async (file, ...args) => {
          const { status, error } = cp.spawnSync(file, args);
          return [status, error.code, await new Promise((resolve) => cp.execFile(file, args, (error) => resolve(error.code)))];
        };
        return [await start('./plain.sh'), await start('./gone.sh'), await start('echo', 'x'.repeat(3 << 20))];";
    project.tool("start", IMPORTS, body).write("plain.sh", "#!/bin/sh");
    let expected = ["EACCES", "ENOENT", "E2BIG"].map(|code| json!([null, code, code]));
    assert_eq!(project.call("start", json!({})).json(), json!(expected));
}

#[test]
#[cfg(target_os = "linux")]
fn a_script_with_no_interpreter_line_runs_in_the_shell_under_the_same_grants() {
    for (grant, is_confined) in [("--run", true), ("--run-unconfined", false)] {
        let project = project(&[grant, "./bare"]);
        project.write("bare", "printf '%s|' \"$@\"; if [ \"$1\" = leave ]; then echo out > ../outside; fi");
        run_directly(&project, "chmod +x bare");
        assert_eq!(run(&project, &["./bare", "a b", "$HOME"]).ok(), "a b|$HOME|");
        let left = run(&project, &["./bare", "leave"]);
        assert_eq!(left.code, if is_confined { 3 } else { 0 }, "{left:#?}");
        assert_eq!(project.base.join("outside").exists(), !is_confined);
    }
}

#[test]
fn child_programs_are_bounded() {
    let project = project(&["--run", "sleep"]);
    let body = "for (let i = 0; i < 256; i++) cp.spawn('sleep', ['1000'], { stdio: 'ignore' });
        await new Promise((_, fail) => cp.spawn('sleep', ['1000']).on('error', fail));";
    project.tool("many", IMPORTS, body);
    project.call("many", json!({})).fails(1, "limit of 256 child programs");
}

#[test]
fn a_program_is_killed_at_its_memory_limit() {
    let project = project(&["--run", "python3"]);
    project.write(".toolhost/config.json", r#"{ "limits": { "programMemoryMb": 50 } }"#);
    run(&project, &["python3", "-c", "import time; held = b'x' * (80 << 20); time.sleep(1000)"])
        .fails(1, "memory limit of 50 MB (`limits.programMemoryMb`)");
}

#[test]
fn a_stopped_call_ends_the_program_that_its_tool_waits_for() {
    let project = project(&["--run", "*", "--write", "."]);
    project.write(".env", "private");
    let body = "const waits = cp.spawn('sh', ['-c', 'echo half > made; echo up; exec sleep 1000']);
        waits.stdout.once('data', () => cp.spawn('cat', ['.env']));
        await new Promise((done) => waits.on('close', done));";
    project.tool("waits", IMPORTS, body);
    project.call("waits", json!({})).fails(3, "--read .env");
    assert!(!project.root.join("made").exists());
}

#[test]
fn a_program_that_outlives_its_call_is_refused_but_not_killed() {
    let project = project(&["--run", "*", "--write", "out"]);
    project.write(".env", "private").write("out/kept", "mine");
    project.write("job", "until [ -e out/go ]; do sleep 0.01; done; cat .env; echo lost > out/kept; tail -f /dev/null");
    project.tool("starts", IMPORTS, "cp.spawn('sh', ['job'], { stdio: 'ignore' }); return 'started';");
    let mut client = Client::start(&project);
    client.text("starts", json!({}));
    project.write("out/go", "");
    let is_tail = |pid: &u32| process_status(*pid, "Name").as_deref() == Some("tail");
    eventually("it goes on", || processes(&client).into_iter().find(is_tail));
    assert_eq!(project.read("out/kept"), "mine");
}

#[test]
fn a_sandbox_with_a_live_program_is_not_evicted_and_a_reload_that_ends_it_says_so() {
    let project = project(&["--run", "sleep"]);
    let body = "if (input.start) cp.spawn('sleep', ['1000'], { stdio: 'ignore' }); return 'first';";
    project.tool("starts", IMPORTS, body);
    // With `starts`, this is one more sandbox than the pool keeps. The others have module state too, so `starts` would
    // be evicted first if it had no running program.
    let others: Vec<_> = (0..128).map(|number| format!("other{number}")).collect();
    others.iter().for_each(|name| _ = project.tool(name, "let calls = 0;", "return ++calls;"));
    let mut client = Client::start(&project);
    client.text("starts", json!({ "start": true }));
    let programs = sleepers(&client, 1);
    others.iter().for_each(|name| assert_eq!(client.text(name, json!({})), "1"));
    assert_eq!(client.text("other1", json!({})), "2");
    let evicted = text_of(&client.call("other0", json!({})));
    assert!(evicted.starts_with('1') && evicted.contains("forgot what it kept in memory"), "{evicted}");
    assert!(is_running(programs[0]));

    project.tool("starts", IMPORTS, &body.replace("first", "second"));
    wait_until_ended(&programs);
    let said = text_of(&client.call("starts", json!({})));
    assert!(said.contains("second") && said.contains("was loaded again, which ended sleep"), "{said}");
}

#[test]
fn going_without_what_was_never_granted_leaves_a_program_running_and_losing_a_grant_does_not() {
    let project = project(&["--run", "*", "--net", "a.invalid:443"]);
    let body = "if (input.start) cp.spawn('sleep', ['1000'], { stdio: 'ignore' }); return 'done';";
    project.write(".env", "private").tool("starts", IMPORTS, body);
    let mut client = Client::start(&project);
    client.text("starts", json!({ "start": true }));
    let programs = sleepers(&client, 1);

    project.run(&["deny", "starts", "--read", ".env", "--net", "b.invalid"]).ok();
    assert_eq!(client.text("starts", json!({})), "done");
    assert!(is_running(programs[0]));

    project.run(&["deny", "starts", "--net", "a.invalid"]).ok();
    client.call("starts", json!({}));
    wait_until_ended(&programs);
}
