//! Looking at the processes that a host has started.

use std::fs;

/// Every process beneath `pid`.
pub fn descendants(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

/// A field of `/proc/PID/status`, while the process exists.
pub fn process_status(pid: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?.trim().into())
}

/// A zombie counts as ended.
pub fn is_running(pid: u32) -> bool {
    process_status(pid, "State").is_some_and(|state| !state.starts_with('Z'))
}
