//! Enforces a process tree's memory limit by sampling, because ordinary users get no cgroup and `RLIMIT_AS` breaks
//! Node.

use std::sync::Weak;
use std::time::Duration;

use super::procfs::Status;
use super::tree::Tree;
use crate::Notice;

pub const INTERVAL: Duration = Duration::from_millis(200);

pub async fn watch(tree: Weak<Tree>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(tree) = tree.upgrade().filter(|tree| !tree.tasks.lock().is_empty()) else { return };
        tokio::task::spawn_blocking(move || sample(&tree)).await.ok();
    }
}

fn sample(tree: &Tree) {
    tree.sockets.release_closed(tree);
    let processes = tree.processes();
    let is_over = |file: &str, fields: [&str; 3]| {
        let files = processes.iter().filter_map(|pid| Status::read(format!("/proc/{pid}/{file}")));
        let kilobytes: u64 = files.flat_map(|file| fields.map(|field| file.number(field, 10).unwrap_or(0))).sum();
        kilobytes >> 10 > tree.limits.memory_mb
    };
    // RSS is quick to read, but counts a shared page once for each process. PSS is exact, so it confirms the result.
    if is_over("status", ["RssAnon", "RssShmem", "VmSwap"])
        && is_over("smaps_rollup", ["Pss_Anon", "Pss_Shmem", "SwapPss"])
    {
        tree.kill_for(Notice::MemoryLimit(tree.limits.memory_mb));
    }
}
