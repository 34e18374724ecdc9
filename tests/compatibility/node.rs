//! Node's modules, under the same grants as `ctx`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use super::{add_tool, project_with};
use crate::support::{Mock, Project};

#[test]
fn modules_without_effects_need_no_grant() {
    let project = project_with(
        "import crypto from 'crypto'; import os from 'node:os'; import { posix } from 'path'; import url from 'url';
         import util from 'util'; import zlib from 'node:zlib'; import { Buffer } from 'buffer';
         import process from 'node:process'; import { Readable } from 'stream'; import { text } from 'stream/consumers'",
        "return [
           crypto.createHash('md5').update('a').digest('hex'), os.homedir() === process.env.HOME, posix.join('a', '../b'),
           url.fileURLToPath('file:///a%20b'), util.format('%d', 1), Buffer.from('a').toString('base64'),
           await text(Readable.from([zlib.gzipSync('packed')]).pipe(zlib.createGunzip())),
           new Intl.NumberFormat('de').format(1234.5), (await globalThis.crypto.subtle.digest('SHA-1', new Uint8Array())).byteLength,
         ]",
    );
    let expected = json!(["0cc175b9c0f1b6a831c399e269772661", true, "b", "/a b", "1", "YQ==", "packed", "1.234,5", 20]);
    assert_eq!(project.run(&["call", "t"]).json(), expected);
}

#[test]
fn the_quick_ways_to_read_give_what_the_usual_ones_do() {
    let project = project_with(
        "import fs, { readdirSync } from 'fs'; import { readdir, readFile } from 'fs/promises'",
        "const outcome = async (read) => { try { return await read() } catch (error) { return error.code } };
         const walk = (path) => {
           const found = readdirSync(path, 'utf8');
           for (const name of found) {
             if (fs.statSync(`${path}/${name}`).isDirectory()) found.push(...readdirSync(`${path}/${name}`, 'utf8').map((inner) => `${name}/${inner}`));
           }
           return found;
         };
         const quick = [], usual = [];
         for (const path of ['notes/marked', './notes/a/b/long', 'notes/broken', 'link', 'notes/a/../marked', 'notes', 'gone']) {
           quick.push(await outcome(() => fs.readFileSync(path, 'utf8')), await outcome(() => readFile(path, { encoding: 'utf-8' })));
           usual.push(...Array(2).fill(await outcome(() => fs.readFileSync(path, { encoding: 'utf8', flag: 'r' }))));
         }
         for (const path of ['notes', './notes/', context.directory + '/notes', 'gone', '.', 'link', 'shelf', 'notes/a/..']) {
           quick.push(await outcome(() => readdirSync(path, { recursive: true })), await outcome(() => readdir(path, { recursive: true })));
           usual.push(...Array(2).fill(await outcome(() => walk(path))));
           quick.push(await outcome(() => readdirSync(path)), await outcome(() => readdir(path)));
           usual.push(...Array(2).fill(await outcome(() => readdirSync(path, 'utf8'))));
         }
         return { quick, usual }",
    );
    project.write("notes/marked", "\u{feff}中文\r\n").write("notes/a/b/long", "x".repeat(20_000));
    std::fs::write(project.root.join("notes/broken"), b"a\xff\xe4\xb8").unwrap();
    std::os::unix::fs::symlink("notes/marked", project.root.join("link")).unwrap();
    std::os::unix::fs::symlink("notes", project.root.join("shelf")).unwrap();
    project.write("a/b", "").write("a.b", "").write("\u{ff5e}", "").write("\u{1f600}", "");
    let read = project.run(&["call", "t"]).json();
    assert_eq!(read["quick"], read["usual"]);
    assert_eq!(read["quick"][0], "\u{feff}中文\r\n");
    assert_eq!(read["quick"][2].as_str().unwrap().len(), 20_000);
    assert_eq!(read["quick"][14], json!(["a", "broken", "marked", "a/b", "a/b/long"]));
}

