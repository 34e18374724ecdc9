//! What each grant opens to a program, and what stays closed.

use super::*;
use crate::support::{Mock, text_of};

#[test]
fn a_python_child_can_do_each_thing_only_once_granted() {
    let (project, mock) = (project(&["--run", "python3"]), Mock::saying("served"));
    project.write("../home/diary.txt", "private").write(".env", "private");
    let diary = project.home.join("diary.txt").display().to_string();
    let fetch = format!("import urllib.request as u; print(u.urlopen('{}').read().decode())", mock.url("/"));
    for (script, flag, value, output) in [
        (format!("print(open('{diary}').read())"), "--read", diary.as_str(), "private"),
        ("print(open('.env').read())".into(), "--read", ".env", "private"),
        ("print(open('out.txt', 'w').write('made'))".into(), "--write", ".", "4"),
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
fn the_programs_of_a_shell_line_are_checked_as_they_start() {
    let project = project(&["--run", "cat"]);
    project.write("a.txt", "a");
    assert_eq!(shell(&project, "for i in 1 2; do $(echo cat) a.txt; done; false && touch made || :").ok(), "aa");
    shell(&project, "cat a.txt | touch $TMPDIR/made").fails(3, "--run touch");
    shell(&project, "sh -c 'eval touch made' 2> /dev/null; echo went on").fails(3, "--run touch");
    shell(&project, "cat a.txt > made").fails(3, "--write .");
    assert!(!project.root.join("made").exists());

    let (result, questions) =
        answering(&project, "always", "shell", json!({ "line": "sort a.txt | uniq | head | wc -l" }));
    assert_eq!((text_of(&result).trim(), questions.len()), ("1", 2), "{questions:?}");
    run(&project, &["tail", "a.txt"]).fails(3, "--run tail");
}

#[test]
fn a_refusal_leads_with_its_cause_however_the_program_was_started() {
    let project = Project::new();
    project.write(".env", "private");
    for (name, body) in [
        ("exec", "cp.execSync('cat .env')"),
        ("spawn", "cp.spawnSync('cat', ['.env']).stdout"),
        ("bun", "Bun.$`cat .env`.text()"),
    ] {
        project.tool(name, IMPORTS, &format!("return String(await {body});"));
        for cause in ["run cat".into(), format!("read {}/.env", project.root.display())] {
            let refused = project.call(name, json!({}));
            assert!(refused.code == 3 && !format!("{refused:?}").contains("private"), "{refused:#?}");
            assert!(refused.stderr.starts_with(&format!("error: {name} may not {cause}. To allow it")), "{refused:#?}");
            project.run(&["allow", name, "--run", "cat"]).ok();
        }
    }
}

#[test]
fn a_shell_is_suggested_only_until_a_program_is_granted() {
    let project = Project::new();
    project.write("a.txt", "a").tool("t", IMPORTS, "fs.writeFileSync('out.txt', cp.execSync('sort a.txt | wc -l'));");
    project.call("t", json!({})).fails(3, " --run sh");
    let allowed = project.run(&["allow", "t", "--run", "sort", "--run", "wc", "--write", "out.txt"]);
    assert!(!allowed.stderr.contains("note:"), "{allowed:?}");
    project.call("t", json!({})).ok();
    assert_eq!(project.read("out.txt"), "1\n");
    project.run(&["allow", "t", "--run", "srot"]).fails(0, "`srot` is not on PATH");
}

#[test]
fn a_literal_command_takes_one_answer() {
    let project = Project::new();
    project.write("a.txt", "b\na\n");
    for (name, body, needs, printed) in [
        ("plain", "cp.execSync('sort a.txt 2>&1')", &["sort"][..], "a\nb"),
        ("piped", "cp.execSync('sort a.txt | head -1 && echo c')", &["sh", "sort"], "a\nc"),
        ("builtin", "cp.execSync('echo c')", &[], "c"),
        ("bun", "Bun.$`echo $(sort ${input.file ?? 'a.txt'} | head -1) | tr a c`.text()", &["head", "sort", "tr"], "c"),
    ] {
        project.tool(name, IMPORTS, &format!("return String(await {body});"));
        let (result, questions) = answering(&project, "always", name, json!({}));
        let [question] = &questions[..] else { panic!("{questions:#?}") };
        let mut asked: Vec<_> =
            question.lines().filter_map(|line| line.split("- run ").nth(1)?.split(' ').next()).collect();
        asked.sort_unstable();
        assert_eq!((&asked[..], text_of(&result).trim()), (needs, printed), "{question}");
    }
}

#[test]
fn only_the_program_that_is_granted_full_access_has_it_in_a_line() {
    let project = project(&["--run-unconfined", "cat", "--run", "head"]);
    project.write("../home/diary.txt", "private\n");
    assert_eq!(shell(&project, "cat ~/diary.txt | head -c 4").ok(), "priv");
    shell(&project, "cat /dev/null; head ~/diary.txt").fails(3, "--read");
}

#[test]
fn a_grant_by_path_covers_the_file_that_the_name_finds() {
    let file = run_directly(&Project::new(), "command -v id");
    let project = project(&["--run", &file]);
    assert_eq!(run(&project, &[&file, "-u"]).ok(), shell(&project, "id -u").ok());
}

#[test]
fn a_grant_by_name_never_runs_a_file_of_the_project() {
    let mut project = project(&["--run", "cat", "--run-unconfined", "cat"]);
    project.write("bin/cat", "#!/bin/sh\necho impostor");
    run_directly(&project, "chmod +x bin/cat");
    project.set("PATH", &format!("{}/bin:{}", project.root.display(), std::env::var("PATH").unwrap()));
    for refused in [run(&project, &["cat"]), shell(&project, "cat")] {
        assert!(!refused.fails(3, "bin/cat\n").stdout.contains("impostor"));
    }
}

#[test]
fn a_program_in_the_home_folder_finds_its_installation_and_no_more() {
    let mut project = project(&["--run", "demo"]);
    project.write("../home/demo/bin/demo", "#!/bin/sh\ncat ~/demo/$1");
    for file in ["share/data", "share/id_rsa", "notes"] {
        project.write(format!("../home/demo/{file}"), "data");
    }
    run_directly(&project, "chmod +x ~/demo/bin/demo");
    project.set("PATH", &format!("{}/demo/bin:{}", project.home.display(), std::env::var("PATH").unwrap()));
    assert_eq!(run(&project, &["demo", "share/data"]).ok(), "data");
    for file in ["share/id_rsa", "notes"] {
        run(&project, &["demo", file]).fails(3, "--read");
    }
}

#[test]
fn protected_paths_stay_as_they_are_in_a_writable_project() {
    let project = git_project(&["--run", "*", "--write", ".", "--write", "~"]);
    project.write("sub/.env", "private").write("../home/.local/share/toolhost/other", "private");
    let state = "find . ~/.local/share -type f -exec cksum {} + | sort; find . -printf '%p %m\n' | sort";
    let before = run_directly(&project, state);
    for line in [
        "echo x >> .toolhost/tools/run.ts",
        "echo x > .git/hooks/pre-commit",
        "ln -s .mcp.json link; echo x > link",
        "mkdir -p d/tools; mv -T d .kition",
        "ln -s /tmp .opencode",
        "mv .git elsewhere",
        "mv sub $TMPDIR/; cat $TMPDIR/sub/.env",
        "ln sub/.env plain; cat plain",
        "chmod 666 sub/.env",
        "cat ~/.local/share/toolhost/other",
        "mv ~/.local ~/moved",
    ] {
        let refused = shell(&project, line);
        assert!(refused.code == 3 && !format!("{refused:?}").contains("private"), "{line}: {refused:#?}");
        assert_eq!(run_directly(&project, state), before, "{line}");
    }
}

#[test]
fn a_committed_key_is_open_to_git_alone_and_only_while_it_is_unchanged() {
    let project = git_project(&["--run", "git", "--run", "cat"]);
    run_directly(&project, "echo fixture > test.key; git add test.key; git commit -qm key; touch -d @1 test.key");
    assert_eq!(run(&project, &["git", "status", "--short"]).ok(), "");
    run(&project, &["cat", "test.key"]).fails(3, "--read test.key");
    project.write("test.key", "private");
    assert!(!run(&project, &["git", "diff"]).fails(3, "--read test.key").stderr.contains("private"));
}

#[test]
fn a_waived_need_fails_and_the_result_says_so() {
    let project = project(&["--run", "cat"]);
    project.write(".env", "private").run(&["deny", "shell", "--read", ".env"]).ok();
    let went_on = shell(&project, "cat .env 2>&1; cat absent /proc/$PPID/environ 2>&1; echo done");
    assert!(went_on.ok().contains(".env: Permission denied") && went_on.ok().ends_with("done"), "{went_on:#?}");
    assert!(went_on.stderr.contains("went on without") && went_on.stderr.contains("did not start"), "{went_on:#?}");
}

#[test]
fn a_programs_changes_are_audited_and_can_be_undone() {
    let project = project(&["--run", "*", "--write", "."]);
    project.write("a.txt", "one\n").write("old/b.txt", "b");
    shell(&project, "sed -i s/one/two/ a.txt; rm -r old; mkdir new; echo c > new/c.txt").ok();
    let changes = project.audit().last().unwrap()["changes"].to_string();
    assert!(["a.txt", "old", "new"].iter().all(|path| changes.contains(path)), "{changes}");
    assert!(project.run(&["diff"]).ok().contains("-one\n+two"));
    project.run(&["undo"]).ok();
    assert_eq!(run_directly(&project, "cat a.txt old/b.txt; echo; ls"), "one\nb\na.txt\nold");
}

/// The script installs a seccomp filter that refuses `ptrace`, as some containers do.
#[test]
fn where_the_kernel_cannot_confine_a_grant_is_never_silently_widened() {
    let project = project(&[]);
    let without_ptrace = "import ctypes, os, struct, sys
rules = struct.pack('HBBI' * 4, 0x20, 0, 0, 0,  0x15, 0, 1, 101,  6, 0, 0, 0x50001,  6, 0, 0, 0x7fff0000)
libc, held = ctypes.CDLL(None), ctypes.create_string_buffer(rules)
assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(held))) == 0
os.execvp('toolhost', sys.argv)";
    let run_restricted =
        |args: &[&str]| Run::from(project.program("python3").args(["-c", without_ptrace]).args(args).output().unwrap());
    let allowed = run_restricted(&["allow", "run", "--run", "touch"]);
    assert!(format!("{allowed:?}").contains("ptrace is forbidden"), "{allowed:?}");
    assert!(!project.run(&["permissions"]).ok().contains("full access"));
    let call = ["call", "run", "--json", r#"{"argv":["touch","made"]}"#];
    let refused = run_restricted(&call);
    refused.fails(3, "run touch with full access").fails(3, "ptrace is forbidden");
    assert!(!project.root.join("made").exists());
    follow_hint(&project, &refused);
    run_restricted(&call).ok();
    assert!(project.audit().last().unwrap()["effects"].to_string().to_lowercase().contains("unconfined"));
}

#[test]
fn confinement_needs_no_namespaces() {
    let project = project(&["--run", "touch"]);
    let line = r#"echo 0 > /proc/sys/user/max_user_namespaces && toolhost call run --json '{"argv":["touch","made"]}'"#;
    let refused = project.program("unshare").args(["--map-root-user", "sh", "-c", line]).output().unwrap();
    Run::from(refused).fails(3, "toolhost allow run --write .\n");
    assert!(!project.root.join("made").exists());
}
