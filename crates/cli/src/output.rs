//! Writing to the standard streams. Text from tools and files never reaches a terminal as control codes.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use toolhost::text::{printable, printable_line};
use toolhost::{Level, LogLine};

/// Prints a result on standard output. Control codes are escaped only for a terminal.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let text = if stdout.is_terminal() { printable(text) } else { text.into() };
    stdout.write_all(text.as_bytes())?;
    stdout.write_all(if text.ends_with('\n') { b"" } else { b"\n" })
}

/// JSON on standard output: indented for a person, on one line for a pipe.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let json = serde_json::to_string(value)?;
    if !io::stdout().is_terminal() {
        return Ok(print(&json)?);
    }
    // Indenting goes through a `Value`, which rounds a number that may not fit 64 bits.
    let is_exact = json.split(|c: char| !c.is_ascii_digit()).all(|digits| digits.len() < 19);
    let parsed = serde_json::from_str::<serde_json::Value>(&json).ok().filter(|_| is_exact);
    Ok(print(&parsed.map_or(json, |value| format!("{value:#}")))?)
}

/// A message for the person, on standard error.
pub fn tell(text: &str) {
    let line = format!("{}\n", printable(text));
    if !MAY_DROP_MESSAGES.load(Relaxed) {
        io::stderr().write_all(line.as_bytes()).ok();
        return;
    }
    static IS_STALLED: AtomicBool = AtomicBool::new(false);
    let mut stderr = io::stderr().lock();
    // A pipe that is ready takes this much without blocking.
    for piece in line.as_bytes().chunks(rustix::pipe::PIPE_BUF) {
        let timeout = Timespec { tv_sec: 0, tv_nsec: if IS_STALLED.load(Relaxed) { 0 } else { 200_000_000 } };
        let is_ready = poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&timeout)) != Ok(0);
        IS_STALLED.store(!is_ready, Relaxed);
        if !is_ready || stderr.write_all(piece).is_err() {
            return;
        }
    }
}

static MAY_DROP_MESSAGES: AtomicBool = AtomicBool::new(false);

/// Makes [`tell`] drop messages instead of blocking. Some clients never read a server's standard error, and a tool that
/// fills it must not stall the others.
pub fn drop_messages_when_stderr_is_full() {
    MAY_DROP_MESSAGES.store(true, Relaxed);
}

/// Prints a log line. Continuation lines are indented, so that a tool cannot pass its text off as a prompt or as the
/// host's.
pub fn log(line: &LogLine) {
    let level = match line.level {
        Level::Debug => "debug",
        Level::Info => "info",
        Level::Warn => "warn",
        Level::Error => "error",
    };
    let fields = line.fields.as_ref().map(|fields| format!(" {fields}")).unwrap_or_default();
    let text = format!("[{level}] {}: {}{fields}", printable_line(&line.origin), line.message).replace('\n', "\n    ");
    crate::terminal::tell_unless_asking(text);
}

/// The first `max_chars` characters, and an ellipsis if there were more.
pub fn shortened(text: &str, max_chars: usize) -> String {
    text.char_indices().nth(max_chars).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// Rows with every column but the last padded to one width.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| printable_line(cell))).collect();
    let width_of = |cell: &str| unicode_width::UnicodeWidthStr::width(cell);
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| width_of(&row[column])).max().unwrap_or(0));
    let line = |row: &[std::borrow::Cow<str>; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell}{}", " ".repeat(width - width_of(cell))));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
