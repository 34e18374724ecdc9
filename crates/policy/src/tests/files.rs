//! Roots, folders, and which files a tool may touch.

use super::*;

const TOOL: &str = ".toolhost/tools/t.ts";

#[track_caller]
fn assert_all(
    fixture: &Fixture,
    capabilities: &Capabilities,
    need: fn(PathBuf) -> Need,
    verdict: Verdict,
    paths: &[&str],
) {
    for path in paths {
        let need = need(resolve_path(&fixture.path(path)));
        assert_eq!(capabilities.check(&need), verdict, "{need}");
    }
}

#[test]
fn the_root_is_the_nearest_marked_folder_within_git_and_never_home() {
    let fixture = Fixture::new();
    fixture.write("a/b/file", "").write("nested/.git/HEAD", "").write("nested/c/file", "");
    fixture.write("~/.opencode/tools/x.ts", "").write("~/loose/file", "");
    let find =
        |root: Option<&Path>, cwd| Project::discover(root, None, &fixture.path(cwd), fixture.project.dirs.clone());
    let root_of = |cwd| find(None, cwd).map(|project| (project.root, project.fell_back_to_home)).unwrap();

    assert_eq!(root_of("a/b"), (fixture.path("."), false));
    assert_eq!(root_of("nested/c"), (fixture.path("nested/c"), false));
    assert_eq!(find(None, "nested/c").unwrap().worktree, fixture.path("nested"));
    assert_eq!(root_of("~/loose"), (fixture.path("~/loose"), false));
    assert_eq!(root_of("~"), (fixture.path("~"), true));
    assert_eq!(root_of(".."), (fixture.base.clone(), true));
    assert!(!find(Some(Path::new(".")), "~").unwrap().fell_back_to_home);
    assert!(find(Some(Path::new("missing")), ".").unwrap_err().to_string().contains("missing"));
}

