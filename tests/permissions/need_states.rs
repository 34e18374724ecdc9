//! A need is granted, waived or undecided, and code that was refused an undecided need may cause no further effect.

use super::*;
use crate::support::{Mock, eventually, text_of};

const READ_SETTING: &str = "import fs from 'node:fs';
    const setting = () => { try { return fs.readFileSync('.env', 'utf8') } catch (error) { return error.code == 'EACCES' ? 'real.db' : '' } };";

/// `.env` names `test.db`. A tool that cannot read it falls back to `real.db`.
fn project_with(head: &str, body: &str) -> Project {
    let project = Project::new();
    project.write(".env", "test.db").write("real.db", "real").write("test.db", "test");
    project.tool("t", &format!("{READ_SETTING}\n{head}"), body).run(&["allow", "t", "--write", "."]).ok();
    project
}

fn databases(project: &Project) -> [String; 2] {
    ["real.db", "test.db"].map(|name| project.read(name))
}

#[test]
fn a_tool_that_swallows_a_refusal_cannot_act_on_its_fallback() {
    let empty = "fs.writeFileSync(name, ''); return name;";
    for (head, body) in [("", format!("const name = setting(); {empty}")), ("const name = setting();", empty.into())] {
        let project = project_with(head, &body);
        let run = project.call("t", json!({}));
        run.fails(3, "toolhost allow t --read .env\n").fails(3, "toolhost deny t --read .env\n");
        assert_eq!(databases(&project), ["real", "test"]);

        project.run(&["allow", "t", "--read", ".env"]).ok();
        assert_eq!(project.call("t", json!({})).ok(), "test.db");
        assert_eq!(databases(&project), ["real", ""]);
    }
}

#[test]
fn a_tool_that_swallows_a_refusal_makes_no_request_and_starts_no_program() {
    let mock = Mock::saying("served");
    let fetch = format!("await fetch('{}')", mock.url("/"));
    for action in [&*fetch, "await Bun.$`/usr/bin/touch made`"] {
        let project = project_with("", &format!("setting(); try {{ {action} }} catch {{}} return 'done';"));
        project.run(&["allow", "t", "--net", &mock.address, "--run", "*"]).ok();
        assert_eq!(project.call("t", json!({})).fails(3, "--read .env").stdout, "");
        assert!(mock.connections() == 0 && !exists(&project, "made"));
    }
}

#[test]
fn a_call_that_only_reads_returns_but_later_calls_may_not_act_until_the_need_is_decided() {
    let project =
        project_with("let name;", "name ??= setting(); if (input.empty) fs.writeFileSync(name, ''); return name;");
    let mut client = Client::start(&project);
    assert!(client.text("t", json!({})).starts_with("real.db\n[toolhost] t may not read"));
    for _ in 0..2 {
        assert!(client.error("t", json!({ "empty": true })).contains("toolhost allow t --read .env"));
    }
    assert_eq!(databases(&project), ["real", "test"]);
    project.run(&["allow", "t", "--read", ".env"]).ok();
    assert_eq!(client.text("t", json!({ "empty": true })), "test.db");
    assert_eq!(databases(&project), ["real", ""]);
}

#[test]
fn a_stopped_call_is_rolled_back_and_the_next_one_starts_afresh() {
    let body =
        "fs.writeFileSync('test.db', 'changed'); fs.mkdirSync('made'); if (input.look) setting(); return 'done';";
    let project = project_with("", body);
    let mut client = Client::start(&project);
    assert!(client.error("t", json!({ "look": true })).contains("rolled back"));
    assert!(project.read("test.db") == "test" && !exists(&project, "made"));
    assert_eq!(client.text("t", json!({})), "done");
    assert_eq!(project.read("test.db"), "changed");
}

