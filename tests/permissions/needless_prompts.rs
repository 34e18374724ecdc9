//! Ordinary code is asked only about what it needs, and the commands that a refusal suggests work.

use std::os::unix::fs::PermissionsExt;

use crate::support::Project;

const FS: &str = "import fs from 'node:fs'; import os from 'node:os'; import cp from 'node:child_process';";

#[test]
fn a_search_for_settings_above_the_root_asks_only_for_what_is_there() {
    let project = Project::new();
    let body =
        "const read = (path) => { try { return fs.readFileSync(path, 'utf8') } catch (error) { return error.code } };
                return `${fs.existsSync(input.path)} ${read(input.path)}`;";
    project.tool("t", FS, body).write("../.toolrc", "private");
    for path in ["../.otherrc", "../home/absent"] {
        let absent = project.run(&["call", "t", "--path", path]);
        assert_eq!((absent.ok(), absent.stderr.as_str()), ("false ENOENT", ""));
    }
    assert_eq!(project.run(&["call", "t", "--path", "../.toolrc"]).ok(), "false EACCES");
}

#[test]
fn making_a_granted_folder_needs_nothing_above_it() {
    let project = Project::new();
    let body = "const file = Bun.file(os.homedir() + '/todo/list.md'); await Bun.write(file, 'milk'); return 'done';";
    project.tool("t", FS, body);
    let allowed = project.run(&["allow", "t", "--write", "~/todo"]);
    assert!(allowed.code == 0 && !allowed.stderr.contains("needs more"), "{allowed:#?}");
    let run = project.run(&["call", "t"]);
    assert_eq!((run.ok(), run.stderr.as_str()), ("done", ""));
    assert_eq!(project.read("../home/todo/list.md"), "milk");
}

#[test]
fn the_umask_needs_no_grant() {
    let project = Project::new();
    let body = "process.umask(0o077); const path = os.tmpdir() + '/a'; fs.writeFileSync(path, '');
                return (fs.statSync(path).mode & 0o777).toString(8);";
    project.tool("t", &format!("{FS} process.umask();"), body);
    assert_eq!(project.run(&["call", "t"]).ok(), "600");
}

#[test]
fn a_denial_shows_only_commands_that_work() {
    let project = Project::new();
    project.tool("make", FS, "fs.mkdirSync('made');");
    let run = project.run(&["call", "make"]);
    let (_, rest) = run.fails(3, "may not write").stderr.split_once("toolhost approve ").unwrap();
    project.run(&["approve", rest.lines().next().unwrap()]).ok();

    project.tool("listen", "", "Deno.listen({ hostname: '127.0.0.1', port: 0 });");
    let run = project.run(&["call", "listen"]);
    run.fails(3, "may not listen on or connect to 127.0.0.1");
    assert!(!run.fails(3, "toolhost allow listen --net").stderr.contains("--allow-net"), "{run:#?}");
}

#[test]
fn a_declared_host_is_proposed_once() {
    let project = Project::new();
    project.run(&["new", "api", "--template", "http"]).ok();
    assert!(project.run(&["check", "--no-types"]).ok().contains("toolhost allow api --net api.github.com\n"));
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn committing_in_a_linked_worktree_is_told_the_grant_that_works() {
    let project = Project::new();
    let git = "git -c user.name=A -c user.email=a@example.com";
    let script =
        format!("git init -q main; cd main; {git} commit -q --allow-empty -m a; git worktree add -q ../project");
    assert!(project.program("sh").current_dir(&project.base).args(["-ec", &script]).status().unwrap().success());
    project.tool("t", FS, &format!("cp.execSync('{git} commit --allow-empty -m b');"));
    project.run(&["allow", "t", "--run", "git"]).ok();
    project.run(&["call", "t"]).fails(3, "toolhost allow t --write .\n");
    project.run(&["allow", "t", "--write", "."]).ok();
    project.run(&["call", "t"]).ok();
}

#[test]
fn a_file_with_a_new_name_each_time_asks_for_its_folder() {
    let project = Project::new();
    let body = "fs.writeFileSync(input.path, 'new'); fs.renameSync(input.path, 'out/state.json');";
    project.tool("t", FS, body).write("out/state.json", "old");
    project.run(&["call", "t", "--path", "out/state.json.2626964934"]).fails(3, "toolhost allow t --write out\n");
    // The folder's grant would not cover a name that starts with `.env`.
    project.run(&["call", "t", "--path", "out/.env.2626964934"]).fails(3, "--write out/.env.2626964934\n");
    assert_eq!(std::fs::read_dir(project.root.join("out")).unwrap().count(), 1);
    project.run(&["allow", "t", "--write", "out"]).ok();
    project.run(&["call", "t", "--path", "out/state.json.3906867684"]).ok();
    assert_eq!(project.read("out/state.json"), "new");
}

#[test]
fn looking_a_program_up_asks_nothing_and_opens_nothing() {
    let mut project = Project::new();
    let programs = project.home.join("bin");
    project.set("PATH", &format!("{}:/usr/bin", programs.display()));
    let body = "process.env.PATH = os.homedir(); const path = os.homedir() + input.path;
                return input.read ? fs.readFileSync(path, 'utf8') : fs.statSync(path).size;";
    project.tool("t", FS, body).write("../home/bin/mine", "script").write("../home/diary", "private");
    std::fs::set_permissions(programs.join("mine"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(project.run(&["call", "t", "--path", "/bin/mine"]).ok(), "6");
    assert!(
        !project
            .run(&["call", "t", "--path", "/bin/mine", "--read", "true"])
            .fails(3, "--read")
            .stdout
            .contains("script")
    );
    project.run(&["call", "t", "--path", "/diary"]).fails(3, "--read");
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn the_scan_proposes_no_built_in_and_no_root_for_a_file_beside_the_tool() {
    let project = Project::new();
    let body = "await Bun.$`mkdir -p out && ls | sort`; fs.writeFileSync(import.meta.dir + '/state.json', '');";
    let allowed = project.tool("t", FS, body).run(&["allow", "t"]);
    assert!(allowed.stderr.contains("toolhost allow t --run sort\n"), "{allowed:#?}");
}

#[test]
fn a_computed_path_is_asked_about_when_it_is_written_and_by_its_folder() {
    let project = Project::new();
    project.tool("t", FS, "if (input.path) fs.writeFileSync(input.path, 'new');").write("src/a/one.ts", "old");
    assert!(!project.run(&["allow", "t"]).stderr.contains("--write"));
    project.run(&["call", "t", "--path", "src/a/one.ts"]).fails(3, "toolhost allow t --write src/a\n");
    assert_eq!(project.read("src/a/one.ts"), "old");

    // The whole project is asked for only once a second file at its top shows that one file is not enough.
    project.run(&["call", "t", "--path", "a.md"]).fails(3, "toolhost allow t --write a.md\n");
    project.run(&["allow", "t", "--write", "a.md"]).ok();
    project.run(&["call", "t", "--path", "b.md"]).fails(3, "toolhost allow t --write .\n");
}

#[test]
fn a_folder_that_is_named_like_a_key_file_can_be_listed() {
    let project = Project::new();
    project.tool("t", FS, "return fs.readdirSync(input.path, { recursive: true }).join(' ');");
    project.write("app/.env/pyvenv.cfg", "").write("keys/.ssh/known_hosts", "");
    assert_eq!(project.run(&["call", "t", "--path", "app"]).ok(), ".env .env/pyvenv.cfg");
    assert!(!project.run(&["call", "t", "--path", "keys"]).fails(3, "--read keys/.ssh").stdout.contains("known_hosts"));
}
