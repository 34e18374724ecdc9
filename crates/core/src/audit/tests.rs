//! Tests of writing, rotating and reading the audit log.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use toolhost_policy::Need;

use super::*;

impl AuditLog {
    fn commit_now(&self, record: &Record<&RawValue>) -> Result<(), AuditError> {
        futures::executor::block_on(self.commit(record))
    }
}

fn record<'a>(id: &'a str, tool: &'a str, status: Status) -> Record<'a, &'a RawValue> {
    Record {
        id,
        session: "s",
        tool,
        source: "t.ts",
        input: serde_json::from_str("{\r\n \"tool\":\"decoy\"}").unwrap(),
        rewritten_input: None,
        status,
        output: Some(RawValue::NULL),
        error: None,
        duration: Duration::from_micros(1500),
        waited: Duration::ZERO,
        decision: "allow",
        effects: &[],
        changes: None,
    }
}

fn small_log(path: &Path) -> AuditLog {
    AuditLog::new(Sink::File(LogFile::new(path.into(), 2000)))
}

fn place() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    (folder, path)
}

fn ids(path: &Path, query: Query) -> Vec<String> {
    AuditReader::new(path.into()).newest(&query).unwrap().into_iter().map(|entry| entry.id).collect()
}

#[tokio::test]
async fn writes_one_private_line_and_keeps_the_users_gitignore() {
    let (folder, path) = place();
    fs::write(folder.path().join(".gitignore"), "mine").unwrap();
    let effects = [Effect { need: Need::Write("/x".into()), allowed: true, at_ms: 1.23 }];
    AuditLog::file(path.clone()).commit(&Record { effects: &effects, ..record("1", "t", Status::Ok) }).await.unwrap();
    AuditLog::file(path.clone()).ready().unwrap();

    let text = fs::read_to_string(&path).unwrap();
    assert_eq!(text.lines().count(), 1);
    let mut line: Value = serde_json::from_str(&text).unwrap();
    line["time"].take().as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let expected = json!({
        "v": 1, "id": "1", "time": null, "session": "s", "tool": "t", "source": "t.ts", "status": "ok",
        "durationMs": 1.5, "decision": "allow", "input": {"tool": "decoy"}, "output": null,
        "effects": [{"kind": "write", "target": "/x", "allowed": true, "atMs": 1.2}],
    });
    assert_eq!(line, expected);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_to_string(folder.path().join(".gitignore")).unwrap(), "mine\naudit.jsonl*\n");
}

#[tokio::test]
async fn calls_of_one_turn_share_a_write() {
    let (_folder, path) = place();
    let log = Arc::new(AuditLog::file(path.clone()));
    let calls = (0..20).map(|_| {
        let log = log.clone();
        tokio::spawn(async move { log.commit(&record("1", "t", Status::Ok)).await.unwrap() })
    });
    futures::future::try_join_all(calls.collect::<Vec<_>>()).await.unwrap();
    assert_eq!((log.0.lock().writes, ids(&path, Query::default()).len()), (1, 20));
}

#[test]
fn a_dropped_commit_still_writes() {
    let (_folder, path) = place();
    let log = AuditLog::file(path.clone());
    assert!(futures::FutureExt::now_or_never(log.commit(&record("1", "t", Status::Cancelled))).is_none());
    assert_eq!(ids(&path, Query::default()), ["1"]);
}

#[test]
fn large_values_are_cut_and_stay_in_their_field() {
    let (_folder, path) = place();
    let large = crate::json::raw(&"é".repeat(20_000));
    let record = Record { input: &*large, error: Some(large.get()), ..record("1", "t", Status::Failed) };
    AuditLog::file(path.clone()).commit_now(&record).unwrap();
    let line: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert_eq!((&line["input"]["$cut"]["bytes"], &line["status"]), (&json!(40_002), &json!("failed")));
    assert!(line["error"].as_str().unwrap().contains(line["input"]["$cut"]["xxh3"].as_str().unwrap()));
}

#[test]
fn a_planted_link_is_refused_until_it_is_removed() {
    for name in ["audit.jsonl", ".gitignore"] {
        let (folder, path) = place();
        let (victim, link) = (folder.path().join("victim"), folder.path().join(name));
        fs::write(&victim, "precious").unwrap();
        symlink(&victim, &link).unwrap();
        let log = AuditLog::file(path.clone());
        assert!(log.ready().unwrap_err().to_string().contains("symbolic link"));
        log.commit_now(&record("held back", "t", Status::Refused)).unwrap_err();
        assert_eq!(fs::read_to_string(&victim).unwrap(), "precious");

        fs::remove_file(&link).unwrap();
        log.ready().unwrap();
        assert_eq!(ids(&path, Query::default()), ["held back"]);
    }
}

