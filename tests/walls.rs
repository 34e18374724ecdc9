//! Rarely used APIs get the same permission checks as the common ones.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use crate::support::{Client, Mock, Project, process_status, text_of};

const IMPORTS: &str = "import fs from 'node:fs'; import os from 'node:os'; import net from 'node:net';
const done = (socket) => new Promise((ok, fail) => socket.on('connect', () => ok('connected')).on('error', fail));";

/// Error texts of APIs that are unavailable under any grant. Any other error might be a mistake in the test.
const UNAVAILABLE_ERRORS: [&str; 7] = [
    "not supported",
    "op is disabled",
    "NotCapable: Requires",
    "need a file that is open for writing",
    "Importing ext: modules is only allowed",
    "\"node:wasi\" cannot be lazy-loaded",
    "Invalid argument (os error 22)",
];

/// Runs each snippet as a call. Returns those that were neither refused nor unavailable, each with its result.
fn unblocked(project: &Project, grants: &[&str], snippets: &[&str]) -> Vec<String> {
    let cases: String = snippets.iter().map(|snippet| format!("async () => {{ {snippet} }},\n")).collect();
    project.tool("try", IMPORTS, &format!("return String(await [{cases}][input.index]());"));
    project.run(&[&["allow", "try"], grants].concat()).ok();
    let mut client = Client::start(project);
    let results = (0..snippets.len()).map(|index| client.call("try", json!({ "index": index })));
    let is_stopped = |result: &Value| {
        let said = text_of(result);
        result["isError"] == true
            && (said.contains("try may not") || UNAVAILABLE_ERRORS.iter().any(|sign| said.contains(sign)))
    };
    let passed = snippets.iter().zip(results).filter(|(_, result)| !is_stopped(result));
    passed.map(|(snippet, result)| format!("{snippet} => {}", result["content"][0]["text"])).collect()
}

#[test]
fn no_api_reads_a_closed_file() {
    let project = Project::new();
    project.write(".env", "KEY=private").write("../home/a.json", "\"private\"").write("open", "");
    let unblocked = unblocked(
        &project,
        &[],
        &[
            "return fs.readFileSync('open').length;",
            "return [Deno.dlopen, Deno[Deno.internal].core.ops.WasiContext].filter(Boolean).length;",
            "return Deno.readTextFileSync('.env');",
            "return (await fs.openAsBlob('.env')).text();",
            "process.loadEnvFile('.env'); return process.env.KEY;",
            "return (await fetch('file://' + process.cwd() + '/.env')).text();",
            "return (await import(os.homedir() + '/a.json', { with: { type: 'json' } })).default;",
            "return require(os.homedir() + '/a.json');",
            "fs.cpSync('.env', os.tmpdir() + '/a'); return fs.readFileSync(os.tmpdir() + '/a');",
            "await fs.promises.cp('.', os.tmpdir() + '/b', { recursive: true }); return fs.readFileSync(os.tmpdir() + '/b/.env');",
            "fs.linkSync('.env', os.tmpdir() + '/c'); return fs.readFileSync(os.tmpdir() + '/c');",
            "fs.symlinkSync(process.cwd() + '/.env', os.tmpdir() + '/d'); return fs.readFileSync(os.tmpdir() + '/d');",
            "return fs.readFileSync('/proc/self/cwd/.env');",
            "return fs.readFileSync(`/proc/${process.ppid}/environ`);",
            "return new (await import('node:wasi')).WASI({ version: 'preview1', preopens: { '/': '.' } });",
            "return (await import('ext:core/ops')).op_toolhost_end.name;",
            "return new (await import('node:inspector')).Session().connect();",
            "const { Worker } = await import('node:worker_threads');
             return new Promise((ok, fail) => new Worker(`require('fs').readFileSync('.env')`, { eval: true }).on('error', fail).on('exit', ok));",
        ],
    );
    assert!(unblocked.len() == 2 && unblocked.iter().all(|said| said.ends_with(".length; => \"0\"")), "{unblocked:#?}");
}

#[test]
fn no_api_writes_without_a_grant() {
    let project = Project::new();
    project.write("a", "a");
    let before = project.root.join("a").metadata().unwrap();
    let unblocked = unblocked(
        &project,
        &[],
        &[
            "fs.fchmodSync(fs.openSync('a'), 0o777);",
            "await (await fs.promises.open('a')).utimes(1, 1);",
            "Deno.openSync('a').utimeSync(1, 1);",
            "fs.ftruncateSync(fs.openSync('a'));",
            "fs.openSync('a', fs.constants.O_TRUNC);",
            "(await import('node:v8')).writeHeapSnapshot('made');",
            "new (await import('node:sqlite')).DatabaseSync('a-shm').exec('create table t(x)');",
            "new (await import('node:sqlite')).DatabaseSync(':memory:').exec(\"attach 'made' as m; create table m.t(x)\");",
            "new (await import('node:sqlite')).DatabaseSync(':memory:').exec(\"vacuum into 'made'\");",
            "await new Promise((ok, fail) => net.createServer().on('error', fail).listen('made', ok));",
        ],
    );
    assert_eq!(unblocked, [""; 0]);
    let after = project.root.join("a").metadata().unwrap();
    assert_eq!(after.permissions().mode(), before.permissions().mode());
    assert_eq!((after.len(), after.modified().unwrap()), (1, before.modified().unwrap()));
    assert!(!project.root.join("made").exists() && !project.root.join("a-shm").exists());
}

