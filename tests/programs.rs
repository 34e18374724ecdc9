//! The programs that tools start keep to the tool's grants, and end with their call or host.

use serde_json::{Value, json};

use crate::support::{Client, Mock, Project, Run, descendants, eventually, is_running, process_status};

const IMPORTS: &str = "import cp from 'node:child_process'; import fs from 'node:fs'; import util from 'node:util';";

/// With `run`, which runs `input.argv` and throws if it fails, and `shell`, which does so for `input.line`.
fn project(grants: &[&str]) -> Project {
    let project = Project::new();
    project.tool(
        "run",
        IMPORTS,
        "return (await util.promisify(cp.execFile)(input.argv[0], input.argv.slice(1))).stdout;",
    );
    project.tool("shell", IMPORTS, "return cp.execSync(input.line, { encoding: 'utf8', stdio: 'pipe' });");
    allow(&project, grants);
    project
}

fn allow(project: &Project, grants: &[&str]) {
    project.run(&[&["allow", "*"], grants].concat()).ok();
}

fn run(project: &Project, argv: &[&str]) -> Run {
    project.call("run", json!({ "argv": argv }))
}

fn shell(project: &Project, line: &str) -> Run {
    project.call("shell", json!({ "line": line }))
}

fn sleepers(client: &Client, count: usize) -> Vec<u32> {
    eventually("the programs start", || {
        let mut all = descendants(client.child.id());
        all.retain(|pid| process_status(*pid, "Name").as_deref() == Some("sleep"));
        (all.len() == count).then_some(all)
    })
}

fn wait_until_ended(pids: &[u32]) {
    eventually("the processes end", || (!pids.iter().copied().any(is_running)).then_some(()));
}

fn begin(client: &mut Client, name: &str, arguments: Value) -> u64 {
    client.send("tools/call", json!({ "name": name, "arguments": arguments }))
}

#[test]
fn a_python_child_can_do_each_thing_only_once_granted() {
    let (project, mock) = (project(&["--run", "python3"]), Mock::saying("served"));
    project.write("../home/diary.txt", "private").write(".env", "private");
    let diary = project.home.join("diary.txt").display().to_string();
    let fetch = format!("import urllib.request as u; print(u.urlopen('{}').read().decode())", mock.url("/"));
    for (script, flag, value, output) in [
        (format!("print(open('{diary}').read())"), "--read", diary.as_str(), "private"),
        ("print(open('.env').read())".into(), "--read", ".env", "private"),
        ("print(open('out.txt', 'w').write('made'))".into(), "--write", "out.txt", "4"),
        (fetch, "--net", &mock.address, "served"),
    ] {
        let before = (project.root.join("out.txt").exists(), mock.connections());
        let refused = run(&project, &["python3", "-c", &script]);
        refused.fails(3, &format!("toolhost allow run {flag} {value}"));
        assert!(!format!("{refused:?}").contains("private"));
        assert_eq!((project.root.join("out.txt").exists(), mock.connections()), before);
        allow(&project, &[flag, value]);
        assert_eq!(run(&project, &["python3", "-c", &script]).ok(), output);
    }
    assert_eq!((project.read("out.txt").as_str(), mock.connections()), ("made", 1));
}

#[test]
fn a_child_sees_only_granted_variables() {
    let mut project = project(&["--run", "env", "--env", "SHOWN"]);
    project.set("SHOWN", "yes");
    project.set("WITHHELD", "no");
    let listed = run(&project, &["env"]);
    assert!(listed.ok().contains("SHOWN=yes") && !listed.ok().contains("WITHHELD"), "{listed:?}");
}

#[test]
fn git_and_node_work_on_their_one_grant() {
    let project = project(&["--run", "git", "--run", "node"]);
    project.write("a.txt", "a");
    assert!(project.program("git").args(["init", "-q"]).status().unwrap().success());
    assert_eq!(run(&project, &["git", "status", "--short", "a.txt"]).ok(), "?? a.txt");
    assert_eq!(run(&project, &["node", "-p", "fs.readFileSync('a.txt', 'utf8')"]).ok(), "a");
    run(&project, &["git", "add", "a.txt"]).fails(3, "toolhost allow run --write .");
}