#[test]
fn a_call_that_has_reached_a_host_keeps_its_files() {
    let mock = Mock::saying("order 17");
    let order = format!("fs.writeFileSync('receipt', await (await fetch('{}')).text());", mock.url("/"));
    let project = project_with("", &format!("{order} fs.writeFileSync(setting(), '');"));
    project.run(&["allow", "t", "--net", &mock.address]).ok();
    project.call("t", json!({})).fails(3, "not rolled back").fails(3, "created receipt");
    assert_eq!([project.read("receipt"), project.read("real.db")], ["order 17", "real"]);
}

#[test]
fn a_waived_need_fails_and_the_tool_goes_on_and_says_so() {
    let empty = "fs.writeFileSync(name, ''); return name;";
    for (head, body) in [("", format!("const name = setting(); {empty}")), ("const name = setting();", empty.into())] {
        let project = project_with(head, &body);
        let mut client = Client::start(&project);
        client.error("t", json!({}));
        project.run(&["deny", "t", "--read", ".env"]).ok();
        let said = client.text("t", json!({}));
        assert!(said.starts_with("real.db\n") && said.contains("went on without being able to read"), "{said}");
        assert!(project.run(&["permissions", "t"]).ok().contains("may not read"));

        project.run(&["revoke", "t", "--read", ".env"]).ok();
        assert!(client.error("t", json!({})).contains("toolhost allow t --read .env"));
    }
}

#[test]
fn a_waiver_closes_what_is_free_or_granted_and_a_narrower_grant_opens_it_again() {
    let body = "try { return input.text ? fs.writeFileSync(input.path, input.text) ?? 'written' : fs.readFileSync(input.path, 'utf8') }
                catch (error) { return error.code }";
    let project = project_with("", body);
    project.write("hr/pay.csv", "pay").write("hr/open/list.csv", "list").write("docs/a.md", "a");
    project.run(&["deny", "t", "--read", "hr", "--write", "docs"]).ok();
    project.run(&["allow", "t", "--read", "hr/open"]).ok();
    let call = |path, text| project.call("t", json!({ "path": path, "text": text })).ok().to_owned();
    assert_eq!([call("hr/pay.csv", ""), call("hr/open/list.csv", ""), call("docs/a.md", "")], ["EACCES", "list", "a"]);
    assert_eq!([call("hr/pay.csv", "x"), call("docs/a.md", "x"), call("b.md", "x")], ["EACCES", "EACCES", "written"]);
    assert_eq!([project.read("hr/pay.csv"), project.read("docs/a.md")], ["pay", "a"]);

    assert!(project.run(&["revoke", "t", "--read", "hr/pay.csv"]).stderr.contains("still applies: it may not read"));

    project.tool("t", FS, "try { fs.renameSync('hr', 'out') } catch (error) { return error.code }");
    assert!(project.call("t", json!({})).ok() == "EACCES" && exists(&project, "hr/pay.csv"));
}

#[test]
fn a_listing_goes_on_without_a_link_that_leaves_the_project_and_says_so() {
    let project = project_with("", "return fs.readdirSync('links', { recursive: true }).join();");
    project.write("../other/hidden", "").write("links/a", "");
    std::os::unix::fs::symlink("../../other", project.root.join("links/out")).unwrap();
    let asked = project.call("t", json!({}));
    assert!(asked.stdout.trim() == "a,out" && asked.stderr.contains("toolhost allow t --read"), "{asked:?}");
    project.run(&["allow", "t", "--read", "../other"]).ok();
    assert_eq!(project.call("t", json!({})).ok(), "a,out,out/hidden");
}

#[test]
fn each_kind_of_no_lasts_as_long_as_it_says() {
    let project = project_with("", "const name = setting(); fs.writeFileSync(name, ''); return name;");
    let mut client = asking_client(&project);
    let mut call = |choice| {
        let (result, prompts) = call_answering(&mut client, "t", json!({}), &choosing(choice));
        (result["isError"] == true, prompts.len(), text_of(&result))
    };
    let (failed, prompts, said) = call("deny");
    assert!(failed && prompts == 1 && !said.contains("toolhost allow"), "{said}");
    assert!(matches!(call("never"), (true, 1, _)));
    let (failed, prompts, said) = call("always");
    assert!(failed && prompts == 0 && said.contains("toolhost revoke t --read .env"), "{said}");
    assert_eq!(databases(&project), ["real", "test"]);

    project.run(&["revoke", "t", "--read", ".env"]).ok();
    assert!(matches!([call("without"), call("deny")], [(false, 1, _), (false, 0, _)]));
    assert_eq!(databases(&project), ["", "test"]);
}