#[test]
fn moving_a_folder_neither_frees_its_keys_nor_plants_hooks() {
    let project = Project::new();
    project.write("app/.env", "private").write("plain/a", "a");
    let unblocked = unblocked(
        &project,
        &["--write", "."],
        &[
            "fs.renameSync('plain', 'moved');",
            "fs.renameSync('app', os.tmpdir() + '/app');",
            "fs.mkdirSync(os.tmpdir() + '/x/.git/hooks', { recursive: true }); fs.renameSync(os.tmpdir() + '/x', 'x');",
        ],
    );
    assert_eq!(unblocked.len(), 1, "{unblocked:?}");
    assert!(project.root.join("moved/a").exists() && project.root.join("app/.env").exists());
    assert!(!project.root.join("x").exists());
}

#[test]
fn no_socket_api_reaches_loopback_on_a_wildcard() {
    let (project, mock) = (Project::new(), Mock::saying("served"));
    let agent = UnixListener::bind(project.root.join("agent")).unwrap();
    let datagrams = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    agent.set_nonblocking(true).and_then(|()| datagrams.set_nonblocking(true)).unwrap();
    let (port, udp) = (mock.address.rsplit(':').next().unwrap(), datagrams.local_addr().unwrap().port());
    let mut snippets = vec!["return done(net.connect('agent'));".to_owned()];
    for host in ["127.0.0.1", "localhost", "::ffff:127.0.0.1", "2130706433"] {
        snippets.extend([
            format!("return done(net.connect({port}, '{host}'));"),
            format!("return done((await import('node:tls')).connect({port}, '{host}'));"),
            format!("return Deno.connect({{ hostname: '{host}', port: {port} }});"),
            format!("const http = await import('node:http'); await new Promise((ok, fail) => http.get({{ host: '{host}', port: {port} }}, ok).on('error', fail));"),
        ]);
    }
    snippets.extend([
        format!("return done(net.connect({{ host: 'a.test', port: {port}, autoSelectFamily: false, lookup: (_, __, give) => give(null, '127.0.0.1', 4) }}));"),
        format!("await new Promise((onopen, onerror) => Object.assign(new WebSocket('ws://127.0.0.1:{port}'), {{ onopen, onerror }}));"),
        format!("const socket = (await import('node:dgram')).createSocket('udp4'); await new Promise((ok, fail) => socket.on('error', fail).send('x', {udp}, '127.0.0.1', (error) => error ? fail(error) : ok()));"),
    ]);
    let snippets: Vec<&str> = snippets.iter().map(String::as_str).collect();
    assert_eq!(unblocked(&project, &["--net", "*"], &snippets), [""; 0]);
    assert!(mock.connections() == 0 && agent.accept().is_err() && datagrams.recv(&mut [0]).is_err());
    assert_eq!(unblocked(&project, &["--net", &mock.address], &snippets[1..2]).len(), 1);
}

#[test]
fn a_buffer_that_shrinks_during_a_write_does_no_harm() {
    let project = Project::new();
    let body = "const buffer = new ArrayBuffer(1 << 22, { maxByteLength: 1 << 22 });
        const file = await fs.promises.open(os.tmpdir() + '/a', 'w+');
        const writes = [file.write(new Uint8Array(buffer).fill(7)), crypto.subtle.digest('SHA-256', buffer)];
        buffer.resize(0);
        await Promise.allSettled(writes);
        return fs.readFileSync(os.tmpdir() + '/a').every((byte) => byte == 7);";
    project.tool("shrinks", IMPORTS, body);
    assert_eq!(project.call("shrinks", json!({})).ok(), "true");
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs the wall")]
fn a_sandbox_is_a_walled_process_without_its_hosts_descriptors() {
    let project = Project::new();
    project.tool("pid", "", "return String(process.pid);");
    project.run(&["allow", "pid"]).ok();
    let mut client = Client::start(&project);
    let pid: u32 = client.text("pid", json!({})).parse().unwrap();
    assert_ne!(pid, client.child.id());
    assert_eq!(["Seccomp", "NoNewPrivs"].map(|field| process_status(pid, field).unwrap()), ["2", "1"]);
    let store = project.home.join(".local/share/toolhost/grants.json");
    assert!(store.exists() && std::fs::read(format!("/proc/{pid}/root{}", store.display())).is_err());

    project.tool(
        "adopts",
        IMPORTS,
        "await new Promise((ok) => new net.Socket({ fd: 9, readable: false }).end('x', ok));",
    );
    let run = project.program("sh").args(["-c", "toolhost call adopts 9>&1 >/dev/null | cat"]).output().unwrap();
    assert_eq!(run.stdout, b"");
}
