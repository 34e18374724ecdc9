//! `toolhost run`: gives a prompt to a model that can call the tools.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use toolhost::text::{printable, printable_line};
use toolhost::{CancellationToken, Model, RunError, RunEvent};

use crate::cli::Global;
use crate::exit::Usage;
use crate::terminal::{Terminal, tell_unless_asking};
use crate::{input, signals};

const MAX_SHOWN_BYTES: usize = 300;

#[derive(clap::Args)]
pub struct Args {
    /// What to ask the model; `-` reads it from standard input
    prompt: String,
    /// The model's name [env: TOOLHOST_MODEL, CODY_MODEL]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// An OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1 [env: TOOLHOST_MODEL_BASE_URL, CODY_MODEL_BASE_URL]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The endpoint's key; prefer the variable, which other users cannot see [env: TOOLHOST_MODEL_API_KEY, CODY_MODEL_API_KEY]
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// Instructions to put before the prompt
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// How hard the model thinks, such as none, low or high. Some models refuse tools without it
    #[arg(long, value_name = "EFFORT", env = "TOOLHOST_MODEL_REASONING_EFFORT")]
    reasoning_effort: Option<String>,
    /// How many times the model may be asked [default: 20]
    #[arg(long, value_name = "COUNT")]
    max_steps: Option<std::num::NonZeroUsize>,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let prompt =
        if args.prompt == "-" { input::text(input::MAX_BYTES, "give the prompt as text")? } else { args.prompt };
    if prompt.trim().is_empty() {
        return Err(Usage::new("the prompt is empty").into());
    }
    let model = args.model.into_iter().fold(Model::from_env(), Model::name);
    let model = args.base_url.into_iter().fold(model, Model::base_url);
    let model = args.api_key.into_iter().fold(model, Model::api_key);

    let cancel = signals::cancellation()?;
    let answer =
        Arc::new(AnswerWriter { is_mid_line: false.into(), is_pipe_closed: false.into(), cancel: cancel.clone() });
    let shown = answer.clone();
    let run = global.host()?.run(&model, prompt).caller(Arc::new(Terminal::new())).cancel_on(&cancel);
    let run = args.system.into_iter().fold(run, toolhost::Run::system);
    let run = args.reasoning_effort.into_iter().fold(run, toolhost::Run::reasoning_effort);
    let run = args.max_steps.into_iter().fold(run, |run, steps| run.max_steps(steps.get()));
    let outcome = run.on_event(move |event| show(&shown, &event)).await;
    answer.end_line();
    match outcome {
        Ok(_) => Ok(()),
        Err(RunError::Cancelled) if answer.is_pipe_closed.load(Ordering::Relaxed) => {
            Err(io::Error::from(io::ErrorKind::BrokenPipe).into())
        }
        Err(error @ RunError::Settings(_)) => Err(Usage::new(format!("{error}. See `toolhost run --help`")).into()),
        Err(error) => Err(error.into()),
    }
}

/// Streams the model's answer to standard output, and cancels the run if a write fails.
struct AnswerWriter {
    is_mid_line: AtomicBool,
    is_pipe_closed: AtomicBool,
    cancel: CancellationToken,
}

impl AnswerWriter {
    fn write(&self, text: &str) {
        let mut stdout = io::stdout().lock();
        let text = if stdout.is_terminal() { printable(text) } else { text.into() };
        self.is_mid_line.store(!text.ends_with('\n'), Ordering::Relaxed);
        if let Err(error) = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            self.is_pipe_closed.store(error.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed);
            self.cancel.cancel();
        }
    }

    fn end_line(&self) {
        if self.is_mid_line.load(Ordering::Relaxed) {
            self.write("\n");
        }
    }
}

fn show(answer: &AnswerWriter, event: &RunEvent) {
    // Later lines are indented, so that neither a model nor a tool can pass its text off as a prompt.
    let tell = |label: &str, name: &str, text: &str| {
        tell_unless_asking(format!("[{label}] {}: {}", printable_line(name), text.replace('\n', "\n    ")));
    };
    match event {
        RunEvent::Text(text) => answer.write(text),
        RunEvent::Call { name, arguments } => {
            answer.end_line();
            tell("call", name, &shortened(arguments));
        }
        RunEvent::Reply { name, reply } => {
            let (label, said) = match &reply.result {
                Ok(output) => ("result", shortened(&output.to_text())),
                Err(error) => ("error", error.to_string()),
            };
            tell(label, name, &said);
            reply.notices.iter().filter(|notice| !said.contains(*notice)).for_each(|notice| tell("note", name, notice));
        }
        RunEvent::Retry { cause, pause } => tell("retry", &format!("in {:.1} s", pause.as_secs_f32()), cause),
        _ => {}
    }
}

fn shortened(text: &str) -> String {
    match &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)] {
        whole if whole.len() == text.len() => whole.into(),
        start => format!("{start}… ({} bytes)", text.len()),
    }
}
