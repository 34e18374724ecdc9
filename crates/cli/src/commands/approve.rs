//! `toolhost approve`: answers permission requests from clients that cannot show a prompt.

use std::cell::Cell;
use std::io::IsTerminal;
use std::time::Duration;

use toolhost::Choice;
use toolhost::manage::Approvals;

use crate::cli::Global;
use crate::exit::Usage;
use crate::{output, terminal};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// The request to answer; without it, the waiting requests are listed
    id: Option<String>,
    /// Answer without being asked [default without a terminal: always]
    #[arg(long, value_name = "ANSWER", requires = "id", value_parser = ["once", "always", "folder", "without", "deny", "never"])]
    answer: Option<String>,
    /// List the requests as JSON
    #[arg(long, conflicts_with = "id")]
    json: bool,
    /// Stay open, and ask here whenever a client's call needs an answer. The call waits for it
    #[arg(long, conflicts_with_all = ["id", "json"])]
    watch: bool,
}

pub fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let approvals = global.project()?.approvals();
    if args.watch {
        return watch(&approvals);
    }
    let Some(id) = args.id else {
        let waiting = approvals.list();
        if args.json {
            return output::print_json(&waiting);
        }
        for request in &waiting {
            output::print(&format!("{}  {}\n", request.id, request.text))?;
        }
        output::tell(if waiting.is_empty() {
            "No request is waiting."
        } else {
            "Answer one with `toolhost approve ID`."
        });
        return Ok(());
    };

    let request = approvals.get(&id)?;
    let choices = request.choices();
    let choice = match args.answer {
        Some(answer) => Choice::ALL.iter().copied().find(|choice| choice.name() == answer),
        None if std::io::stderr().is_terminal() => terminal::choose(&request.text, choices),
        // With no terminal to ask at, running the command counts as approval.
        None => Some(if choices.contains(&Choice::Always) { Choice::Always } else { Choice::Once }),
    };
    let choice = choice.ok_or_else(|| Usage::new("the request was not answered"))?;
    approvals.answer(&id, choice)?;
    output::tell(&format!("{}: {}", choice.label(), request.text));
    Ok(())
}

/// Runs until the terminal closes or the person interrupts it.
fn watch(approvals: &Approvals) -> anyhow::Result<()> {
    if terminal::keyboard().is_none() {
        return Err(Usage::new("--watch needs a terminal to ask at; without one, keep `toolhost dev` open").into());
    }
    let _watching = approvals.watch()?;
    output::tell("Waiting for questions from this project's clients. Press Ctrl-C to stop.");
    if !approvals.list().is_empty() {
        output::tell("Requests of earlier calls are waiting too; `toolhost approve` lists them.");
    }
    loop {
        let Some(request) = approvals.held().into_iter().next() else {
            std::thread::sleep(POLL_INTERVAL);
            continue;
        };
        let was_withdrawn = Cell::new(false);
        let is_held = || {
            was_withdrawn.set(approvals.held().iter().all(|held| held.id != request.id));
            !was_withdrawn.get()
        };
        match terminal::choose_while(&request.text, request.choices(), is_held) {
            Some(choice) => output::tell(&match approvals.answer(&request.id, choice) {
                Ok(()) => format!("{}: {}", request.tool, choice.label()),
                Err(error) => format!("error: {error}"),
            }),
            None if was_withdrawn.get() => output::tell("\nThat call no longer waits for an answer."),
            None => return Ok(()),
        }
    }
}
