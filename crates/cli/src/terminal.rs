//! Shows prompts and progress at the terminal, and reads the user's answers.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::sync::Mutex;

use futures::future::BoxFuture;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use toolhost::frontend::{Caller, Session};
use toolhost::{Choice, Progress, Prompt};

use crate::output;

const MAX_DEFERRED_LINES: usize = 1000;

/// While a prompt is open, the output that is deferred so that it does not scroll the prompt away.
static DEFERRED_LINES: Mutex<Option<Vec<String>>> = Mutex::new(None);
static PROMPT_LOCK: Mutex<()> = Mutex::new(());

/// The [`Caller`] for calls from the command line.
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
            tell_unless_asking(format!("[progress] {}", toolhost::text::printable_line(&parts.join(" "))));
        }
    }
}

/// Prints a message, or defers it until the open prompt is answered.
pub fn tell_unless_asking(text: String) {
    match DEFERRED_LINES.lock().as_deref_mut() {
        Ok(Some(deferred)) => deferred.extend((deferred.len() < MAX_DEFERRED_LINES).then_some(text)),
        _ => output::tell(&text),
    }
}

/// Asks until the answer is one of `choices`. `None` when there is no terminal, or it closes.
pub fn choose(question: &str, choices: &[Choice]) -> Option<Choice> {
    choose_while(question, choices, || true)
}

/// Like [`choose`], but gives up once `is_open` says that the question no longer needs an answer.
pub fn choose_while(question: &str, choices: &[Choice], is_open: impl Fn() -> bool) -> Option<Choice> {
    let menu: Vec<_> = choices.iter().map(|choice| (choice.name(), choice.label())).collect();
    pick_while(question, &menu, is_open).map(|index| choices[index])
}

/// Asks until the input is a prefix of one of the words in `menu`, and returns that word's index.
pub fn pick(question: &str, menu: &[(&str, &str)]) -> Option<usize> {
    pick_while(question, menu, || true)
}

/// The controlling terminal, or `None` if the command is not interactive.
pub fn keyboard() -> Option<File> {
    // Standard input may be carrying the arguments, and a pipe is not a person.
    File::open("/dev/tty").ok().filter(|_| io::stderr().is_terminal())
}

/// Waits until a line can be read, and returns true. Returns false as soon as `is_open` does.
fn wait_for_line(keyboard: &File, is_open: impl Fn() -> bool) -> bool {
    const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
    while is_open() {
        if poll(&mut [PollFd::new(keyboard, PollFlags::IN)], Some(&POLL_INTERVAL)) != Ok(0) {
            return true;
        }
    }
    false
}

fn pick_while(question: &str, menu: &[(&str, &str)], is_open: impl Fn() -> bool) -> Option<usize> {
    let keyboard = keyboard()?;
    let _turn = PROMPT_LOCK.lock();
    *DEFERRED_LINES.lock().ok()? = Some(Vec::new());
    // Keys pressed before the question appeared are no answer to it.
    rustix::termios::tcflush(&keyboard, rustix::termios::QueueSelector::IFlush).ok();
    let entries: Vec<_> = menu.iter().map(|(word, label)| format!("  [{}] {label}", &word[..1])).collect();
    output::tell(&format!("\n{question}\n\n{}", entries.join("\n")));

    let keys: Vec<_> = menu.iter().map(|(word, _)| &word[..1]).collect();
    let mut lines = BufReader::new(&keyboard).lines();
    let picked = loop {
        eprint!("{}> ", keys.join("/"));
        let Some(Ok(typed)) = wait_for_line(&keyboard, &is_open).then(|| lines.next()).flatten() else { break None };
        let typed = typed.trim().to_lowercase();
        // A plain yes or no holds for this call only.
        let synonym = match &*typed {
            "y" | "yes" => "once",
            "no" => "deny",
            _ => "",
        };
        let find = |start: &str| menu.iter().position(|(word, _)| !start.is_empty() && word.starts_with(start));
        if let Some(index) = find(&typed).or_else(|| find(synonym)) {
            break Some(index);
        }
        output::tell(&format!("Answer with one of the letters {}.", keys.join(", ")));
    };
    DEFERRED_LINES.lock().ok()?.take().iter().flatten().for_each(|line| output::tell(line));
    picked
}
