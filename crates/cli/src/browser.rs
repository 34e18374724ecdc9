//! Opening a page for the person.

use std::process::Stdio;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// In a process group of its own, so that Ctrl-C leaves the browser open. Without an opener, the printed address serves.
pub fn open(url: &str) {
    let program = std::env::var_os("BROWSER").filter(|program| !program.is_empty()).unwrap_or(OPENER.into());
    let mut opener = tokio::process::Command::new(program);
    opener.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
}
