//! `toolhost approve`: answers for clients that cannot ask.

use std::io::IsTerminal;

use toolhost::Choice;

use crate::cli::Global;
use crate::exit::Usage;
use crate::{output, terminal};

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
}

pub fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let approvals = global.project()?.approvals();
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
        // Typing the command is the yes.
        None => Some(if choices.contains(&Choice::Always) { Choice::Always } else { Choice::Once }),
    };
    let choice = choice.ok_or_else(|| Usage::new("the request was not answered"))?;
    approvals.answer(&id, choice)?;
    output::tell(&format!("{}: {}", choice.label(), request.text));
    Ok(())
}