#[test]
fn a_shell_line_needs_its_programs_and_redirects() {
    let project = project(&["--run", "cat"]);
    project.write("a.txt", "a");
    assert_eq!(shell(&project, "echo hi && cat a.txt").ok(), "hi\na");
    shell(&project, "cat a.txt | touch made").fails(3, "--run touch");
    shell(&project, "cat a.txt > made").fails(3, "--write made");
    assert!(!project.root.join("made").exists());
}

#[test]
fn a_granted_shell_stands_in_for_programs_that_bring_nothing_along() {
    let project = project(&["--run", "bash"]);
    project.write("a.txt", "a");
    let bash = |line| run(&project, &["bash", "-c", line]);
    assert_eq!(bash("cat a.txt | wc -c").ok(), "1");
    bash("git status | wc -l").fails(3, "toolhost allow run --run git\n");
    bash("cat a.txt > made").fails(3, "--write made");
    bash("touch made").fails(3, "--write made");
    run(&project, &["cat", "a.txt"]).fails(3, "--run cat");
    assert!(!project.root.join("made").exists());
}

#[test]
fn a_blocked_program_is_told_a_grant_that_works() {
    for (line, grant) in [
        ("sed -i s/a/b/ '我的 笔记/a.md'", "我的 笔记"),
        ("LC_ALL=C.UTF-8 rm '我的 笔记/a.md'", "我的 笔记"),
        (
            r#"python3 -c 'import os, sys
path = os.path.abspath("我的 笔记/cache")
try: os.mkdir(path)
except OSError as error: sys.exit(f"No cache at {path}: {error.strerror}")'"#,
            "我的 笔记/cache",
        ),
    ] {
        let project = project(&["--run", "*"]);
        project.write("我的 笔记/a.md", "a");
        shell(&project, line).fails(3, &format!("toolhost allow shell --write '{grant}'\n"));
        assert_eq!(project.read("我的 笔记/a.md"), "a");
        allow(&project, &["--write", "我的 笔记"]);
        shell(&project, line).ok();
    }
}

#[test]
fn make_never_takes_an_absent_file_as_built() {
    let project = project(&["--run", "make", "--write", "out/report.txt"]);
    project.write("Makefile", "out/report.txt:\n\techo built > $@\n").write("out/keep", "");
    let first = run(&project, &["make"]);
    assert!(first.stderr.contains("--write out\n") || first.stderr.contains("--write out "), "{}", first.stderr);
    assert!(!project.root.join("out/report.txt").exists());
    allow(&project, &["--write", "out"]);
    run(&project, &["make"]).ok();
    assert_eq!(project.read("out/report.txt"), "built\n");
}

#[test]
fn checkers_keep_their_caches_in_the_temp_folder_unless_the_project_is_writable() {
    let project = project(&["--run", "sh"]);
    let line = r#"for each in "$RUFF_CACHE_DIR" "$TOX_ENV_DIR"; do case "$each" in "$TMPDIR"/*) echo moved;; *) echo "-$each";; esac; done"#;
    assert_eq!(run(&project, &["sh", "-c", line]).ok(), "moved\nmoved");
    allow(&project, &["--write", ".ruff_cache"]);
    assert_eq!(run(&project, &["sh", "-c", line]).ok(), "-\nmoved");
}

#[test]
fn a_failed_program_is_quoted_from_both_its_streams() {
    let project = project(&["--run", "cat"]);
    project.write("report", "2 tests failed").tool("bun", "", "return Bun.$`cat report absent`.text();");
    for failed in [
        project.run(&["call", "bun"]),
        shell(&project, "cat report absent"),
        run(&project, &["cat", "report", "absent"]),
    ] {
        failed.fails(1, "2 tests failed").fails(1, "absent: No such file");
    }
}

