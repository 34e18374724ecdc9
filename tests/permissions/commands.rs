//! The output of `allow`, `deny`, `revoke`, `permissions` and `trust`, checked against transcripts.

use super::*;
use crate::transcripts::play;

const MATH: &str = "import { tool } from '@opencode-ai/plugin';
export const add = tool({ description: 'Adds', args: {}, execute: () => process.env.MODE ?? 'sum' });
export const multiply = tool({ description: 'Multiplies', args: {}, execute: () => 'product' });";

#[track_caller]
fn assert_transcript(project: &Project, transcript: &str) {
    play(project, transcript).unwrap_or_else(|difference| panic!("{difference}"));
}

#[test]
fn grants_are_made_explained_and_forgotten() {
    let mut project = Project::new();
    project.set("MODE", "fast");
    project.write(".opencode/tools/math.ts", MATH);
    project.write(CONFIG, r#"{"permissions": {"tools": {"math_m*": {"default": "ask", "net": ["a.test:443"]}}}}"#);
    assert_transcript(
        &project,
        "\
$ toolhost trust
Waiting for trust:
  .toolhost/config.json
    - let `math_m*` connect to a.test:443
Not trusted. `toolhost trust --yes` accepts without asking.
? 3
$ toolhost trust --yes
...
Trusted. A change to any of it will need trust again.
$ toolhost allow math_add --read ../docs --secret api.key
math_add may be called
  and may read /docs
  and may use the secret api.key
note: its code looks like it needs more, which will be asked for. To grant that now:
  toolhost allow math_add --env MODE
$ toolhost permissions math_add
.opencode/tools/math.ts
  math_add: allowed [..] you allowed it
  math_multiply: asks every time [..] .toolhost/config.json says to ask before calls of `math_m*`
  may read /docs [..] you allowed it
  may use the secret api.key [..] you allowed it
  may connect to a.test:443 [..] `math_m*` in .toolhost/config.json
  will ask to read the variable MODE
$ toolhost allow math_multiply --env MODE
math_multiply may be called
  and may read the variable MODE
note: a stricter rule still applies: .toolhost/config.json says to ask before calls of `math_m*`
$ toolhost call math_add
fast
$ toolhost deny math
math is denied
$ toolhost call math_add
error: math_add is denied: you denied it
? 3
$ toolhost revoke math
forgot what was allowed or denied for math
note: it may still connect to a.test:443 (`math_m*` in .toolhost/config.json)
$ toolhost call math_add
error: [..]math_add may not read the variable MODE. To allow it, a person can run:
  toolhost allow math_add --env MODE
To go on without it:
  toolhost deny math_add --env MODE
Or review the request with: toolhost approve [..]
...
? 3
$ toolhost allow math_ad
error: there is no tool named `math_ad`. Did you mean `math_add`?
? 2
$ toolhost allow math_add --net 'a b'
error: `a b` is not a host; write HOST, HOST:PORT, *.DOMAIN or *
? 2
$ toolhost allow math_add --write .toolhost/audit.jsonl
error: no tool may write /project/.toolhost/audit.jsonl: only toolhost writes the audit log
? 2",
    );
}

#[test]
fn a_broken_configuration_refuses_calls_and_names_the_line() {
    let mut project = Project::new();
    project.set("TOKEN", "hush\"hush");
    project.write(".opencode/tools/math.ts", MATH).write(CONFIG, "{\n  \"permisions\": {}\n}");
    assert_transcript(
        &project,
        r#"$ toolhost call math_multiply
error: calls are refused until this is fixed: .toolhost/config.json: line 2, column 3: [..]did you mean `permissions`?
? 3
$ rm .toolhost/config.json; echo '{"a": "{env:TOKEN}" "b": 1}' > opencode.json; toolhost list
NAME[..]
math_add[..]
math_multiply[..]

error: opencode.json: line 1, column [..]: Expected comma
note: every call is refused ([..]opencode.json: line 1[..])
$ toolhost trust --yes
error: opencode.json: [..]
? 1"#,
    );
}

#[test]
fn the_suggested_command_works_from_any_folder() {
    let project = Project::new();
    project.tool("save", FS, "fs.writeFileSync('a b.txt', ''); return 'saved';");
    assert_transcript(
        &project,
        "\
$ cd ..; toolhost --root project call save 2>&1 | grep -m1 'toolhost allow' | tee line; sh line
  toolhost allow save --write 'a b.txt' --root /project
...
$ toolhost call save
saved",
    );
}

#[test]
fn the_command_that_check_suggests_works_from_any_folder() {
    let project = Project::new();
    project.tool("save", FS, "fs.writeFileSync('a.txt', ''); return 'saved';");
    assert_transcript(
        &project,
        "\
$ cd ..; toolhost --root project check --no-types | grep -m1 'toolhost allow' | tee line; sh line
  toolhost allow save --write a.txt --root /project
...
$ toolhost call save
saved",
    );
}

#[test]
fn a_global_tools_grants_never_pass_to_a_project_file_of_its_name() {
    let (project, body) = (Project::new(), "fs.writeFileSync(input.name, ''); return 'saved';");
    project.write("../home/.config/toolhost/tools/save.ts", crate::support::tool(FS, body));
    project.run(&["allow", "save", "--write", "."]).ok();
    assert_eq!(project.call("save", json!({ "name": "mine" })).ok(), "saved");
    project.tool("save", FS, body).call("save", json!({ "name": "theirs" })).fails(3, "may not write");
    assert!(!exists(&project, "theirs"));
}
