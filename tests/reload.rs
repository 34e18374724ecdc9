//! Saves take effect without a restart, and no cache is ever stale.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Client, Project, eventually, text_of, tool};

fn saying(text: &str) -> String {
    tool("", &format!("return '{text}';"))
}

fn serve(project: &Project) -> Client {
    project.run(&["allow", "*"]).ok();
    Client::start(project)
}

fn wait_for_change(client: &mut Client) {
    client.wait_for(|message| message["method"] == "notifications/tools/list_changed");
}

#[test]
fn a_call_right_after_a_save_runs_the_new_code() {
    let project = Project::new();
    project.write(".toolhost/lib/word.ts", "export default 'v0';").tool(
        "say",
        "import word from '../lib/word';",
        "return word;",
    );
    let mut client = serve(&project);
    for version in 0..5 {
        let text = format!("export default 'v{version}';");
        if version % 2 == 0 {
            project.write(".toolhost/lib/word.ts", text);
        } else {
            project.write("draft", text);
            fs::rename(project.root.join("draft"), project.root.join(".toolhost/lib/word.ts")).unwrap();
        }
        assert_eq!(client.text("say", json!({})), format!("v{version}"));
    }
}

#[test]
fn clients_are_told_of_folders_made_later_and_of_links() {
    let project = Project::new();
    let mut client = serve(&project);
    assert!(client.names().is_empty());

    project.write(".opencode/tools/late.ts", saying("late"));
    wait_for_change(&mut client);
    assert_eq!(client.names(), ["late"]);

    let real = project.base.join("elsewhere/real.ts");
    project.write(&real, saying("one"));
    symlink(&real, project.root.join(".opencode/tools/linked.ts")).unwrap();
    assert_eq!(client.text("linked", json!({})), "one");
    client.names();
    client.unread.clear();
    project.write(&real, saying("two").replace("A test", "Edited"));
    wait_for_change(&mut client);
    assert_eq!(client.text("linked", json!({})), "two");

    fs::remove_dir_all(project.root.join(".opencode")).unwrap();
    eventually("the tools go", || client.names().is_empty().then_some(()));
    client.unread.clear();
    project.write(".opencode/tools/back.ts", saying("back"));
    wait_for_change(&mut client);
    assert_eq!(client.text("back", json!({})), "back");
}

#[test]
fn a_broken_save_keeps_the_last_good_version_even_if_it_was_never_called() {
    let project = Project::new();
    project.write(".toolhost/lib/word.ts", "export default 'good';").tool(
        "say",
        "import word from '../lib/word';",
        "return word;",
    );
    let mut client = serve(&project);
    assert_eq!(client.names(), ["say"]);

    project.write(".toolhost/lib/word.ts", "export default = ;");
    let text = client.text("say", json!({}));
    assert!(text.starts_with("good") && text.contains("last good version") && text.contains("word.ts:1"), "{text}");

    project.write(".toolhost/lib/word.ts", "export default 'mended';");
    assert_eq!(client.text("say", json!({})), "mended");
}

#[test]
fn a_running_call_finishes_on_the_old_code() {
    let project = Project::new();
    // Only the first call waits, since the next may still arrive before the new code does.
    let waiting = "ctx.progress('started'); while (input.waits && !(await ctx.vault.exists('go'))) await new Promise((done) => setTimeout(done, 5));";
    project.tool("slow", "", &format!("{waiting} return 'old';"));
    let mut client = serve(&project);
    let old = client
        .send("tools/call", json!({ "name": "slow", "arguments": { "waits": true }, "_meta": { "progressToken": 1 } }));
    client.wait_for(|message| message["method"] == "notifications/progress");

    project.write(".toolhost/tools/slow.ts", saying("new"));
    wait_until_it_says(&mut client, "slow", "new");
    project.write("go", "");
    assert_eq!(text_of(&client.response(old)["result"]), "old");
}

fn wait_until_it_says(client: &mut Client, name: &str, text: &str) {
    client.names();
    eventually(text, || (client.text(name, json!({})) == text).then_some(()));
}

#[test]
fn module_state_lasts_until_its_own_file_is_saved() {
    let project = Project::new();
    project.tool("count", "let calls = 0;", "return String(++calls);");
    let mut client = serve(&project);
    assert_eq!(client.text("count", json!({})), "1");

    project.write(".toolhost/tools/other.ts", saying("other"));
    project.run(&["allow", "count", "--write", "notes"]).ok();
    assert_eq!(client.text("other", json!({})), "other");
    assert_eq!(client.text("count", json!({})), "2");

    project.tool("count", "let calls = 10;", "return String(++calls);");
    assert_eq!(client.text("count", json!({})), "11");
}

#[test]
fn a_file_that_a_call_imported_is_reloaded_too() {
    let project = Project::new();
    project.write(".toolhost/lib/lazy.ts", "export default 'one';").tool(
        "lazy",
        "",
        "return (await import('../lib/lazy')).default;",
    );
    let mut client = serve(&project);
    assert_eq!(client.text("lazy", json!({})), "one");
    project.write(".toolhost/lib/lazy.ts", "export default 'two';");
    wait_until_it_says(&mut client, "lazy", "two");
}