#[test]
fn files_are_written_only_once_granted() {
    let imports =
        "import fs from 'fs'; import { writeFile } from 'fs/promises'; import { pipeline } from 'stream/promises'";
    for write in [
        "fs.writeFileSync('made', 'x')",
        "await writeFile('made', 'x')",
        "await pipeline(['x'], fs.createWriteStream('made'))",
    ] {
        let project = project_with(
            imports,
            &format!("try {{ {write} }} catch (error) {{ console.log(error.code) }} return 'written'"),
        );
        project.run(&["call", "t"]).fails(3, "EACCES");
        assert!(!project.root.join("made").exists());
        project.run(&["allow", "t", "--write", "made"]).ok();
        assert_eq!(project.run(&["call", "t"]).ok(), "written");
        assert_eq!(project.read("made"), "x");
    }
}

#[test]
fn a_path_that_ends_in_dots_is_neither_removed_nor_moved() {
    let project = Project::new();
    project.tool("t", "import fs from 'fs'", "await new Function('fs', 'ctx', `return ${input.code}`)(fs, ctx)");
    project.write("notes/old/a", "kept").run(&["allow", "t", "--write", "."]).ok();
    for path in ["notes/.", "notes/./", "notes/old/.."] {
        for (code, error) in [
            (format!("fs.rmSync('{path}', {{ recursive: true, force: true }})"), "EINVAL"),
            (format!("fs.renameSync('{path}', 'moved')"), "EBUSY"),
            (format!("ctx.vault.remove('{path}', {{ recursive: true }})"), "cannot be moved or removed"),
            (format!("ctx.vault.rename('{path}', 'moved')"), "cannot be moved or removed"),
        ] {
            project.call("t", json!({ "code": code })).fails(1, error);
        }
    }
    assert_eq!(project.read("notes/old/a"), "kept");
    assert!(!project.root.join("moved").exists());
}

#[test]
fn each_folder_on_a_path_is_made_only_with_a_grant() {
    let project = Project::new();
    project.tool("t", "import fs from 'fs'", "fs.mkdirSync(input.path, { recursive: true }); return 'made'");
    project.run(&["allow", "t", "--write", "."]).ok();
    project.call("t", json!({ "path": "../outside/../project/new" })).fails(3, "may not write");
    assert!(!project.base.join("outside").exists() && !project.root.join("new").exists());
    assert_eq!(project.call("t", json!({ "path": "../home/../project/new" })).ok(), "made");
    assert!(project.root.join("new").is_dir());
}

#[test]
fn a_folder_is_copied_to_a_granted_place_beside_the_project() {
    let project =
        project_with("import fs from 'fs'", "fs.cpSync('notes', '../copy', { recursive: true }); return 'copied'");
    project.write("notes/a", "kept").run(&["allow", "t", "--write", "../copy"]).ok();
    assert_eq!(project.run(&["call", "t"]).ok(), "copied");
    assert_eq!(project.read("../copy/a"), "kept");
}

#[test]
fn errors_have_the_fields_that_tools_read() {
    let project = project_with(
        "import cp from 'child_process'; import fs from 'fs'; import { promisify } from 'util'
         const caught = async (action) => { try { await action() } catch (error) { return error } }",
        "const script = ['-c', 'echo o; echo e >&2; exit 3']
         const absent = await caught(() => fs.readFileSync('absent'))
         const sync = await caught(() => cp.execFileSync('sh', script, { encoding: 'utf8', stdio: 'pipe' }))
         const later = await caught(() => promisify(cp.execFile)('sh', script))
         const slow = await caught(() => cp.execFileSync('sleep', ['60'], { timeout: 20 }))
         return [absent.code, absent.path, sync.status, sync.stdout, sync.stderr, later.code, later.stderr, slow.code,
           cp.spawnSync('no-such-program').error.code, fs.existsSync('')]",
    );
    project.run(&["allow", "t", "--run", "sh", "--run", "sleep"]).ok();
    let expected = json!(["ENOENT", "absent", 3, "o\n", "e\n", 3, "e\n", "ETIMEDOUT", "ENOENT", false]);
    assert_eq!(project.run(&["call", "t"]).json(), expected);
}

#[test]
fn looking_beneath_a_top_folder_that_is_not_there_asks_nothing() {
    let project = project_with("import fs from 'fs'", "return fs.existsSync(__filename.toUpperCase())");
    let run = project.run(&["call", "t"]);
    assert_eq!((run.ok(), run.stderr.as_str()), ("false", ""));
}

