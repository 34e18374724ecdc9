//! Storing secrets, handing them to tools, and keeping them out of everything that leaves.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use serde_json::json;

use crate::support::{Client, Mock, Project, eventually};

const TOKEN: &str = "tok/en+\"9f8e7d6c5b4a";
const STORE: &str = ".local/share/toolhost/secrets.json";

fn set(project: &Project, key: &str, value: &str) -> String {
    let run = project.run_with_input(&["secrets", "set", key], value);
    run.ok();
    run.stderr
}

/// `same` says whether the secret `key` is the `value` of its input, which masking would otherwise hide.
fn with_reader() -> Project {
    let project = Project::new();
    project.tool("same", "", "return await ctx.secrets.get('key') === input.value;");
    project.run(&["allow", "same", "--secret", "key"]).ok();
    project
}

#[track_caller]
fn assert_secret_is(project: &Project, value: &str) {
    assert_eq!(project.call("same", json!({ "value": value })).ok(), "true");
}

/// A session bus with an unlocked gnome-keyring on it, both private to one project.
struct Keychain {
    daemon: Child,
    _bus: crate::support::SessionBus,
}

impl Keychain {
    fn start(project: &mut Project) -> Self {
        let (_bus, _) = crate::support::SessionBus::start(project);
        let mut daemon = project.program("gnome-keyring-daemon");
        daemon.args(["--foreground", "--unlock", "--components=secrets"]).env("XDG_RUNTIME_DIR", &project.base);
        let daemon = daemon.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut keychain = Self { daemon: daemon.spawn().expect("this test needs gnome-keyring"), _bus };
        keychain.daemon.stdin.take().unwrap().write_all(b"password").unwrap();
        eventually("the keychain takes secrets", || {
            project
                .run_with_input(&["secrets", "set", "probe"], "probe")
                .stderr
                .contains("in the system keychain")
                .then_some(())
        });
        keychain
    }
}

impl Drop for Keychain {
    fn drop(&mut self) {
        self.daemon.kill().ok();
        self.daemon.wait().ok();
    }
}

#[test]
fn without_a_keychain_secrets_go_to_an_owner_only_file() {
    let project = with_reader();
    project.call("same", json!({})).fails(1, "toolhost secrets set key");
    assert!(set(&project, "key", "\u{feff}first value\r\n").contains("owner-only file"));
    assert_eq!(project.home.join(STORE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_secret_is(&project, "first value");
    let listed = project.run(&["secrets", "list"]);
    assert!(listed.ok().starts_with("key ") && !listed.ok().contains("first value"));

    project.run(&["secrets", "remove", "key"]).ok();
    project.run(&["secrets", "remove", "key"]).fails(2, "no secret is stored");
    project.call("same", json!({})).fails(1, "is not set");
}

#[test]
fn a_value_is_never_taken_from_or_repeated_as_an_argument() {
    let project = Project::new();
    for args in [&["secrets", "set", "key", "hunter22"][..], &["secrets", "set", "key=hunter22"]] {
        let run = project.run(args);
        assert!(run.code == 2 && !run.stderr.contains("hunter22"), "{run:?}");
    }
    project.run_with_input(&["secrets", "set", "key"], "\n").fails(2, "must be text");
    // Cut at the limit, this would end in the middle of a character and be taken for binary.
    project.run_with_input(&["secrets", "set", "key"], "密".repeat(90_000)).fails(2, "too long");
    project.run_with_input(&["secrets", "set", "key"], "x".repeat(1 << 20)).fails(2, "65536");
    assert!(!project.home.join(STORE).exists());
}

#[test]
fn a_variable_supplies_a_secret_but_only_under_the_secrets_grant() {
    let mut project = with_reader();
    set(&project, "key", "stored value");
    project.set("TOOLHOST_SECRET_KEY", "from the environment");
    assert_secret_is(&project, "from the environment");

    project.tool("peek", "", "return [Object.keys(process.env).filter((name) => name.includes('SECRET')), await ctx.secrets.get('key').catch(() => 'denied')];");
    project.run(&["allow", "peek", "--env", "*"]).ok();
    assert_eq!(project.call("peek", json!({})).json(), json!([[], "denied"]));
}

#[test]
fn secrets_are_masked_wherever_text_leaves() {
    let mut project = Project::new();
    project.set("SERVICE_API_KEY", "variable-9f8e7d6c5b4a");
    set(&project, "key", TOKEN);
    let body = "const key = await ctx.secrets.get('key');
        const forms = [key, btoa(key), btoa('me:' + key), btoa('you:' + key + '!'), encodeURIComponent(key), JSON.stringify({ key }), process.env.SERVICE_API_KEY];
        console.log(...forms); ctx.log.warn('forms', { forms }); ctx.progress({ progress: 1, message: key });
        if (input.fail) throw new Error(forms.join(' '));
        return { [key]: forms };";
    project.tool("leak", "", body);
    project.run(&["allow", "leak", "--secret", "key", "--env", "SERVICE_API_KEY"]).ok();

    let (worked, failed) = (project.call("leak", json!({})), project.call("leak", json!({ "fail": true })));
    assert_eq!(worked.json()["[masked]"][0], "[masked]");
    let mut client = Client::start(&project);
    let served =
        client.request("tools/call", json!({ "name": "leak", "arguments": {}, "_meta": { "progressToken": 1 } }));
    let everything = format!(
        "{worked:?} {failed:?} {served} {:?} {:?} {}",
        client.unread,
        project.audit(),
        project.read("../serve.log")
    );
    assert!(failed.stderr.contains("Error: [masked] [masked]"), "{failed:?}");
    // The token's last characters, plain and at each offset of base64.
    for trace in ["7d6c5b4a", "N2Q2YzVi", "ZDZjNWI0", "NmM1YjRh"] {
        assert!(!everything.contains(trace), "{trace} in {everything}");
    }
}

#[test]
fn an_error_that_quotes_the_start_of_a_secret_is_masked() {
    let project = Project::new();
    let body = "const secret = await ctx.secrets.get('key');
        const said = (action) => { try { action(secret) } catch (error) { return error.message } };
        return [said(JSON.parse), said(Buffer.alloc), said(require('node:fs').closeSync)];";
    project.tool("misuse", "", body).run(&["allow", "misuse", "--secret", "key"]).ok();
    for start in ["sk-", "fals_"] {
        set(&project, "key", &format!("{start}{}", "9f8e7d6c5b4a".repeat(4)));
        for message in project.call("misuse", json!({})).json().as_array().unwrap() {
            assert!(
                message.as_str().is_some_and(|text| text.contains("[masked]") && !text.contains("9f8")),
                "{message}"
            );
        }
    }
}

#[test]
fn an_issue_is_filed_through_a_provider_with_a_token_from_the_keychain() {
    let mut project = Project::new();
    let _keychain = Keychain::start(&mut project);
    let tracker = Mock::start(|request| {
        Mock::response(201, &[], &json!({ "id": "T-1", "seen": request.header("authorization") }).to_string())
    });
    let config =
        json!({ "providers": { "tracker": { "match": "https://tracker.test/", "baseUrl": tracker.url("/") } } });
    project.write(".toolhost/config.json", config.to_string()).write("note.md", "It broke.");
    let body = "const authorization = 'Basic ' + await ctx.secrets.get('tracker.token');
        const sent = { method: 'POST', headers: { authorization }, body: await ctx.vault.readFile(input.note) };
        return (await ctx.fetch('https://tracker.test/issues', sent)).json();";
    project.tool("file_issue", "", body);
    assert!(set(&project, "tracker.token", TOKEN).contains("in the system keychain"));
    project.run(&["trust", "--yes"]).ok();
    project.run(&["allow", "file_issue", "--net", "tracker.test", "--secret", "tracker.token"]).ok();

    assert_eq!(
        project.call("file_issue", json!({ "note": "note.md" })).json(),
        json!({ "id": "T-1", "seen": "Basic [masked]" })
    );
    let [request] = &tracker.received()[..] else { panic!("not one request") };
    assert_eq!((request.header("authorization"), &*request.body), (Some(&*format!("Basic {TOKEN}")), "It broke."));
    let holders =
        project.program("grep").args(["-rl", "-D", "skip", "9f8e7d6c5b4a"]).arg(&project.base).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&holders.stdout), "", "files that hold the token");
}