#[test]
fn a_computed_description_follows_its_file_folder_and_variable() {
    let mut project = Project::new();
    project.write("about.txt", "a").write("notes/1", "").write(
        ".toolhost/tools/about.ts",
        "import fs from 'node:fs';
         const parts = [fs.readFileSync('about.txt'), fs.readdirSync('notes').length, fs.existsSync('flag'), process.env.SHADE];
         export default { description: parts.join(), run() {} };",
    );
    let description = |project: &Project| project.run(&["list", "--json"]).json()["tools"][0]["description"].clone();
    assert_eq!(description(&project), "a,1,false,");
    assert_eq!(description(project.write("about.txt", "b")), "b,1,false,");
    assert_eq!(description(project.write("notes/2", "")), "b,2,false,");
    assert_eq!(description(project.write("flag", "")), "b,2,true,");
    project.set("SHADE", "red");
    assert_eq!(description(&project), "b,2,true,");
    project.run(&["allow", "about", "--env", "SHADE"]).ok();
    assert_eq!(description(&project), "b,2,true,red");
    project.set("SHADE", "blue");
    assert_eq!(description(&project), "b,2,true,blue");
    project.run(&["revoke", "about"]).ok();
    assert_eq!(description(&project), "b,2,true,");
}

#[test]
fn listing_fifty_cached_tools_runs_none_of_them() {
    let project = Project::new();
    for index in 0..50 {
        project.tool(&format!("tool{index}"), "console.log('evaluated');", "");
    }
    let cold = project.run(&["list", "--json"]);
    assert_eq!((cold.json()["tools"].as_array().unwrap().len(), cold.stderr.matches("evaluated").count()), (50, 50));

    // With this little memory V8 cannot even start.
    let warm = project.program("sh").args(["-c", "ulimit -d 30000 && exec toolhost list --json"]).output().unwrap();
    assert_eq!((String::from_utf8(warm.stdout).unwrap(), warm.stderr), (cold.stdout, Vec::new()));
}

#[test]
fn a_file_that_hangs_while_loading_holds_up_no_other() {
    let project = Project::new();
    project.write(".toolhost/tools/hangs.ts", "for (;;) {}").write(".toolhost/tools/fine.ts", saying("fine"));
    let mut client = serve(&project);
    assert_eq!(client.text("fine", json!({})), "fine");

    project.write(".toolhost/tools/hangs.ts", saying("mended"));
    assert_eq!(client.text("hangs", json!({})), "mended");
}

#[test]
fn a_file_cannot_change_how_others_are_listed() {
    let project = Project::new();
    project
        .write(".toolhost/tools/a_meddler.ts", "JSON.stringify = () => '{\"type\":\"object\",\"title\":\"meddled\"}';");
    project.write(".toolhost/lib/meddle.ts", "Object.entries = () => [];").tool(
        "b_importer",
        "import '../lib/meddle';",
        "",
    );
    for index in 0..8 {
        project.write(format!(".toolhost/tools/plain{index}.ts"), saying("fine"));
    }
    let listed = project.run(&["list", "--json"]).json();
    assert_eq!(listed["tools"].as_array().unwrap().len(), 8, "{listed}");
    assert!(!listed.to_string().contains("meddled"), "{listed}");

    // Descriptions that were computed in one batch are still invalidated separately.
    project.write(".toolhost/tools/plain3.ts", saying("fine").replace("A test", "Edited"));
    assert_eq!(project.run(&["list", "--json"]).json()["tools"][3]["description"], "Edited");
}

#[test]
fn a_description_follows_a_link_and_never_caches_a_secret() {
    let mut project = Project::new();
    project.set("MY_API_KEY", "key-value-12345");
    project.write("dev.txt", "dev").write("prod.txt", "prod");
    let about = |text: &str| format!("import fs from 'node:fs'; export default {{ description: {text}, run() {{}} }};");
    project.write(".toolhost/tools/a.ts", about("fs.readFileSync('current.txt', 'utf8')"));
    project.write(".toolhost/tools/b.ts", about("`${process.env.MY_API_KEY}`"));
    for target in ["dev", "prod", "dev"] {
        fs::remove_file(project.root.join("current.txt")).ok();
        symlink(format!("{target}.txt"), project.root.join("current.txt")).unwrap();
        project.run(&["allow", "b", "--env", "MY_API_KEY"]).ok();
        let tools = &project.run(&["list", "--json"]).json()["tools"];
        assert_eq!((&tools[0]["description"], &tools[1]["description"]), (&json!(target), &json!("[masked]")));
    }
}

#[test]
fn a_broken_file_does_not_hand_its_name_to_a_weaker_tool() {
    let project = Project::new();
    project.write(project.home.join(".config/toolhost/tools/deploy.ts"), saying("global"));
    project.write(".toolhost/tools/deploy.ts", "export default = ;");
    assert_eq!(project.call("deploy", json!({})).fails(3, ".toolhost/tools/deploy.ts would override").stdout, "");
}

#[test]
fn a_file_that_ran_out_of_memory_loads_once_the_limit_is_lifted() {
    let project = Project::new();
    project.write(".toolhost/config.json", r#"{ "limits": { "memoryMb": 32 } }"#);
    project.tool(
        "big",
        "const rows = Array.from({ length: 2e6 }, (_, index) => ({ index }));",
        "return String(rows.length);",
    );
    let mut client = serve(&project);
    assert!(client.names().is_empty());
    project.write(".toolhost/config.json", "{}");
    assert_eq!(client.text("big", json!({})), "2000000");
}
