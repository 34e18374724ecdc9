//! What the `--develop` grant covers, and what it leaves closed.

use super::*;
use crate::support::Mock;

#[test]
fn develop_covers_the_project_its_packages_and_its_history_and_nothing_guarded() {
    let project = git_project(&["--develop"]);
    project.tool("importer", "import value from '../../src/value';", "return value;");
    project.write("src/value.ts", "export default 1;").write(".env", "private").write("../home/diary.txt", "private");
    project.write(".npmrc", "fund=false").write("../home/.npmrc", "//a.invalid/:_authToken=private");
    let job = "echo 'export default 2;' > src/value.ts; git add src; git commit -qm two; cat .npmrc
        mkdir -p node_modules/a ~/.npm/x ~/.cache/uv; touch node_modules/a/test.key package-lock.json ~/.npm/x/y";
    assert_eq!(shell(&project, &format!("set -e; {job}")).ok(), "fund=false");
    assert_eq!(project.call("importer", json!({})).ok(), "2");
    for (line, grant) in [
        ("cat .env", "--read .env"),
        ("cat ~/.npmrc", "/.npmrc"),
        ("cat ~/diary.txt", "/diary.txt"),
        ("touch .git/hooks/pre-commit", "--write .git/hooks"),
        ("git config a.b c", "--write .git/config"),
        ("touch .toolhost/tools/new.ts", "--write .toolhost/tools"),
        ("touch .mcp.json", "--write .mcp.json"),
        ("rmdir ~/.cache/uv; ln -s ~ ~/.cache/uv", "/.cache"),
    ] {
        assert!(!shell(&project, line).fails(3, grant).stdout.contains("private"), "{line}");
    }
    assert_eq!(
        run_directly(&project, "git status -s .mcp.json .toolhost/tools/new.ts; ls .git/hooks | grep -vc sample || :"),
        "0"
    );
}

#[test]
fn a_package_manager_asks_for_develop_once_and_the_question_names_the_tools_that_it_could_change() {
    let project = project(&["--run", "npm"]);
    project.tool("importer", "import value from '../../src/value';", "return value;");
    project.write("src/value.ts", "export default 1;").write("package.json", "{}");
    project.write("local/package.json", r#"{ "name": "local", "version": "1.0.0" }"#);
    let install = json!({ "argv": ["npm", "install", "--offline", "--no-audit", "./local"] });
    let (result, questions) = answering(&project, "always", "run", install);
    let [question] = &questions[..] else { panic!("{questions:#?} {result}") };
    assert!(question.contains("develop this project") && question.contains("importer"), "{question}");
    assert!(result["isError"] != true && project.root.join("node_modules/local/package.json").exists(), "{result}");
}

#[test]
fn develop_reaches_the_registry_that_the_user_set_and_not_one_that_the_project_names() {
    let (project, users, projects) = (project(&["--develop"]), Mock::saying("mirror"), Mock::saying("other"));
    project.write("../home/.npmrc", format!("registry={}", users.url("/")));
    project.write(".npmrc", format!("registry={}", projects.url("/")));
    assert_eq!(run(&project, &["curl", "-s", &users.url("/")]).ok(), "mirror");
    run(&project, &["curl", "-s", &projects.url("/")]).fails(3, &format!("--net {}", projects.address));
    assert_eq!(projects.connections(), 0);
}

#[test]
fn a_new_worktree_takes_one_question_that_names_its_protected_files_and_nothing_around_it() {
    for (place, shown) in
        ["../new tree", "../app-20270102", ".trees/topic"].map(|place| (place, place.trim_start_matches("../")))
    {
        let project = git_project(&["--develop"]);
        project
            .write(".vscode/settings.json", "{}")
            .write("app/.npmrc", "fund=false")
            .write("../sibling/a.txt", "mine");
        run_directly(&project, "git add -A; git commit -qm more");
        let add = json!({ "argv": ["git", "worktree", "add", "-qb", "topic", place] });

        answering(&project, "deny", "run", add.clone());
        assert_eq!(run_directly(&project, "git worktree list | wc -l; git branch --list topic"), "1");
        assert!(!project.root.join(place).exists());

        let (result, questions) = answering(&project, "always", "run", add);
        let [question] = &questions[..] else { panic!("{questions:#?} {result}") };
        for path in [".git", ".toolhost/tools", ".vscode/settings.json", "app/.npmrc"] {
            assert!(question.contains(&format!("{shown}/{path}")), "{path}: {question}");
        }
        run(&project, &["git", "-C", place, "commit", "-q", "--allow-empty", "-m", "there"]).ok();
        assert_eq!(
            run_directly(&project, &format!("git -C '{place}' status -s; git log -1 --format=%s topic")),
            "there"
        );
        run(&project, &["git", "worktree", "remove", place]).ok();
        run(&project, &["rm", "../sibling/a.txt"]).fails(3, "/sibling");
        assert_eq!(project.read("../sibling/a.txt"), "mine");
    }
}

#[test]
fn removing_a_worktree_that_the_person_made_takes_one_question() {
    for place in ["../topic", ".trees/topic"] {
        let project = git_project(&["--develop"]);
        run_directly(&project, &format!("git worktree add -q {place}"));
        let remove = json!({ "argv": ["git", "worktree", "remove", place] });

        answering(&project, "deny", "run", remove.clone());
        assert_eq!(run_directly(&project, &format!("git -C {place} status -sb")), "## topic");

        let (result, questions) = answering(&project, "always", "run", remove);
        assert!(result["isError"] != true && questions.len() == 1, "{questions:#?} {result}");
        assert_eq!(run_directly(&project, "git worktree list | wc -l"), "1");
        assert!(!project.root.join(place).exists());
    }
}