#[test]
fn a_torn_line_does_not_swallow_the_next() {
    let (_folder, path) = place();
    fs::write(&path, r#"{"v":1,"id":"torn","status":"ok","inp"#).unwrap();
    assert!(ids(&path, Query::default()).is_empty());
    AuditLog::file(path.clone()).commit_now(&record("1", "t", Status::Ok)).unwrap();
    assert_eq!(ids(&path, Query::default()), ["1"]);
}

#[test]
fn several_writers_rotate_without_loss_and_a_follower_sees_each_once() {
    let (_folder, path) = place();
    let (_, mut follower) = AuditReader::new(path.clone()).follow(&Query::default()).unwrap();
    let mut followed = Vec::new();
    std::thread::scope(|scope| {
        let write = |writer: u32, log: AuditLog| {
            (0..50).for_each(|n| log.commit_now(&record(&format!("{writer}-{n}"), "t", Status::Ok)).unwrap());
        };
        let logs = (0..4).map(|writer| (writer, small_log(&path)));
        let writers: Vec<_> = logs.map(|(writer, log)| scope.spawn(move || write(writer, log))).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            followed.extend(follower.poll().unwrap());
        }
    });
    followed.extend(follower.poll().unwrap());

    let all = ids(&path, Query::default());
    assert_eq!(all.iter().collect::<std::collections::HashSet<_>>().len(), 200);
    assert_eq!(followed.into_iter().map(|entry| entry.id).collect::<Vec<_>>(), all);
    assert!(file::rotated_files(&path).unwrap().len() > 10);
}

#[test]
fn queries_filter_and_show_unfinished_calls() {
    let (_folder, path) = place();
    let log = AuditLog::file(path.clone());
    let padding = crate::json::raw(&"x".repeat(16_000));
    let calls = [("1", "a_x", Status::Started), ("1", "a_x", Status::Ok), ("2", "b", Status::Refused)];
    for (id, tool, status) in calls.into_iter().chain([("pad", "pad", Status::Ok); 40]) {
        log.commit_now(&Record { output: Some(&*padding), ..record(id, tool, status) }).unwrap();
    }
    log.commit_now(&record("3", "a_y", Status::Started)).unwrap();

    let tool = |name: &str| Query { tool: Some(name.into()), ..Query::default() };
    assert_eq!(ids(&path, tool("a_*")), ["1", "3"]);
    assert_eq!(ids(&path, tool("pad")).len(), 40);
    assert!(ids(&path, tool("decoy")).is_empty());
    assert_eq!(ids(&path, Query { failed: true, ..Query::default() }), ["2", "3"]);
    assert_eq!(ids(&path, Query { limit: Some(2), ..Query::default() }), ["pad", "3"]);
    assert!(ids(&path, Query { since: Some(jiff::Timestamp::MAX), ..Query::default() }).is_empty());
}

#[test]
fn changes_are_kept_whole() {
    let (_folder, path) = place();
    let changes = json!(vec![json!({ "path": "a.md" }); 2000]).to_string();
    let log = AuditLog::file(path.clone());
    log.commit_now(&Record { changes: Some(serde_json::from_str(&changes).unwrap()), ..record("1", "t", Status::Ok) })
        .unwrap();
    let entries = AuditReader::new(path).newest(&Query::default()).unwrap();
    assert_eq!(entries[0].changes.as_ref().unwrap().get(), changes);
}

#[test]
fn several_logs_are_read_as_one_in_order_of_time() {
    let line = |second: u32, status: &str| {
        let time = format!("2027-01-01T00:00:0{second}.000Z");
        let record = json!({
            "v": 1, "id": second.to_string(), "time": time, "session": "", "tool": "t", "source": "",
            "status": status, "input": {},
        });
        format!("{record}\n")
    };
    let ((_old, old), (_new, new)) = (place(), place());
    fs::write(old.with_added_extension("000001"), line(1, "ok")).unwrap();
    fs::write(&old, line(2, "started") + &line(5, "ok")).unwrap();
    fs::write(&new, line(3, "started") + &line(3, "ok") + &line(4, "failed") + &line(6, "ok")).unwrap();
    let reader = AuditReader::merging(vec![old, new]);
    for (limit, expected) in [(None, "123456"), (Some(9), "123456"), (Some(5), "23456"), (Some(2), "56"), (Some(0), "")]
    {
        let entries = reader.newest(&Query { limit, ..Query::default() }).unwrap();
        assert_eq!(entries.iter().map(|entry| &*entry.id).collect::<String>(), expected);
    }
}
