//! What a tool's programs may do beyond the tool.

use super::*;

const TOOL: &str = ".toolhost/tools/t.ts";

fn running(capabilities: &Capabilities, line: &str) -> RunningProgram {
    let args: Vec<_> = line.split(' ').map(str::to_owned).collect();
    let file = Path::new("/usr/bin").join(&args[0]);
    capabilities.after_exec(&RunningProgram::default(), &file, Some(&args[0]), &file, &args)
}

#[test]
fn the_system_is_free_except_for_its_keys() {
    let capabilities = Fixture::new().capabilities(TOOL, &[]);
    let verdict = |path: &str| capabilities.check_program(&RunningProgram::default(), &Need::Read(path.into()));
    for path in ["/usr/lib/libc.so", "/etc/passwd", "/etc/ssl/certs/Root_X1.pem", "/usr/lib/node_modules/npm/.npmrc"] {
        assert_eq!(verdict(path), Verdict::Free, "{path}");
    }
    for path in
        ["/opt/app/.env", "/usr/local/etc/server.key", "/opt/a/.ssh/config", "/etc/shadow", "/usr2/a", "/var/log/a"]
    {
        assert_eq!(verdict(path), Verdict::Ask, "{path}");
    }
}

#[test]
fn a_profile_opens_its_files_only_to_a_tool_that_holds_the_program() {
    let fixture = Fixture::new();
    fixture.write("~/.npmrc", "fund=false").write(".npmrc", "# //a.test/:_authToken=old");
    let is_open = |program, path| {
        let capabilities = fixture.capabilities(TOOL, &[("run", program)]);
        capabilities.check_program(&RunningProgram::default(), &Need::Read(fixture.path(path))).is_allowed()
    };
    assert!(is_open("git", "~/.gitconfig") && is_open("npm", "~/.npmrc"));
    assert!(!is_open("cat", "~/.gitconfig") && !is_open("git", "~/.npmrc") && !is_open("npm", ".npmrc"));
}

#[test]
fn a_link_in_place_of_a_profiles_path_opens_nothing_private() {
    let fixture = Fixture::new();
    fixture.link("~/.gitconfig", "~/.ssh/id_rsa").link("~/.cache/uv", "~");
    let capabilities = fixture.capabilities(TOOL, &[("run", "*")]);
    for path in ["~/.ssh/id_rsa", "~/diary.txt"] {
        assert_eq!(
            capabilities.check_program(&RunningProgram::default(), &Need::Read(fixture.path(path))),
            Verdict::Ask
        );
    }
}

#[test]
fn a_need_is_optional_only_for_the_command_that_does_without_it() {
    let fixture = Fixture::new();
    let capabilities = fixture.capabilities(TOOL, &[]);
    let is_optional = |line, need: &Need| capabilities.is_optional(&running(&capabilities, line), need);
    let (lock, host) = (Need::Write(fixture.path(".git/index.lock")), fixture.need("net", "www.google.com:443"));
    assert!(is_optional("git -C sub --no-pager status", &lock) && is_optional("chromium --headless", &host));
    assert!(!is_optional("git commit -m status", &lock) && !is_optional("git -C status add", &lock));
    assert!(!is_optional("curl", &host) && !is_optional("chromium https://www.google.com/", &host));
}

#[test]
fn a_question_offers_what_the_whole_job_needs_and_no_shared_folder() {
    let fixture = Fixture::new();
    fixture.write(".git/HEAD", "");
    let capabilities = fixture.capabilities(TOOL, &[("run", "git"), ("run", "npm")]);
    for (line, need, offer) in [
        ("git commit", ("write", ".git/index.lock"), ("write", ".")),
        ("npm install", ("write", "package.json"), ("develop", "true")),
        ("python3", ("read", "~/.local/lib/a.py"), ("run", "python3")),
        ("sed", ("write", "notes/a.md"), ("write", "notes")),
        ("rm", ("write", ".git/hooks/pre-push"), ("write", ".git/hooks")),
        ("cat", ("read", "~/notes/a.md"), ("read", "~/notes")),
        ("cat", ("read", "~/diary.txt"), ("read", "~/diary.txt")),
        ("cat", ("read", "~/.aws/credentials"), ("read", "~/.aws/credentials")),
        ("mkdir", ("write", "~/.config/app"), ("write", "~/.config/app")),
    ] {
        let (program, need) = (running(&capabilities, line), fixture.need(need.0, need.1));
        let offered = capabilities.offer_for_program(&program, &need, |held, need| held.check_program(&program, need));
        assert_eq!(offered, fixture.need(offer.0, offer.1), "{line}");
    }
}
