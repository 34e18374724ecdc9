//! `toolhost check`: everything that can be found wrong without calling a tool.

mod definitions;
mod types;

use serde::Serialize;
use toolhost::Host;
use toolhost::manage::{Problem, ProblemKind, Problems};
use toolhost::text::printable;

pub use self::types::check_in_background;
use crate::cli::Global;
use crate::exit::SilentExit;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if there is an error. Warnings alone exit 0.")]
pub struct Args {
    /// Print the diagnostics as JSON
    #[arg(long)]
    json: bool,
    /// Leave out the type check, and so the download of the TypeScript compiler
    #[arg(long)]
    no_types: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Error,
    Warning,
}

#[derive(Serialize)]
struct Diagnostic {
    severity: Severity,
    /// The compiler's code, or the name of one of our own checks.
    code: String,
    source: String,
    message: String,
    #[serde(flatten)]
    location: Option<Location>,
}

#[derive(Serialize)]
struct Location {
    line: usize,
    column: usize,
    frame: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    tools: usize,
    types_checked: bool,
    diagnostics: Vec<Diagnostic>,
}

impl Diagnostic {
    fn new(severity: Severity, code: &str, source: &str, message: String) -> Self {
        Self { severity, code: code.into(), source: source.into(), message, location: None }
    }

    /// The message, then the place and a code frame where they are known.
    fn details(&self) -> String {
        let Self { message, source, .. } = self;
        match &self.location {
            Some(Location { line, column, frame }) => {
                format!("{message}\n  at {source}:{line}:{column}\n{}", frame.trim_end())
            }
            None => message.clone(),
        }
    }
}

impl From<Problem> for Diagnostic {
    fn from(Problem { kind, source, message, .. }: Problem) -> Self {
        let severity = if kind.is_error() { Severity::Error } else { Severity::Warning };
        let (code, message) = match kind {
            ProblemKind::Trust => {
                let items: String = message.lines().map(|item| format!("\n  - {item}")).collect();
                ("trust", format!("this is not in force; review it with `toolhost trust`{items}"))
            }
            ProblemKind::Unused => ("unused", message),
            ProblemKind::Audit => ("audit", message),
            _ => ("load", message),
        };
        Self::new(severity, code, &source, message)
    }
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let host = global.host()?;
    let report = examine(&host, !args.no_types).await;
    if args.json {
        output::print_json(&report)?;
    } else {
        output::print(&printable(&describe(&report)))?;
    }
    if report.count(Severity::Error) > 0 { Err(SilentExit(1).into()) } else { Ok(()) }
}

async fn examine(host: &Host, checks_types: bool) -> Report {
    let catalog = host.list_complete().await;
    let Problems { problems, refusals, .. } = host.problems();
    let (errors, warnings): (Vec<_>, Vec<_>) = problems.into_iter().partition(|problem| problem.kind.is_error());
    let mut diagnostics: Vec<_> = errors.into_iter().map(Diagnostic::from).collect();

    let mut types_checked = false;
    if checks_types {
        match types::check(host).await {
            Ok(found) => {
                types_checked = true;
                diagnostics.extend(found);
            }
            Err(cause) => output::tell(&format!("warning: types were not checked: {cause}")),
        }
    }
    diagnostics.extend(warnings.into_iter().map(Diagnostic::from));
    diagnostics
        .extend(refusals.into_iter().map(|found| Diagnostic::new(Severity::Warning, "refused", ".", found.summary)));
    diagnostics.extend(definitions::review(host, &catalog));
    Report { tools: catalog.tools.len(), types_checked, diagnostics }
}

impl Report {
    fn count(&self, severity: Severity) -> usize {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity).count()
    }
}

fn describe(report: &Report) -> String {
    let mut text = String::new();
    for diagnostic in &report.diagnostics {
        let severity = if diagnostic.severity == Severity::Error { "error" } else { "warning" };
        text += &format!("{severity}[{}]: {}: {}\n\n", diagnostic.code, diagnostic.source, diagnostic.details());
    }
    let counts = [
        (report.tools, "tool"),
        (report.count(Severity::Error), "error"),
        (report.count(Severity::Warning), "warning"),
    ];
    let [tools, errors, warnings] =
        counts.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
    format!(
        "{text}{tools}: {errors}, {warnings}.{}",
        if report.types_checked { "" } else { " Types were not checked." }
    )
}