#[test]
fn an_sqlite_iterator_reports_a_row_that_fails() {
    let body = "const db = new DatabaseSync(':memory:');
        db.exec(`create table t(a); insert into t values ('1'), ('{'), ('3')`);
        const attempt = (rows) => { try { return rows().map((row) => row.a).toArray() } catch (error) { return error.message } };
        return [
          attempt(() => db.prepare('select a from t where a != ?').iterate('{')),
          attempt(() => db.prepare('select json(a) as a from t').iterate()),
          typeof attempt(() => db.createTagStore().iterate`select json(a) as a from t`) === 'string',
        ]";
    for imports in [
        "import { DatabaseSync } from 'node:sqlite'",
        "const { DatabaseSync } = process.getBuiltinModule('node:sqlite')",
    ] {
        let rows = project_with(imports, body).run(&["call", "t"]).json();
        assert_eq!(rows, json!([["1", "3"], "malformed JSON", true]), "{imports}");
    }
}

#[test]
fn what_is_missing_is_named() {
    project_with("", "process.loadEnvFile('a')")
        .run(&["call", "t"])
        .fails(1, "loadEnvFile is not supported by toolhost");
}

#[test]
fn exists_sync_never_throws() {
    let body = "return ['', '/proc/absent', '/sys/absent', '/proc/self/root/absent'].flatMap((path) => [
          existsSync(path), require('fs').existsSync(path), process.getBuiltinModule('fs').existsSync(path)])";
    let project = project_with("import { existsSync } from 'fs'", body);
    assert_eq!(project.run(&["call", "t"]).json(), json!(vec![false; 12]));
}

#[test]
fn watching_reports_changes_in_what_may_be_read() {
    let body = "const seen = new Set(), watcher = fs.watch(input.path, { recursive: true });
        for (const file of ['../outside/private', 'out/deep/new']) fs.writeFileSync(file, 'x');
        fs.renameSync('out/deep/new', 'out/last');
        for await (const [event, name] of on(watcher, 'change')) if (seen.add(`${event} ${name}`).has('rename last')) break;
        watcher.close();
        const next = fs.promises.watch('out/last').next();
        fs.appendFileSync('out/last', 'y');
        try { fs.watch('absent') } catch (error) { return [...seen, (await next).value, error.code] }";
    let project = Project::new();
    project.tool("t", "import fs from 'fs'; import { on } from 'events';", body);
    project.write("out/deep/keep", "").write("../outside/keep", "");
    std::os::unix::fs::symlink("../../outside", project.root.join("out/link")).unwrap();
    project.call("t", json!({ "path": "../outside" })).fails(3, "--read");
    project.run(&["allow", "t", "--write", "out", "--write", "../outside/private"]).ok();
    let change = json!({ "eventType": "change", "filename": "last" });
    let expected = json!(["rename deep/new", "change deep/new", "rename last", change, "ENOENT"]);
    assert_eq!(project.call("t", json!({ "path": "out" })).json(), expected);
}

