//! Opens a URL in the user's browser.

use std::process::Stdio;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// Starts the browser in its own process group, so that Ctrl-C leaves it open. Failure is ignored, since callers also
/// print an address.
pub fn open(url: &str) {
    let program = std::env::var_os("BROWSER").filter(|program| !program.is_empty()).unwrap_or(OPENER.into());
    let mut opener = tokio::process::Command::new(program);
    opener.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
}