#[test]
fn a_program_needs_its_working_directory_and_leaves_no_temp_folder() {
    let project = project(&["--run", "ls"]);
    project.write("../elsewhere/a.txt", "");
    project.tool("lists", IMPORTS, "return cp.execSync('ls', { cwd: '../elsewhere', encoding: 'utf8' });");
    project.call("lists", json!({})).fails(3, "/elsewhere");
    allow(&project, &["--read", "../elsewhere"]);
    assert_eq!(project.call("lists", json!({})).ok(), "a.txt");
    assert_eq!(project.base.join("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn arguments_are_never_read_as_shell_text() {
    let project = project(&["--run", "printf", "--write", "."]);
    assert_eq!(run(&project, &["printf", "%s", "$(echo a > made); `b`"]).ok(), "$(echo a > made); `b`");
    assert!(!project.root.join("made").exists());
}

#[test]
fn full_access_is_shown_and_recorded_as_such() {
    let project = project(&["--run-unconfined", "cat"]);
    project.write("../home/diary.txt", "private");
    assert_eq!(shell(&project, "cat ~/diary.txt").ok(), "private");
    assert!(project.run(&["permissions"]).ok().contains("cat with full access"));
    let effects = project.audit().last().unwrap()["effects"].to_string();
    assert!(effects.to_lowercase().contains("unconfined"), "{effects}");
}

/// A user namespace that may hold no further ones stands in for a kernel that offers none.
#[test]
fn where_the_kernel_cannot_confine_a_grant_is_never_silently_weakened() {
    let project = project(&["--run", "touch"]);
    let without_namespaces = |line: &str| -> Run {
        let line = format!("echo 0 > /proc/sys/user/max_user_namespaces && {line}");
        project.program("unshare").args(["--map-root-user", "sh", "-c", &line]).output().unwrap().into()
    };
    let call = r#"toolhost call run --json '{"argv":["touch","made"]}'"#;
    without_namespaces(call).fails(3, "run touch with full access");
    assert!(!project.root.join("made").exists());
    let allowed = without_namespaces("toolhost allow run --run touch 2>&1");
    assert!(allowed.ok().contains("full access"), "{allowed:?}");
    without_namespaces(call).ok();
    assert!(project.audit().last().unwrap()["effects"].to_string().to_lowercase().contains("unconfined"));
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
    let cancelled = begin(&mut client, "waits", json!({}));
    let first = sleepers(&client, 1);
    begin(&mut client, "waits", json!({}));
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
    let id = begin(&mut client, "blocks", json!({ "block": true }));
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
        begin(&mut client, "spins", json!({}));
        sleepers(&client, 2);
        let everything = descendants(client.child.id());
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
        try { process.kill(process.ppid, 0); } catch (error) { return `${signal} ${error.code}`; }";
    project.tool("signals", IMPORTS, body);
    assert_eq!(project.call("signals", json!({})).ok(), "SIGTERM ESRCH");
}

#[test]
fn child_programs_are_bounded() {
    let project = project(&["--run", "sleep"]);
    let body = "for (let i = 0; i < 256; i++) cp.spawn('sleep', ['1000'], { stdio: 'ignore' });
        await new Promise((_, fail) => cp.spawn('sleep', ['1000']).on('error', fail));";
    project.tool("many", IMPORTS, body);
    project.call("many", json!({})).fails(1, "limit of 256 child programs");
}

fn git_project(grants: &[&str]) -> Project {
    let project = project(grants);
    assert!(project.program("git").args(["init", "--quiet", "--initial-branch", "trunk"]).status().unwrap().success());
    project
}

#[test]
fn git_saves_its_configuration_only_once_that_is_granted() {
    let project = git_project(&["--run", "git", "--write", "."]);
    run(&project, &["git", "config", "team.name", "tools"]).fails(3, "--write .git/config");
    assert!(!project.read(".git/config").contains("team"));
    allow(&project, &["--write", ".git/config"]);
    run(&project, &["git", "config", "team.name", "tools"]).ok();
    assert!(project.read(".git/config").contains("name = tools"));
}

#[test]
fn git_in_a_script_works_on_its_own_grant_or_on_any_program() {
    for grant in ["git", "*"] {
        let project = git_project(&["--run", "sh"]);
        project.write("branch.sh", "git branch --show-current");
        run(&project, &["sh", "branch.sh"]).fails(3, "toolhost allow run --run git\n");
        allow(&project, &["--run", grant]);
        assert_eq!(run(&project, &["sh", "branch.sh"]).ok(), "trunk");
    }
}

#[test]
fn an_archive_that_would_lack_a_closed_file_fails() {
    let project = project(&["--run", "tar", "--write", "out"]);
    project.write("app/.env", "private").write("app/a.txt", "a").write("out/keep", "");
    let pack = ["tar", "-cf", "out/app.tar", "app"];
    run(&project, &pack).fails(3, "--read app/.env");
    assert!(!project.read("out/app.tar").contains(".env") && !project.read("out/app.tar").contains("private"));
    allow(&project, &["--read", "app/.env"]);
    run(&project, &pack).ok();
    assert!(project.read("out/app.tar").contains("private"));
}

#[test]
fn removing_a_granted_folder_itself_is_told_to_need_the_one_above() {
    for line in ["rm -r build/dist", r#"node -e 'require("fs").rmdirSync("build/dist")'"#] {
        let project = project(&["--run", "rm", "--run", "node", "--write", "build/dist"]);
        std::fs::create_dir_all(project.root.join("build/dist")).unwrap();
        shell(&project, line).fails(3, "toolhost allow shell --write build\n");
        assert!(project.root.join("build/dist").exists());
        allow(&project, &["--write", "build"]);
        shell(&project, line).ok();
    }
}

#[test]
fn a_granted_path_stays_only_if_a_program_made_it() {
    let project = project(&["--run", "*", "--write", "out/made", "--write", "unused"]);
    run(&project, &["python3", "-c", "import os; os.mkdir('out/made', 0o700)"]).ok();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&project.root.join("out/made").metadata().unwrap()) & 0o777, 0o700);
    assert!(project.root.join("out/made").is_dir() && !project.root.join("unused").exists());
    run(&project, &["mkdir", "out/made"]).fails(1, "File exists");

    project.tool("hasty", IMPORTS, "cp.spawn('sleep', ['600']); throw `left ${fs.existsSync('unused')}`;");
    project.call("hasty", json!({})).fails(1, "left true");
    assert!(!project.root.join("unused").exists());
}