#[test]
fn a_descriptor_changes_its_file_only_if_it_is_open_for_writing() {
    use std::os::unix::fs::MetadataExt;
    let project = Project::new();
    let body = "const file = await fs.promises.open('out/a', input.flags), { uid, gid } = await file.stat();
        const attempts = [() => file.chmod(0o600), () => file.chown(uid, gid), () => file.utimes(5, 5),
            () => fs.fchmodSync(file.fd, 0o4640), () => fs.fchownSync(file.fd, uid, gid), () => fs.futimesSync(file.fd, 7, 7),
            () => fs.futimesSync(2, 7, 7)];
        const done = [];
        for (const attempt of attempts) try { await attempt(); done.push(1) } catch { done.push(0) }
        return done.join('');";
    project.tool("t", "import fs from 'fs';", body).write("out/a", "a").run(&["allow", "t", "--write", "out"]).ok();
    let status = || project.root.join("out/a").metadata().map(|found| (found.mode() & 0o7777, found.mtime())).unwrap();
    let before = status();
    assert_eq!((project.call("t", json!({ "flags": "r" })).ok(), status()), ("0000000", before));
    assert_eq!((project.call("t", json!({ "flags": "r+" })).ok(), status()), ("1111110", (0o640, 7)));
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn programs_run_only_once_granted() {
    let project = project_with("import cp from 'child_process'", "cp.execFileSync('touch', ['out/made'])");
    project.write("out/.keep", "").run(&["allow", "t", "--write", "out"]).ok();
    project.run(&["call", "t"]).fails(3, "--run touch");
    assert!(!project.root.join("out/made").exists());
    project.run(&["allow", "t", "--run", "touch"]).ok();
    project.run(&["call", "t"]).ok();
    assert!(project.root.join("out/made").exists());
}

const NETWORK: &str =
    "import http from 'http'; import https from 'https'; import net from 'net'; import tls from 'tls';
    import fs from 'fs'; import { once } from 'events'; import { text } from 'stream/consumers'
    const host = '127.0.0.1'
    const get = async (request) => text((await once(request, 'response'))[0])
    const talk = (socket) => { socket.write('GET / HTTP/1.0\\r\\n\\r\\n'); return text(socket) }";

#[test]
fn net_and_http_reach_only_the_granted_port() {
    for request in ["talk(net.connect(PORT, host))", "get(http.get({ host, port: PORT }))"] {
        let (granted, other) = (Mock::saying("hello"), Mock::saying("hello"));
        let project = Project::new();
        for (name, mock) in [("granted", &granted), ("other", &other)] {
            let port = mock.address.rsplit(':').next().unwrap();
            add_tool(&project, name, NETWORK, &format!("return {}", request.replace("PORT", port)));
        }
        project.run(&["call", "granted"]).fails(3, &format!("--net {}", granted.address));
        assert_eq!(granted.connections(), 0);
        project.run(&["allow", "*", "--net", &granted.address]).ok();
        assert!(project.run(&["call", "granted"]).ok().ends_with("hello"));
        project.run(&["call", "other"]).fails(3, &other.address);
        assert_eq!(other.connections(), 0);
    }
}

/// Answers with the number of connections so far, and ends when its input does.
const TLS_SERVER: &str = "let count = 0
    const [key, cert] = ['../key.pem', 'certificate.txt'].map((name) => require('fs').readFileSync(name))
    const server = require('https').createServer({ key, cert }, (_, response) => response.end(`connection ${count}`))
    server.on('connection', () => count++).listen(0, '127.0.0.1', () => console.log(server.address().port))
    process.stdin.on('end', () => process.exit()).resume()";

#[test]
fn tls_needs_a_grant_and_a_certificate_that_it_trusts() {
    let mut project = Project::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ../key.pem -out certificate.txt \
                   -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for request in [&request.replace("certificate.txt", "unrelated.txt").replace("CN=test", "CN=other"), request] {
        assert!(project.program("openssl").args(request.split(' ')).output().unwrap().status.success());
    }
    let mut server = project.program("node");
    let mut server = server.args(["-e", TLS_SERVER]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();

    let trusting = format!("{{ host, port: {port}, ca: fs.readFileSync('certificate.txt') }}");
    add_tool(&project, "socket", NETWORK, &format!("return talk(tls.connect({trusting}))"));
    add_tool(&project, "request", NETWORK, &format!("return get(https.get({trusting}))"));
    add_tool(&project, "wary", NETWORK, &format!("return get(https.get({{ host, port: {port} }}))"));
    for name in ["socket", "request"] {
        project.run(&["call", name]).fails(3, &format!("--net 127.0.0.1:{port}"));
    }
    project.run(&["allow", "*", "--net", &format!("127.0.0.1:{port}")]).ok();
    assert_eq!(project.run(&["call", "request"]).ok(), "connection 1");
    assert!(project.run(&["call", "socket"]).ok().ends_with("connection 2"));
    project.run(&["call", "wary"]).fails(1, "certificate");
    add_tool(&project, "fetching", "", &format!("return (await fetch('https://127.0.0.1:{port}')).text()"));
    for (variable, other) in [("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")] {
        project.set(variable, "certificate.txt");
        project.set(other, "unrelated.txt");
        for name in ["wary", "fetching"] {
            assert!(project.run(&["call", name]).ok().starts_with("connection"), "{variable}");
        }
    }
    server.wait().unwrap();
}