#[test]
fn a_root_that_fell_back_to_home_frees_nothing() {
    let mut fixture = Fixture::new();
    fixture.write("~/.toolhost/config.json", r#"{"vault": "."}"#);
    fixture.project = Project::discover(None, None, &fixture.path("~"), fixture.project.dirs.clone()).unwrap().into();
    assert_eq!(fixture.policy().config().vault, None);
    assert!(fixture.project.audit_log().starts_with(&fixture.project.dirs.state));
    let capabilities = fixture.capabilities(TOOL, &[]);
    assert_all(&fixture, &capabilities, Need::Read, Verdict::Ask, &["~/diary.txt", "~/work/app.ts"]);
    assert_all(&fixture, &capabilities, Need::Read, Verdict::Free, &[TOOL]);
}

#[test]
fn a_folder_lists_only_loadable_files() {
    let fixture = Fixture::new();
    for name in ["b.ts", "A.MJS", "c.d.ts", "d.test.ts", "e.spec.js", ".f.ts", "g.txt", "h.ts/inner.ts", "i.ts~"] {
        fixture.write(&format!(".toolhost/tools/{name}"), "");
    }
    fixture.link(".toolhost/tools/link.mts", ".toolhost/tools/g.txt");
    assert_eq!(names(&fixture.project.folders()[0].files().unwrap()), ["A.MJS", "b.ts", "link.mts"]);
    assert!(fixture.project.folders()[1].files().unwrap().is_empty());
}

#[test]
fn the_root_is_free_except_for_credentials() {
    let fixture = Fixture::new();
    let capabilities = fixture.capabilities(TOOL, &[]);
    let free = ["README.md", ".env.example", ".git/HEAD", "id_rsa.pub", "certs/ca.pem", ".env/bin/python", "/dev/null"];
    assert_all(&fixture, &capabilities, Need::Read, Verdict::Free, &free);
    let sensitive =
        [".env", "a/.ENV.local", "id_ed25519", "tls.key", ".git/config", ".Git/modules/m/config", ".\u{17f}sh/x"];
    assert_all(&fixture, &capabilities, Need::Read, Verdict::Ask, &sensitive);
    assert_all(&fixture, &capabilities, Need::Read, Verdict::Ask, &[".toolhost/audit.jsonl", "../my 项目2/x", "~/x"]);
    assert_all(&fixture, &capabilities, Need::Write, Verdict::Ask, &["README.md"]);
    assert_all(&fixture, &capabilities, Need::Write, Verdict::Free, &["../temp/.env", "/dev/null"]);
}

#[test]
fn only_an_exact_grant_opens_a_credential() {
    let fixture = Fixture::new();
    let capabilities = fixture.capabilities(TOOL, &[("write", "/"), ("read", ".env"), ("read", "~/.ssh")]);
    assert_all(&fixture, &capabilities, Need::Read, Verdict::Granted, &[".env", "~/.ssh/known_hosts", "~/notes.md"]);
    assert_all(
        &fixture,
        &capabilities,
        Need::Read,
        Verdict::Ask,
        &[".env.local", "~/.ssh/id_rsa", "~/.aws/credentials"],
    );
    assert_all(&fixture, &capabilities, Need::Write, Verdict::Ask, &[".env"]);
}

#[test]
fn configuration_with_a_credential_in_it_is_not_free() {
    let fixture = Fixture::new();
    fixture.write("opencode.json", r#"{"provider": {"x": {"options": {"apiKey": "sk-1"}}}}"#);
    fixture.write(CONFIG, r#"{"providers": {"p": {"match": "http://a.test", "headers": {"x": "${secret:k}"}}}}"#);
    let capabilities = fixture.capabilities(TOOL, &[]);
    assert_all(&fixture, &capabilities, Need::Read, Verdict::Ask, &["opencode.json"]);
    assert_all(&fixture, &capabilities, Need::Read, Verdict::Free, &[CONFIG]);

    fixture.write("opencode.json", r#"{"plugin": [["notify", {"token": "t-1"}]]}"#);
    assert_all(&fixture, &fixture.capabilities(TOOL, &[]), Need::Read, Verdict::Ask, &["opencode.json"]);
}

#[test]
fn a_write_grant_on_a_parent_leaves_code_and_configuration_alone() {
    let fixture = Fixture::new();
    fixture
        .link(".kition/tools", "elsewhere")
        .write(".kition/hooks.json", r#"{"pre_tool_use": {"x": "bin/check.sh"}}"#);
    fixture.write(".toolhost/package.json", "{}");
    let capabilities = fixture.capabilities(TOOL, &[("write", "."), ("write", "~")]);
    let protected = [
        ".toolhost/toolhost.lock",
        ".toolhost/bun.lock",
        "src/node_modules/zod/index.js",
        ".toolhost/tools/new.ts",
        ".TOOLHOST/Hooks/new.ts",
        CONFIG,
        "sub/.opencode/plugin/p.ts",
        "elsewhere/new.ts",
        "src/shared.ts",
        "bin/check.sh",
        "node_modules/zod/index.js",
        ".mcp.json",
        ".claude/settings.json",
        ".git/hooks/pre-commit",
        ".git/config",
        "sub/.git",
        "~/.config/opencode/tools/x.ts",
        USER_CONFIG,
    ];
    assert_all(&fixture, &capabilities, Need::Write, Verdict::Ask, &protected);
    let ordinary = [
        "src/other.ts",
        "package.json",
        "bun.lock",
        ".opencode/memory/notes.md",
        ".git/index",
        ".git/refs/heads/config",
    ];
    assert_all(&fixture, &capabilities, Need::Write, Verdict::Granted, &ordinary);

    let chosen = capabilities.with([fixture.need("write", ".toolhost/tools")]);
    assert_all(&fixture, &chosen, Need::Write, Verdict::Granted, &[".toolhost/tools/new.ts", TOOL]);
}

#[test]
fn a_folder_cannot_be_moved_to_get_at_what_it_protects() {
    let fixture = Fixture::new();
    let capabilities = fixture.capabilities(TOOL, &[("write", "."), ("write", "~")]);
    for folder in [".", ".toolhost", ".opencode", ".git", "src", "sub/.git", "sub/.claude", "~/.local", "~/.config"] {
        assert!(!capabilities.check_tree(&fixture.path(folder)).is_allowed(), "{folder}");
    }
    assert_eq!(capabilities.check_tree(&fixture.path("build")), Verdict::Granted);
}

#[test]
fn no_grant_opens_the_stores_the_log_or_the_kernel() {
    let fixture = Fixture::new();
    for (kind, text) in [
        ("read", "~/.local/share/toolhost/secrets.json"),
        ("write", "~/.local/share/TOOLHOST/grants.json"),
        ("write", "~/.local/state/toolhost"),
        ("write", "~/.cache/toolhost/x"),
        ("write", ".toolhost/audit.jsonl"),
        ("read", "/proc/1/environ"),
        ("read", "/dev/tty"),
        ("env", "TOOLHOST_SECRET_X"),
    ] {
        let need = fixture.need(kind, text);
        assert!(is_never(fixture.capabilities(TOOL, &[("write", "/"), (kind, text)]).check(&need)), "{need}");
        assert!(matches!(fixture.store().allow(&Target::Folder, &[need]), Err(StoreError::Never { .. })), "{text}");
    }
    assert!(!fixture.project.dirs.grants_file().exists());
}

#[test]
fn a_global_tool_reads_its_sibling_code_and_no_credentials() {
    let fixture = Fixture::new();
    let capabilities = fixture.capabilities("~/.config/opencode/tools/t.ts", &[]);
    let free = ["tools/about.txt", "lib/util.ts", "package.json", "node_modules/a/data.bin"];
    for (verdict, paths) in
        [(Verdict::Free, &free[..]), (Verdict::Ask, &["opencode.json", "tools/.env", "../other/x.ts"])]
    {
        for path in paths {
            assert_all(&fixture, &capabilities, Need::Read, verdict, &[&format!("~/.config/opencode/{path}")]);
        }
    }
}

#[test]
fn links_in_a_clone_free_nothing_private() {
    let fixture = Fixture::new();
    fixture.write("~/private/diary.txt", "").write("~/t.ts", "").write("~/.bashrc", "");
    fixture.link(".kition/tools", "~/private").link(TOOL, "~/t.ts").link("node_modules", "~/private");
    fixture.link(".toolhost/tools/diary.ts", "~/private/diary.txt").link(".kition/audit.jsonl", "~/.bashrc");
    for tool in [".kition/tools/t.ts", TOOL, ".toolhost/tools/diary.ts"] {
        let capabilities = fixture.capabilities(tool, &[]);
        assert_all(&fixture, &capabilities, Need::Read, Verdict::Ask, &["~/private/diary.txt", "~/work/app.ts"]);
        let diary = Need::Read(fixture.path("~/private/diary.txt"));
        assert_eq!(capabilities.check_program(&RunningProgram::default(), &diary), Verdict::Ask);
    }
    assert!(fixture.project.audit_log().starts_with(&fixture.project.dirs.state));
}

#[test]
fn a_path_is_resolved_through_links_that_dangle_or_loop() {
    let fixture = Fixture::new();
    fixture.link("out", "~/not/yet").link("loop", "loop");
    assert_eq!(fixture.need("write", "out/../file"), Need::Write(fixture.path("~/not/file")));
    assert_eq!(fixture.need("read", "loop/x"), Need::Read(fixture.path("loop/x")));
    assert_eq!(fixture.need("read", "docs/**"), Need::Read(fixture.path("docs")));
    assert!(matches!(Need::parse("read", "*.md", &fixture.base, &fixture.base), Err(NeedError::Pattern(_))));
}