#[test]
fn a_commit_runs_the_hooks_that_the_person_set_for_every_repository() {
    let project = git_project(&["--run", "git", "--write", "."]);
    project.write("../home/.gitconfig", "[user]\nname = a\nemail = a@b.invalid\n[core]\nhooksPath = ~/guards");
    project.write("../home/guards/pre-commit", "#!/bin/sh\necho the guard says no >&2; exit 1");
    assert!(project.program("chmod").args(["+x", "../home/guards/pre-commit"]).status().unwrap().success());
    run(&project, &["git", "commit", "--allow-empty", "-m", "m"]).fails(1, "the guard says no");
    assert!(!project.root.join(".git/refs/heads/trunk").exists());

    project.write("../home/guards/.env", "private");
    let key = project.home.join("guards/.env").display().to_string();
    assert!(!run(&project, &["git", "hash-object", &key]).fails(3, "--read").stdout.contains("private"));
    project.write("../home/.gitconfig", "[core]\nhooksPath = /dev/null");
    run(&project, &["git", "status"]).ok();
}

#[test]
fn a_checkout_that_left_imported_code_behind_says_so_although_git_succeeds() {
    let project = git_project(&["--run", "git", "--write", "."]);
    project.tool("importer", "import value from '../../src/value';", "return value;");
    for value in [1, 2] {
        project.write("src/value.ts", format!("export default {value};"));
        let commit = "git add src && git -c user.name=a -c user.email=a@b.invalid commit --quiet -m m";
        assert!(project.program("sh").args(["-c", commit]).status().unwrap().success());
    }
    project.run(&["list"]).ok();
    let checkout = run(&project, &["git", "checkout", "--quiet", "HEAD~"]);
    let (reason, remedy) = ("a tool's code depends on it", "toolhost allow run --write src/value.ts\n");
    assert!(checkout.stderr.contains(reason) && checkout.stderr.contains(remedy), "{checkout:#?}");
    assert_eq!(project.read("src/value.ts"), "export default 2;");
    allow(&project, &["--write", "src/value.ts"]);
    run(&project, &["git", "checkout", "--", "src"]).ok();
    assert_eq!(project.read("src/value.ts"), "export default 1;");
}

#[test]
fn a_program_that_talks_to_its_own_server_is_told_of_no_grant() {
    let project = project(&["--run", "python3"]);
    let script = "import socket
server = socket.create_server(('127.0.0.1', 0))
for host in ['::1', '127.0.0.1']:
    try: print(socket.create_connection((host, server.getsockname()[1])).getpeername()[0])
    except OSError: pass";
    let talked = run(&project, &["python3", "-c", script]);
    assert_eq!((talked.ok(), talked.stderr.as_str()), ("127.0.0.1", ""));
}
