//! The person at the terminal, as a caller.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::sync::Mutex;

use futures::future::BoxFuture;
use toolhost::{Caller, Choice, Progress, Prompt, Session};

use crate::output;

const MOST_HELD_LINES: usize = 1000;

/// While a question is open, the lines that would have scrolled it away.
static HELD: Mutex<Option<Vec<String>>> = Mutex::new(None);
static ONE_QUESTION: Mutex<()> = Mutex::new(());

pub struct Terminal(Session);

impl Terminal {
    pub fn new() -> Self {
        Self(Session::new("cli"))
    }
}

impl Caller for Terminal {
    fn session(&self) -> &Session {
        &self.0
    }

    fn ask<'a>(&'a self, prompt: &'a Prompt) -> BoxFuture<'a, Option<Choice>> {
        let (text, choices) = (prompt.text.clone(), prompt.choices);
        Box::pin(async move { tokio::task::spawn_blocking(move || choose(&text, choices)).await.ok().flatten() })
    }

    fn trace_parent(&self) -> Option<String> {
        std::env::var("TRACEPARENT").ok()
    }

    fn progress(&self, progress: Progress) {
        let count =
            progress.progress.map(|done| progress.total.map_or(done.to_string(), |total| format!("{done}/{total}")));
        if io::stderr().is_terminal() {
            let parts: Vec<_> = count.into_iter().chain(progress.message).collect();
            tell_unless_asking(format!("[progress] {}", toolhost::policy::printable_line(&parts.join(" "))));
        }
    }
}

pub fn tell_unless_asking(text: String) {
    match HELD.lock().as_deref_mut() {
        Ok(Some(held)) => held.extend((held.len() < MOST_HELD_LINES).then_some(text)),
        _ => output::tell(&text),
    }
}

/// Asks until the answer is one of `choices`. `None` when there is no terminal, or it closes.
pub fn choose(question: &str, choices: &[Choice]) -> Option<Choice> {
    // Standard input may be carrying the arguments, and a pipe is not a person.
    let keyboard = File::open("/dev/tty").ok().filter(|_| io::stderr().is_terminal())?;
    let _turn = ONE_QUESTION.lock();
    *HELD.lock().ok()? = Some(Vec::new());
    // Keys pressed before the question appeared are no answer to it.
    rustix::termios::tcflush(&keyboard, rustix::termios::QueueSelector::IFlush).ok();
    let menu: Vec<_> = choices.iter().map(|choice| format!("  [{}] {}", &choice.name()[..1], choice.label())).collect();
    output::tell(&format!("\n{question}\n\n{}", menu.join("\n")));

    let mut lines = BufReader::new(keyboard).lines();
    let choice = loop {
        eprint!("> ");
        let Some(Ok(typed)) = lines.next() else { break None };
        let typed = typed.trim().to_lowercase();
        if let Some(choice) = choices.iter().find(|choice| !typed.is_empty() && choice.name().starts_with(&typed)) {
            break Some(*choice);
        }
    };
    HELD.lock().ok()?.take().iter().flatten().for_each(|line| output::tell(line));
    choice
}
