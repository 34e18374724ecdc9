//! Sends a desktop notification about a pending request, since the person may be watching neither the client nor a
//! terminal.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A model that tries one tool after another should not fill the screen.
const MIN_GAP: Duration = Duration::from_secs(5);

/// Returns at once. A machine without a desktop shows nothing.
pub fn notify(title: String, body: String) {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock();
    if last.is_none_or(|time| time.elapsed() >= MIN_GAP) {
        *last = Some(Instant::now());
        tokio::task::spawn_blocking(move || show(&title, &body));
    }
}

#[cfg(target_os = "linux")]
fn show(title: &str, body: &str) -> Option<()> {
    const SERVICE: &str = "org.freedesktop.Notifications";
    // A process outside any login session has no desktop of its own.
    ["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"].into_iter().find_map(std::env::var_os)?;
    let markup = body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let (actions, hints) = (Vec::<&str>::new(), std::collections::HashMap::<&str, zbus::zvariant::Value>::new());
    let (replaces, icon, default_duration) = (0u32, "dialog-question", -1i32);
    let notice = ("toolhost", replaces, icon, title, markup, actions, hints, default_duration);
    let bus = zbus::blocking::connection::Builder::session().ok()?.method_timeout(MIN_GAP).build().ok()?;
    bus.call_method(Some(SERVICE), "/org/freedesktop/Notifications", Some(SERVICE), "Notify", &notice).ok().map(drop)
}

#[cfg(not(target_os = "linux"))]
fn show(title: &str, body: &str) -> Option<()> {
    // The texts are passed as arguments, so that they are not parsed as AppleScript.
    let script = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";
    std::process::Command::new("/usr/bin/osascript").args(["-e", script, title, body]).output().ok().map(drop)
}
