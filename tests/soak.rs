//! A long mixed run with reloads and killed sandboxes. `make soak` runs it; `SOAK_CALLS` changes its size.

use std::collections::HashMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Client, Project, descendants, eventually, process_status, text_of};

const CALLS_PER_ROUND: u64 = 200;
const IN_FLIGHT: usize = 32;
const TOOLS: [&str; 6] = ["echo", "reads", "throws", "reloaded", "killed", "denied"];

/// Resource use. Every field but `host_memory_kb` is summed over the host and its descendants.
#[derive(Debug)]
struct Usage {
    host_memory_kb: u64,
    tree_memory_kb: u64,
    threads: u64,
    descriptors: u64,
}

fn usage(host: u32) -> Usage {
    let all = [vec![host], descendants(host)].concat();
    let number = |pid: u32, field| process_status(pid, field).and_then(|text| text.split(' ').next()?.parse().ok());
    let sum = |field| all.iter().filter_map(|pid| number(*pid, field)).sum();
    let descriptors =
        all.iter().filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok()).flatten().count() as u64;
    let host_memory_kb = number(host, "RssAnon").unwrap();
    Usage { host_memory_kb, tree_memory_kb: sum("RssAnon"), threads: sum("Threads"), descriptors }
}

fn save_version(project: &Project, version: u64) {
    project.tool("reloaded", "", &format!("return input.pid ? '{version}' : `<${{input.n}}>`;"));
}

fn project() -> Project {
    let project = Project::new();
    let imports = "import fs from 'node:fs'; import cp from 'node:child_process';";
    project.write("note", "<").write(".env", "");
    project.tool("echo", "", "return `<${input.n}>`;");
    project.tool("reads", imports, "return await ctx.vault.readFile('note') + input.n + '>';");
    project.tool("throws", "", "throw new Error(`<${input.n}>`);");
    project.tool("denied", imports, "try { fs.readFileSync('.env'); } catch {} return `<${input.n}>`;");
    project.tool(
        "spawns",
        imports,
        "return cp.execFileSync('printf', ['<%s>', String(input.n)], { encoding: 'utf8' });",
    );
    let slow = "if (input.pid) return String(process.pid); await new Promise((done) => setTimeout(done, 2)); return `<${input.n}>`;";
    project.tool("killed", "", slow);
    save_version(&project, 0);
    project.run(&["allow", "*", "--run", "printf"]).ok();
    project
}

/// Checks that a reply belongs to call `n`. Gives whether its sandbox was killed under it.
fn check(name: &str, n: u64, result: &Value) -> bool {
    let text = text_of(result);
    let was_killed = name == "killed" && text.contains("killed by signal 9");
    assert!(was_killed || text.contains(&format!("<{n}>")), "call {n} of {name}: {result}");
    assert_eq!(result["isError"] == true, was_killed || name == "throws", "call {n} of {name}: {result}");
    was_killed
}

/// Reads the audit log as it grows and rotates, and counts each call's final records.
struct AuditCounter {
    file: std::io::BufReader<fs::File>,
    finals: Vec<u8>,
}

impl AuditCounter {
    fn catch_up(&mut self, project: &Project) {
        use std::io::BufRead;
        use std::os::unix::fs::MetadataExt;
        let current = fs::File::open(project.audit_file()).unwrap();
        for line in (&mut self.file).lines() {
            let record: Value = serde_json::from_str(&line.unwrap()).unwrap();
            if let Some(n) = record["input"]["n"].as_u64().filter(|_| record["status"] != "started") {
                self.finals[n as usize] += 1;
            }
        }
        if current.metadata().unwrap().ino() != self.file.get_ref().metadata().unwrap().ino() {
            self.file = std::io::BufReader::new(current);
            self.catch_up(project);
        }
    }
}

#[test]
#[ignore = "takes minutes"]
fn soak() {
    let calls: u64 = std::env::var("SOAK_CALLS").map_or(200_000, |calls| calls.parse().unwrap());
    let (project, rounds) = (project(), calls / CALLS_PER_ROUND);
    let mut client = Client::start(&project);
    client.text("killed", json!({ "pid": true }));
    let log = fs::File::open(project.audit_file()).unwrap();
    let mut counter =
        AuditCounter { file: std::io::BufReader::new(log), finals: vec![0; (rounds * CALLS_PER_ROUND) as usize] };
    let (mut reloads, mut kills, mut interrupted, mut samples) = (0, 0, 0, Vec::new());

    for round in 0..rounds {
        let victim = (round % 5 == 0).then(|| client.text("killed", json!({ "pid": true })));
        let mut waiting: HashMap<u64, (&str, u64)> = HashMap::new();
        for step in 0..CALLS_PER_ROUND {
            let n = round * CALLS_PER_ROUND + step;
            let name = if step == 7 { "spawns" } else { TOOLS[n as usize % TOOLS.len()] };
            waiting.insert(client.send("tools/call", json!({ "name": name, "arguments": { "n": n } })), (name, n));
            if step == 50 && round % 2 == 0 {
                reloads += 1;
                save_version(&project, reloads);
            }
            if let Some(pid) = victim.as_ref().filter(|_| step == 100) {
                kills += 1;
                assert!(project.program("sh").args(["-c", &format!("kill -9 {pid}")]).status().unwrap().success());
            }
            while waiting.len() > if step + 1 == CALLS_PER_ROUND { 0 } else { IN_FLIGHT } {
                let reply = client.wait_for(|message| message.get("method").is_none());
                let (name, n) = waiting.remove(&reply["id"].as_u64().unwrap()).expect("one reply a call");
                interrupted += u64::from(check(name, n, &reply["result"]));
            }
        }
        eventually("the save", || {
            (client.text("reloaded", json!({ "pid": true })) == reloads.to_string()).then_some(())
        });
        assert!(client.unread.drain(..).all(|message| message.get("method").is_some()), "one reply a call");
        counter.catch_up(&project);
        samples.push(usage(client.child.id()));
    }

    assert!(counter.finals.iter().all(|count| *count == 1), "one final record a call");
    println!("{} calls, {reloads} reloads, {kills} kills that interrupted {interrupted} calls", counter.finals.len());
    // Heaps fill and empty and sandboxes come and go, so compare the medians of the second and last quarters.
    let quarters: Vec<&[Usage]> = samples.chunks_exact(samples.len() / 4).collect();
    type Measure = fn(&Usage) -> u64;
    let measures: [(&str, Measure); 4] = [
        ("host memory, kB", |usage| usage.host_memory_kb),
        ("all memory, kB", |usage| usage.tree_memory_kb),
        ("threads", |usage| usage.threads),
        ("descriptors", |usage| usage.descriptors),
    ];
    let grown = measures.into_iter().filter(|(name, measure)| {
        let median = |quarter: &&[Usage]| {
            let mut values: Vec<u64> = quarter.iter().map(measure).collect();
            values.sort_unstable();
            values[values.len() / 2]
        };
        let medians: Vec<u64> = quarters.iter().map(median).collect();
        println!("{name}, by quarter: {medians:?}");
        medians[3] * 100 > medians[1] * 115
    });
    assert_eq!(grown.map(|(name, _)| name).collect::<Vec<_>>(), [""; 0], "these grew");
}
