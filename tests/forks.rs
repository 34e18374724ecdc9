//! Sandboxes are forked from one template process, and must still share no state with each other.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{Client, Project, eventually, process_status};

fn client_for(project: &Project) -> Client {
    project.run(&["allow", "*"]).ok();
    Client::start(project)
}

#[test]
fn each_sandbox_draws_its_own_random_numbers() {
    let project = Project::new();
    let imports = "import node from 'node:crypto'; import vm from 'node:vm';";
    let body = "const form = new Request('http://a.test', { method: 'POST', body: new FormData() });
        return [Math.random(), Math.random(), vm.runInNewContext('Math.random()'), crypto.randomUUID(), node.randomUUID(),
            crypto.getRandomValues(new Uint32Array(2)), node.randomBytes(8).toString('hex'), node.randomInt(2 ** 47),
            node.createECDH('prime256v1').generateKeys('hex'), form.headers.get('content-type')].join('\\n');";
    let names = ["a", "b", "c"];
    for name in names {
        project.tool(name, imports, body);
    }
    let mut client = client_for(&project);
    let drawn = names.map(|name| client.text(name, json!({}))).join("\n");
    assert_eq!(drawn.lines().collect::<BTreeSet<_>>().len(), 30, "{drawn}");
}

#[test]
fn globals_that_node_lacks_are_absent_in_a_sandbox_and_in_its_workers() {
    let project = Project::new();
    let body = "const kinds = `[typeof caches, typeof OffscreenCanvas, typeof GPU, typeof Bun.file].join()`;
        const worker = new Worker(`data:text/javascript,postMessage(${kinds})`);
        const { data } = await new Promise((resolve) => (worker.onmessage = resolve));
        worker.terminate();
        return `${eval(kinds)} ${data}`;";
    let expected = "undefined,undefined,undefined,function";
    assert_eq!(client_for(project.tool("t", "", body)).text("t", json!({})), format!("{expected} {expected}"));
}

#[test]
fn a_sandbox_that_has_not_loaded_node_imports_any_built_in_module_on_demand() {
    let project = Project::new();
    let exports = [("bun", "file"), ("bun:sqlite", "Database"), ("fs", "cp"), ("node:fs/promises", "cp")];
    let exports = [&exports[..], &[("child_process", "spawn"), ("node:worker_threads", "Worker")]].concat();
    let body =
        "const module = await import(input.from); return `${typeof module[input.name]} ${typeof module.default}`;";
    project.tool("t", "", body);
    for (from, name) in exports {
        let kinds = project.call("t", json!({ "from": from, "name": name })).ok().to_owned();
        assert!(kinds.starts_with("function ") && !kinds.ends_with("undefined"), "{from}: {kinds}");
    }
}

#[test]
fn work_that_v8_would_give_to_other_threads_still_finishes() {
    let project = Project::new();
    let body = "const empty = new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]);
        const { instance } = await WebAssembly.instantiate(empty);
        const waited = Atomics.waitAsync(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5).value;
        const awake = setInterval(() => {}, 1000);
        let kept = [];
        for (let n = 0; n < 1e6; n++) if (kept.push({ n }) > 1e5) kept = [];
        const outcome = await waited;
        clearInterval(awake);
        return `${instance instanceof WebAssembly.Instance} ${outcome}`;";
    assert_eq!(client_for(project.tool("t", "", body)).text("t", json!({})), "true timed-out");
}

#[test]
fn a_fork_may_start_threads_before_its_first_garbage_collection() {
    let project = Project::new();
    let body = "await Promise.all(Array.from({ length: 8 }, () => crypto.subtle.digest('SHA-256', new Uint8Array(1e6))));
        const worker = new Worker('data:text/javascript,postMessage(Array.from({ length: 1e6 }, (_, n) => ({ n })).length)');
        const { data } = await new Promise((resolve) => (worker.onmessage = resolve));
        worker.terminate();
        return `${data} ${process.ppid}`;";
    let mut client = client_for(project.tool("t", "", body));
    let text = client.text("t", json!({}));
    let parent: u32 = text.strip_prefix("1000000 ").unwrap().parse().unwrap();
    if parent != client.child.id() {
        assert_eq!(process_status(parent, "Threads").unwrap(), "1");
    }
}

#[test]
fn a_fork_holds_no_descriptor_of_another_and_outlives_its_death() {
    let project = Project::new();
    let body = "if (input.exit) process.exit(1); return `${process.pid} ${++calls}`;";
    let mut client = client_for(project.tool("a", "let calls = 0;", body).tool("b", "let calls = 0;", body));
    let pids = ["a", "b"].map(|name| client.text(name, json!({})).split(' ').next().unwrap().parse::<u32>().unwrap());
    let channels = pids.map(|pid| {
        let targets =
            std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten().flat_map(|fd| fd.path().read_link());
        let names = targets.map(|target| target.to_string_lossy().into_owned());
        names.filter(|name| name.starts_with("socket:") || name.starts_with("pipe:")).collect::<BTreeSet<_>>()
    });
    assert!(channels[0].len() >= 3 && channels[0].is_disjoint(&channels[1]), "{channels:?}");

    assert!(client.error("a", json!({ "exit": true })).contains("process.exit(1)"));
    eventually("it is reaped", || process_status(pids[0], "State").is_none().then_some(()));
    assert_eq!(client.text("b", json!({})), format!("{} 2", pids[1]));
}

