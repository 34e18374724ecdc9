//! The Bun APIs: their results match Bun's own, and their effects need grants.

use serde_json::{Value, json};

use super::{add_tool, project_with};
use crate::support::{Project, Run, repository};

const PROGRAMS: &str = "[ cat echo find head printenv printf sh sleep sort tail tr wc";

/// Runs `tests/bun-layer/tools/NAME.ts` under both runtimes.
fn agrees_with_bun(name: &str) {
    let project = Project::copy_of(&repository().join("tests/bun-layer"));
    let mut grant = vec!["--tools", "tools", "allow", name, "--write", "scratch", "--read", "/dev/zero"];
    grant.extend(["--net", "127.0.0.1"]);
    grant.extend(PROGRAMS.split(' ').flat_map(|program| ["--run", program]));
    project.run(&grant).ok();
    let ours = project.run(&["--tools", "tools", "call", name]).json();

    let mut bun = project.program(repository().join("tests/node_modules/.bin/bun"));
    let theirs =
        Run::from(bun.args(["--no-install", "call.ts", &format!("./tools/{name}.ts")]).output().unwrap()).json();
    assert!(theirs.as_object().unwrap().len() > 1);
    for (case, expected) in theirs.as_object().unwrap() {
        assert_eq!(expected["unexpected"], Value::Null, "{case}");
        assert_eq!(ours[case], *expected, "{case}");
    }
}

#[test]
fn shell_syntax_agrees_with_bun() {
    agrees_with_bun("shell-syntax");
}

#[test]
fn shell_values_agree_with_bun() {
    agrees_with_bun("shell-values");
}

#[test]
fn spawn_agrees_with_bun() {
    agrees_with_bun("spawn");
}

#[test]
fn files_agree_with_bun() {
    agrees_with_bun("files");
}

#[test]
fn nodes_files_and_processes_agree_with_bun() {
    agrees_with_bun("node");
}

#[test]
fn http_clients_agree_with_bun() {
    agrees_with_bun("http");
}

#[test]
fn sqlite_agrees_with_bun() {
    agrees_with_bun("sqlite");
}

#[test]
fn utilities_agree_with_bun() {
    agrees_with_bun("utilities");
}

#[test]
fn data_formats_and_hashes_agree_with_bun() {
    agrees_with_bun("data");
}

#[test]
fn serve_agrees_with_bun() {
    agrees_with_bun("serve");
}

