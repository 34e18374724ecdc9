//! Worker threads, under the same checks as the tool that starts them.

use serde_json::json;

use crate::support::{Client, Mock, Project};

const IMPORTS: &str = "import { Worker } from 'worker_threads'; import { once } from 'events';";

/// A project whose tool `t` runs `input.code` in a worker, and returns what that returns.
fn project() -> Project {
    let project = Project::new();
    let body = "const code = `(async () => { ${input.code} })().then((result) => require('worker_threads').parentPort.postMessage(result))`;
        return (await once(new Worker(code, { eval: true, ...input.options }), 'message'))[0] ?? 'done';";
    project.tool("t", IMPORTS, body);
    project
}

#[test]
fn a_worker_needs_the_grants_that_its_tool_would() {
    let (project, mock) = (project(), Mock::saying("hello"));
    project.write("../outside.txt", "private").write("../outside.cjs", "module.exports = 'private'");
    let (address, port) = (&mock.address, mock.address.rsplit(':').next().unwrap());
    let socket = format!("await require('events').once(require('net').connect({port}, '127.0.0.1'), 'connect')");
    let effects = [
        ("require('fs').writeFileSync('made', 'x')".into(), ["--write", "made"], "done"),
        ("return require('fs').readFileSync('../outside.txt', 'utf8')".into(), ["--read", "../outside.txt"], "private"),
        ("return require(`${process.cwd()}/../outside.cjs`)".into(), ["--read", "../outside.cjs"], "private"),
        ("return Bun.$`printf ran`.text()".into(), ["--run", "printf"], "ran"),
        (socket, ["--net", address], "done"),
        (format!("return (await fetch('http://{address}')).text()"), ["--net", address], "hello"),
    ];
    for (code, [flag, _], _) in &effects {
        let refused = project.call("t", json!({ "code": code }));
        assert!(!refused.fails(3, flag).stdout.contains("private"));
    }
    assert!(!project.root.join("made").exists() && mock.connections() == 0);
    for (code, [flag, value], result) in &effects {
        project.run(&["allow", "t", flag, value]).ok();
        assert_eq!(project.call("t", json!({ "code": code })).ok(), *result, "{code}");
    }
    assert_eq!(project.read("made"), "x");
}

#[test]
fn a_tool_file_can_be_its_own_worker_from_the_first_call_on() {
    let imports = "import { Worker, isMainThread, parentPort } from 'worker_threads';
        if (!isMainThread) parentPort.postMessage('from the worker');";
    let project = Project::new();
    project.tool(
        "t",
        imports,
        "return new Promise((resolve) => new Worker(new URL(import.meta.url)).on('message', resolve))",
    );
    for _ in 0..2 {
        assert_eq!(project.run(&["call", "t"]).ok(), "from the worker");
    }
}

#[test]
fn terminate_stops_a_worker_that_never_yields() {
    let body = "const count = new Int32Array(new SharedArrayBuffer(4));
        const code = `const { workerData, parentPort } = require('worker_threads'); parentPort.postMessage(0); for (;;) Atomics.add(workerData, 0, 1)`;
        const worker = new Worker(code, { eval: true, workerData: count });
        await once(worker, 'message');
        await worker.terminate();
        for (let last; last !== count[0]; await Bun.sleep(200)) last = count[0];
        return 'stopped';";
    assert_eq!(Project::new().tool("t", IMPORTS, body).run(&["call", "t"]).ok(), "stopped");
}

#[test]
fn an_error_that_nobody_listens_for_fails_the_call() {
    let body = "await new Promise((resolve) => new Worker('throw new Error(`broken`)', { eval: true }).on('message', resolve))";
    Project::new().tool("t", IMPORTS, body).run(&["call", "t"]).fails(1, "broken");
}

#[test]
fn a_pool_of_workers_fits_the_default_memory_limit() {
    let body = "const code = `const { parentPort } = require('worker_threads'); parentPort.on('message', () => {}).postMessage(1)`;
        return (await Promise.all(Array.from({ length: 16 }, () => once(new Worker(code, { eval: true }), 'message')))).length;";
    assert_eq!(Project::new().tool("t", IMPORTS, body).run(&["call", "t"]).ok(), "16");
}

#[test]
fn memory_is_limited_for_a_worker_or_for_the_whole_tool() {
    let project = project();
    project.write(".toolhost/config.json", r#"{"limits": {"memoryMb": 64}}"#);
    let code = "for (const kept = []; ; ) kept.push(new Array(1e4).fill(1.5))";
    project.call("t", json!({ "code": code })).fails(1, "memory limit of 64 MB");
    let options = json!({ "resourceLimits": { "maxOldGenerationSizeMb": 24 } });
    project
        .call("t", json!({ "code": code, "options": options }))
        .fails(1, "Worker terminated due to reaching memory limit");
}

#[test]
fn a_worker_that_outlives_its_call_acts_for_the_next() {
    let project = Project::new();
    let worker = "import { parentPort } from 'worker_threads';
        parentPort.on('message', async (name) => parentPort.postMessage(await Bun.write(`out/${name}`, name)));";
    let body = "(worker ??= new Worker(new URL('../worker.ts', import.meta.url))).postMessage(input.name);
        return `${(await once(worker, 'message'))[0]} in ${worker.threadId}`;";
    project.write(".toolhost/worker.ts", worker).tool("t", &format!("{IMPORTS} let worker;"), body);
    project.write("out/keep", "").run(&["allow", "t", "--write", "out"]).ok();
    let mut client = Client::start(&project);
    assert_eq!(client.text("t", json!({ "name": "first" })), "5 in 1");
    assert_eq!(client.text("t", json!({ "name": "second" })), "6 in 1");
    drop(client);
    let record = project.audit().into_iter().rfind(|record| record.to_string().contains("out/second")).unwrap();
    assert!(record.to_string().contains(r#""name":"second""#), "{record}");
}
