//! A confined shell line has the same result as in the user's shell, or is refused and changes nothing.

use super::*;

const MAX_QUESTIONS: usize = 3;
/// A script that prints every file in the project and in `../data`, and the repository's state. `.git` is compared
/// through git's commands, not byte by byte.
const STATE: &str = r#"cd ..
find project data -name .git -prune -o -type f -printf '%p %m ' -exec cksum {} \; -o -printf '%p %y %l\n' | sort
cd project; git status --porcelain --branch; git log --all --format='%ae %s %D' | sort; git stash list --format=%gd
ls "$(git rev-parse --git-dir)" | grep -E '_HEAD|rebase|lock' | grep -v ORIG || :"#;

fn project_after(setup: &str, grants: &[&str]) -> Project {
    let project = project(&[&["--run", "*"], grants].concat());
    project.tool("importer", "import value from '../../src/value';", "return value;");
    project.write("src/value.ts", "export default 1;").write(".vscode/settings.json", "{}").write("notes/a.md", "mine");
    project.write("../home/.gitconfig", "[user]\nname = A\nemail = a@home.invalid\n").write("../data/d", "d");
    run_directly(&project, &format!("git init -qb trunk; git add -A; git commit -qm first; {setup}"));
    project
}

/// Compares `line` in a plain shell with three confined runs: with nobody to ask, with a person who says no, and with
/// one who says yes.
#[track_caller]
fn compare(setup: &str, line: &str, grants: &[&str]) {
    let [plain, confined, asked] = [(); 3].map(|()| project_after(setup, grants));
    let (state, arguments) = (|project| run_directly(project, STATE), json!({ "argv": ["bash", "-c", line] }));
    let before = state(&plain);
    let worked = plain.program("bash").args(["-c", line]).output().unwrap().status.success();
    let after = state(&plain);

    let unattended = confined.call("run", arguments.clone());
    assert!(unattended.code == 3 || (unattended.code == 0) == worked, "{unattended:#?}");
    assert_eq!(&state(&confined), if unattended.code == 3 { &before } else { &after }, "{unattended:#?}");
    if unattended.code == 3 {
        answering(&confined, "deny", "run", arguments.clone());
        assert_eq!(state(&confined), before, "after a no");
    }

    let (result, questions) = answering(&asked, "always", "run", arguments);
    assert_eq!((state(&asked), result["isError"] != true), (after, worked), "{result} {questions:#?}");
    assert!(questions.len() <= MAX_QUESTIONS, "{questions:#?}");
}

const WRITABLE: &[&str] = &["--write", "."];
const TWO_BRANCHES: &str = "git switch -qc side; echo side > notes/a.md; echo 'export default 2;' > src/value.ts
    git commit -qam side; git switch -q trunk; echo '{ }' > .vscode/settings.json; git commit -qam settings;";

#[test]
fn a_merge_that_git_refuses_keeps_uncommitted_edits() {
    compare(&format!("{TWO_BRANCHES} echo edit | tee -a notes/a.md .vscode/settings.json"), "git merge side", WRITABLE);
}

#[test]
fn a_rebase_over_protected_files_is_whole_or_absent() {
    compare(&format!("{TWO_BRANCHES} git switch -q side"), "git rebase trunk", WRITABLE);
}

#[test]
fn a_linked_worktree_commits_to_the_shared_history() {
    let setup = format!("{TWO_BRANCHES} cd ..; mv project main; git -C main worktree add -qb topic ../project");
    compare(&setup, "git cherry-pick side && git branch spare", WRITABLE);
}

#[test]
fn a_commit_has_the_name_that_the_users_configuration_gives() {
    let setup = r"git config --global include.path '~/.work'; git config -f ~/.work user.email a@work.invalid";
    compare(setup, "git commit -q --allow-empty -m next", &[]);
}

#[test]
fn a_script_never_falls_back_because_of_a_closed_file() {
    let setup = "echo TARGET=scratch > .env; echo data | tee real scratch";
    compare(setup, "echo begun > log; TARGET=real; source .env 2> /dev/null; truncate -s 0 $TARGET", WRITABLE);
}

#[test]
fn a_folder_outside_the_root_never_looks_absent_or_empty() {
    compare(
        "ln -s ../data link",
        "find . -xtype l -delete; rm -r notes; cp -r ../data notes 2> /dev/null; :",
        WRITABLE,
    );
}

#[test]
fn a_search_or_an_archive_passes_over_no_file() {
    compare("echo word > notes/id_rsa", "grep -rl word notes > found; tar c notes | tar t | sort > packed", WRITABLE);
}

#[test]
fn a_granted_path_that_is_absent_is_absent() {
    let line = "cp -r notes dist; mkdir -p out; test -e unused || cp notes/a.md out/VERSION";
    compare(":", line, &["--write", "dist", "--write", "out/VERSION", "--write", "unused"]);
}

#[test]
fn a_job_that_spreads_over_the_project_takes_few_answers() {
    compare(":", "sed -i s/mine/ours/ notes/a.md; mkdir a b c; touch a/1 b/2 c/3; mv src lib", &[]);
}

#[test]
fn work_in_other_repositories_takes_few_answers() {
    compare("git init -q --bare ../remote.git", "git push -q ../remote.git trunk", WRITABLE);
    compare(":", "git init -q ../fresh; rm -r .git/hooks", WRITABLE);
}

#[test]
fn the_allow_line_of_a_refusal_makes_the_retry_work() {
    for line in [
        "git switch -qc next",
        "sed -i s/mine/ours/ notes/a.md",
        "touch a b c",
        "rm -r notes",
        "cat ../data/d ../data/e",
    ] {
        let project = project_after("touch ../data/e", &[]);
        follow_hint(&project, &shell(&project, &format!("{line} 2> /dev/null")));
        shell(&project, line).ok();
    }
}

#[test]
fn what_a_program_does_without_or_could_not_do_anyway_asks_nobody() {
    let project = project_after("touch notes/a.md; echo 'x = 1' > module.py", &[]);
    let quiet = shell(&project, "git status -s notes && git -C . diff && python3 -c 'import module' && mkdir -p notes");
    assert_eq!((quiet.ok(), quiet.stderr.as_str()), ("", ""));
    shell(&project, "cat ~/absent; rmdir notes; touch absent/a").fails(1, "No such file");
    shell(&project, "git commit --allow-empty -m status").fails(3, "--write .");
}

#[test]
fn one_programs_output_can_be_anothers_input() {
    let project = Project::new();
    let body = "return new Response(spawn('wc', ['-l'], { stdio: [spawn('seq', ['99999']).stdout, 'pipe', 'pipe'] }).stdout).text();";
    project.tool("count", "import { spawn } from 'node:child_process';", body);
    project.run(&["allow", "count", "--run", "seq", "--run", "wc"]).ok();
    assert_eq!(project.run(&["call", "count"]).ok().trim(), "99999");
}