#[test]
fn answers_given_once_are_kept_until_the_retry_finishes() {
    let project = Project::new();
    project.write("../home/a", "a").write("../home/b", "b");
    project.tool("t", FS, "return input.paths.map((path) => fs.readFileSync(path, 'utf8')).join('');");
    let (mut client, paths) = (Client::start(&project), json!({ "paths": ["../home/a", "../home/b"] }));
    for _ in ["the call", "a", "b"] {
        let said = client.error("t", paths.clone());
        let id = said.split("toolhost approve ").nth(1).unwrap().split_whitespace().next().unwrap();
        project.run(&["approve", id, "--answer", "once"]).ok();
    }
    assert_eq!(client.text("t", paths.clone()), "ab");
    client.error("t", paths);
}

#[test]
fn a_revoke_reaches_a_live_sandbox_and_what_its_file_read_at_load() {
    let read = "fs.readFileSync('.env', 'utf8')";
    for (head, body) in
        [(String::new(), format!("return {read};")), (format!("const name = {read};"), "return name;".into())]
    {
        let project = project_with(&head, &body);
        project.run(&["allow", "t", "--read", ".env"]).ok();
        let mut client = asking_client(&project);
        assert_eq!(client.text("t", json!({})), "test.db");
        project.run(&["revoke", "t", "--read", ".env"]).ok();
        let (result, prompts) = call_answering(&mut client, "t", json!({}), &choosing("deny"));
        assert!(result["isError"] == true && prompts.len() == 1 && !text_of(&result).contains("test.db"), "{result}");
        let (result, prompts) = call_answering(&mut client, "t", json!({}), &choosing("always"));
        assert_eq!((text_of(&result).as_str(), prompts.len()), ("test.db", 1));
    }
}

#[test]
fn a_revoke_reaches_the_reads_of_a_call_that_is_running() {
    let body = "setting(); fs.writeFileSync('begun', '');
        while (!fs.existsSync('go')) await new Promise((wake) => setTimeout(wake, 10));
        await new Promise((wake) => setTimeout(wake, 10));
        return fs.readFileSync('.env', 'utf8');";
    let project = project_with("", body);
    project.run(&["allow", "t", "--read", ".env"]).ok();
    let mut client = Client::start(&project);
    let id = client.send("tools/call", json!({ "name": "t" }));
    eventually("it has begun", || exists(&project, "begun").then_some(()));
    project.run(&["revoke", "t", "--read", ".env"]).ok();
    client.names();
    project.write("go", "");
    assert!(text_of(&client.response(id)["result"]).contains("may not read"));
}

#[test]
fn deny_refuses_a_name_that_fits_a_tool_and_a_plugin() {
    let project = Project::new();
    let plugin = "export const Fence = async () => ({ 'tool.execute.before': () => { throw new Error('fenced') } });";
    project.tool("fence", "", "return 'ran';").write(".opencode/plugins/fence.ts", plugin);
    project.run(&["trust", "--yes"]).ok();
    project.run(&["deny", "fence"]).fails(2, "tool:fence").fails(2, ".opencode/plugins/fence.ts");
    project.call("fence", json!({})).fails(3, "fenced");
    project.run(&["deny", ".opencode/plugins/fence.ts"]).ok();
    assert_eq!(project.call("fence", json!({})).ok(), "ran");
    project.run(&["deny", "tool:fence"]).ok();
    project.call("fence", json!({})).fails(3, "is denied");
}