#[test]
fn a_secret_is_never_stale_or_silently_missing_as_the_keychain_comes_and_goes() {
    let mut project = with_reader();
    set(&project, "key", "oldest value");
    let _keychain = Keychain::start(&mut project);
    assert_secret_is(&project, "oldest value");
    set(&project, "key", "newer value");
    assert!(!std::fs::read_to_string(project.home.join(STORE)).unwrap().contains("oldest"));

    let with_keychain = project.variables.clone();
    project.set("DBUS_SESSION_BUS_ADDRESS", "unix:path=/dev/null");
    project.call("same", json!({})).fails(1, "cannot use the system keychain");
    set(&project, "key", "newest value");
    project.variables = with_keychain;
    assert_secret_is(&project, "newest value");
}

#[test]
fn a_paste_of_several_lines_is_neither_stored_nor_left_for_the_shell() {
    let script = r#"
import os, pty, sys, termios, time
pid, terminal = pty.fork()
if pid == 0:
    os.execvp("sh", ["sh", "-c", 'toolhost secrets set key; echo "ended $?"; read line; echo "shell got [$line]"'])
def until(text, seen=b""):
    while text not in seen: seen += os.read(terminal, 1000)
    return seen.decode()
until(b"(hidden)")
while termios.tcgetattr(terminal)[3] & termios.ECHO: time.sleep(0.01)
os.write(terminal, sys.argv[1].encode())
said = until(b"ended")
os.write(terminal, b"typed\n")
print(said + until(b"]"))
"#;
    let project = with_reader();
    let paste = |text| {
        String::from_utf8(project.program("python3").args(["-c", script, text]).output().unwrap().stdout).unwrap()
    };
    let refused = paste("first line\nsecond line\nthird");
    assert!(refused.contains("nothing was stored") && refused.contains("shell got [typed]"), "{refused}");
    assert!(!refused.contains("second") && !project.home.join(STORE).exists(), "{refused}");
    assert!(paste("one line\n").contains("ended 0"));
    assert_secret_is(&project, "one line");
}

#[test]
fn the_secrets_in_a_granted_dotenv_file_are_masked() {
    for body in
        ["return fs.readFileSync('.env', 'utf8')", "return cp.execFileSync('cat', ['.env'], { encoding: 'utf8' })"]
    {
        let project = Project::new();
        project.tool("t", "import fs from 'fs'; import cp from 'child_process';", body);
        project.write(".env", "API_KEY='long-enough-to-know'\nSITE=long-but-ordinary");
        project.run(&["allow", "t", "--read", ".env", "--run", "cat"]).ok();
        assert_eq!(project.run(&["call", "t"]).ok(), "API_KEY='[masked]'\nSITE=long-but-ordinary");
        assert!(!project.read(project.audit_file()).contains("long-enough-to-know"));
    }
}