#[test]
fn serve_listens_only_where_it_is_granted() {
    let project = Project::new();
    let body = "using server = Bun.serve({ ...input, fetch: () => new Response('served') });
        return (await fetch(server.url)).text();";
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    // Refused before the kernel could say that the port is taken.
    project.tool("t", "", body).call("t", json!({ "port": port })).fails(3, &format!("--net 127.0.0.1:{port}"));
    project.run(&["allow", "t", "--net", &format!("127.0.0.1:{port}")]).ok();
    project.call("t", json!({ "port": port, "hostname": "0.0.0.0" })).fails(3, &format!("--net 0.0.0.0:{port}"));
    drop(taken);
    assert_eq!(project.call("t", json!({ "port": port })).ok(), "served");
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn a_tool_runs_a_python_script_beside_it() {
    let body = "const script = path.join(context.worktree, '.opencode/tools/add.py')
        const result = await Bun.$`python3 ${script} ${args.a} ${args.b}`.text()
        return result.trim()";
    let mut project = Project::new();
    // The scratch home would hide a Python that pyenv keeps in the real one.
    project.variables.extend(std::env::vars().filter(|(name, _)| name == "PYENV_ROOT"));
    let args = "a: tool.schema.number(), b: tool.schema.number()";
    project.write(".opencode/tools/python-add.ts", super::opencode_tool("import path from 'path'", args, body));
    project.write(".opencode/tools/add.py", "import sys\nprint(int(sys.argv[1]) + int(sys.argv[2]))\n");
    project.call("python-add", json!({ "a": 2, "b": 3 })).fails(3, "--run python3");
    project.run(&["allow", "python-add", "--run", "python3"]).ok();
    assert_eq!(project.call("python-add", json!({ "a": 2, "b": 3 })).ok(), "5");
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn each_program_and_redirect_is_checked_by_itself() {
    let project = project_with("", "await Bun.$`echo b | tr b c | cat > out.txt`.nothrow(); return 'done'");
    project.run(&["allow", "t", "--run", "tr"]).ok();
    project.run(&["call", "t"]).fails(3, "--write");
    assert!(!project.root.join("out.txt").exists());
    project.run(&["allow", "t", "--write", "out.txt"]).ok();
    project.run(&["call", "t"]).fails(3, "--run cat");
    assert!(!project.root.join("out.txt").exists());
    project.run(&["allow", "t", "--run", "cat"]).ok();
    assert_eq!(project.run(&["call", "t"]).ok(), "done");
    assert_eq!(project.read("out.txt"), "c\n");
}

#[test]
fn built_ins_need_no_program_but_their_effects_are_checked() {
    let project = project_with("", "return Bun.$`cd .opencode && echo hi 2>/dev/null && ls && true`.text()");
    assert_eq!(project.run(&["call", "t"]).ok(), "hi\ntools");

    project.write("kept.txt", "kept");
    let attempts = [
        "await Bun.$`rm kept.txt`.nothrow()",
        "await Bun.$`mv kept.txt made`",
        "await Bun.$`mkdir made`",
        "await Bun.write('made', 'x')",
        "await Bun.file('kept.txt').delete()",
        "new (require('bun:sqlite').Database)('made').run('CREATE TABLE t (a)')",
        "await Bun.spawn(['touch', 'made']).exited",
        "Bun.spawnSync(['touch', 'made'])",
    ];
    for attempt in attempts {
        add_tool(&project, "t", "", attempt);
        project.run(&["call", "t"]).fails(3, "toolhost allow t --");
        assert!(project.root.join("kept.txt").exists() && !project.root.join("made").exists(), "{attempt}");
    }
}

#[test]
fn an_uncaught_shell_error_says_what_the_command_said() {
    project_with("", "await Bun.$`ls absent`.quiet()").run(&["call", "t"]).fails(1, "absent: No such file");
}

#[test]
fn exit_ends_the_script() {
    let project = project_with(
        "",
        "const done = await Bun.$`false || exit 3; echo on`.nothrow(); return [done.exitCode, done.text()]",
    );
    assert_eq!(project.run(&["call", "t"]).json(), json!([3, ""]));
}

#[test]
fn what_is_missing_loads_and_is_named_when_used() {
    let project = Project::new();
    for (imports, body, name) in [
        ("import { sql } from 'bun'", "return sql`select 1`", "Bun.sql is not supported"),
        ("", "return Bun.semver.order('1', '2')", "Bun.semver is not supported"),
        ("", "return Bun.$`for a in b; do echo; done`", "cannot parse `for a in b; do echo; done`"),
    ] {
        add_tool(&project, "t", imports, body);
        project.run(&["call", "t"]).fails(1, name);
    }
}

#[test]
fn bun_can_be_touched_first_while_a_file_loads() {
    let project = project_with("const kind = typeof globalThis['B' + 'un'].file", "return kind");
    assert_eq!(project.run(&["call", "t"]).ok(), "function");
}

#[test]
fn sqlite_vacuums_and_attaches_under_the_same_grants() {
    let project = Project::new();
    let body = "const db = new Database('data/a.db'); db.run(input.first);
        db.run('pragma cache_size = 1; create table if not exists t as select zeroblob(3000000) as b; vacuum');
        return db.query('select count(*) as n from t').get().n;";
    project.tool("t", "import { Database } from 'bun:sqlite';", body).write("data/keep", "");
    project.run(&["allow", "t", "--write", "data"]).ok();
    let after = |first: &str| project.run(&["call", "t", "--first", first]);
    for first in ["vacuum", "vacuum into 'data/b.db'", "attach 'data/c.db' as c; create table c.u(x)"] {
        assert_eq!(after(first).ok(), "1", "{first}");
    }
    assert!(project.root.join("data/b.db").exists() && project.root.join("data/c.db").exists());
    for first in ["vacuum into 'b.db'", "attach 'b.db' as b; create table b.u(x)"] {
        after(first).fails(3, "--write b.db");
    }
    assert_eq!(after("pragma temp_store = memory; pragma temp_store_directory = ''").ok(), "1");
    after("attach 'file:data/c.db?vfs=unix-dotfile' as c").fails(1, "no such vfs");
    assert!(!project.root.join("b.db").exists());
}

#[test]
fn sqlite_has_its_math_functions() {
    let body = "return new Database(':memory:').query('select floor(2.5), ln(1), pow(2, 10), sqrt(9)').values()";
    let project = project_with("import { Database } from 'bun:sqlite'", body);
    assert_eq!(project.run(&["call", "t"]).json(), json!([[2, 0, 1024, 3]]));
}

#[test]
fn a_database_in_wal_mode_is_read_with_a_read_grant() {
    let project = Project::new();
    let body = "const db = new Database('../data/a.db', { readonly: true });
        const count = db.query('select count(*) as n from t').get().n;
        try { db.run('insert into t values (1)') } catch (error) { db.close(); return [count, error.code] }";
    project.tool("t", "import { Database } from 'bun:sqlite';", body).write("../data/keep", "");
    let write = |sql: &str, end: &str| {
        let script = format!("const db = new (require('bun:sqlite').Database)('../data/a.db'); db.run('{sql}'); {end}");
        project.program(repository().join("tests/node_modules/.bin/bun")).args(["-e", &script]).status().unwrap();
    };
    let files =
        || ["a.db", "a.db-wal"].map(|name| std::fs::read(project.base.join("data").join(name)).unwrap_or_default());
    write("pragma journal_mode = wal; create table t(a); insert into t values (1)", "db.close()");
    project.run(&["call", "t"]).fails(3, "--read");
    assert!(!project.base.join("data/a.db-wal").exists());
    project.run(&["allow", "t", "--read", "../data/a.db"]).ok();
    for count in [1, 2] {
        let before = files();
        assert_eq!(project.run(&["call", "t"]).json(), json!([count, "SQLITE_READONLY"]));
        assert!(files() == before);
        // Killing the writer prevents a checkpoint, so the next row exists only in the write-ahead log.
        write("insert into t values (2)", "process.kill(process.pid, 'SIGKILL')");
    }
}

#[test]
fn workers_agree_with_bun() {
    agrees_with_bun("workers");
}

#[test]
fn decompression_agrees_with_bun() {
    agrees_with_bun("zlib");
}