#[test]
fn a_call_that_arrives_as_the_server_starts_is_served_and_so_are_the_next() {
    let project = Project::new();
    let body = "return String(++calls);";
    project.tool("a", "let calls = 0;", body).tool("b", "let calls = 10;", body);
    // With every file described, the first call is also the first need for a sandbox.
    project.run(&["list"]).ok();
    let mut client = client_for(&project);
    assert_eq!(["a", "b", "a", "b"].map(|name| client.text(name, json!({}))), ["1", "11", "2", "12"]);
}

#[test]
fn a_killed_template_is_replaced() {
    let project = Project::new();
    let mut client = client_for(project.tool("t", "", "return String(process.pid);"));
    let pid: u32 = client.text("t", json!({})).parse().unwrap();
    let parent = process_status(pid, "PPid").unwrap();
    if parent != client.child.id().to_string() {
        assert!(project.program("kill").args(["-9", &parent]).status().unwrap().success());
        let old = pid.to_string();
        let is_served = |result: serde_json::Value| result["isError"] != true && result["content"][0]["text"] != old;
        eventually("a new sandbox serves", || is_served(client.call("t", json!({}))).then_some(()));
    }
}

#[test]
fn many_tools_keep_their_state_and_one_that_had_to_make_way_says_so() {
    let project = Project::new();
    let names: Vec<_> = (0..130).map(|index| format!("t{index}")).collect();
    for name in &names {
        project.tool(name, "let calls = 0;", "return String(++calls);");
    }
    let mut client = client_for(&project);
    for expected in ["1", "2"] {
        names[..30].iter().for_each(|name| assert_eq!(client.text(name, json!({})), expected));
    }
    names[30..].iter().for_each(|name| assert_eq!(client.text(name, json!({})), "1"));
    let again = client.text("t0", json!({}));
    assert!(again.starts_with("1\n") && again.contains("forgot what it kept in memory"), "{again}");
}

#[test]
fn state_that_a_neighbour_cost_is_reported_once() {
    let project = Project::new();
    project.write(".toolhost/shared.ts", "export const same = (value) => value;");
    let import = "import { same } from '../shared.ts';";
    project.tool("counter", &format!("{import} let calls = 0;"), "return String(same(++calls));");
    project.tool("quitter", import, "process.exit(same(1));");
    let mut client = client_for(&project);
    let count_again = |client: &mut Client| {
        let first = client.text("counter", json!({}));
        assert!(first.starts_with("1\n") && first.contains("forgot what it kept in memory"), "{first}");
        assert_eq!(client.text("counter", json!({})), "2");
    };
    assert_eq!(client.text("counter", json!({})), "1");

    client.error("quitter", json!({}));
    count_again(&mut client);
    project.tool("quitter", import, "return same('saved');");
    assert_eq!(client.text("quitter", json!({})), "saved");
    count_again(&mut client);

    project.tool("counter", &format!("{import} let calls = 10;"), "return String(same(++calls));");
    assert_eq!(client.text("counter", json!({})), "11");
}

#[test]
fn a_listed_default_in_the_temp_folder_is_the_one_that_the_tool_has() {
    let project = Project::new();
    let source = "import { z } from 'zod'; import { tmpdir } from 'node:os';
        export default { description: 'a', input: z.object({ to: z.string().default(tmpdir()) }), run: ({ input }) => input.to };";
    for name in ["a", "b", "c", "d", "e"] {
        project.write(format!(".toolhost/tools/{name}.ts"), source);
    }
    for _session in 0..2 {
        let mut client = client_for(&project);
        let listed =
            client.request("tools/list", json!({}))["tools"][4]["inputSchema"]["properties"]["to"]["default"].clone();
        assert_eq!(listed, client.text("e", json!({})));
    }
}

#[test]
#[ignore = "waits five seconds; `make soak` runs it"]
fn soak_the_memory_of_a_large_argument_is_given_back() {
    let project = Project::new();
    let mut client = client_for(project.tool("t", "", "return String(input.text.length);"));
    let descriptors = format!("/proc/{}/fd", client.child.id());
    let holds_memory = || {
        let mut targets = std::fs::read_dir(&descriptors).unwrap().flatten().flat_map(|fd| fd.path().read_link());
        targets.any(|target| target.to_string_lossy().contains("memfd:staging"))
    };
    for _again in 0..2 {
        assert_eq!(client.text("t", json!({ "text": "a".repeat(1 << 20) })), "1048576");
        assert!(holds_memory());
        eventually("it is given back", || (!holds_memory()).then_some(()));
    }
}

#[test]
#[ignore = "waits half a minute; `make soak` runs it"]
fn soak_only_a_sandbox_with_nothing_to_lose_stops_when_idle() {
    let project = Project::new();
    project.tool("plain", "", "return String(process.pid);");
    project.tool("counter", "let calls = 0;", "calls++; return String(process.pid);");
    project.tool("timer", "", "setTimeout(() => {}, 600_000); return String(process.pid);");
    let mut client = client_for(&project);
    let pids = ["plain", "counter", "timer"].map(|name| client.text(name, json!({})).parse::<u32>().unwrap());
    std::thread::sleep(std::time::Duration::from_secs(35));
    assert_eq!(pids.map(|pid| process_status(pid, "State").is_some()), [false, true, true]);
    assert_ne!(client.text("plain", json!({})), pids[0].to_string());
}
