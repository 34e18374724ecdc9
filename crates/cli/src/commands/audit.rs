//! `toolhost audit`: prints or follows the audit log.

use std::io;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use toolhost::audit::{Entry, Query, Status};

use crate::cli::Global;
use crate::output::{self, shortened};

const DEFAULT_LIMIT: usize = 50;
/// How many rows are aligned together, and so held in memory.
const PAGE_ROWS: usize = 1000;
const DETAIL_CHARACTERS: usize = 100;
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// Only this tool; a pattern such as 'jira_*' works too
    #[arg(long, value_name = "TOOL")]
    tool: Option<String>,
    /// Only calls that failed, were refused or never finished
    #[arg(long)]
    failed: bool,
    /// Only since then: 30m, 2h, 7d, 2027-01-31 or 2027-01-31T09:00
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Only the newest so many [default: 50 in the table, all with --json]
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
    /// Keep printing calls as they end
    #[arg(long, short)]
    follow: bool,
    /// Whole records, one JSON object a line
    #[arg(long)]
    json: bool,
    /// Only print the path of the file that calls are logged in
    #[arg(long)]
    path: bool,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let project = global.project()?;
    if args.path {
        return Ok(output::print(&project.audit_file().to_string_lossy())?);
    }
    let limit = args.limit.or((!args.json || args.follow).then_some(DEFAULT_LIMIT));
    let query = Query { tool: args.tool, failed: args.failed, since: args.since, limit };
    let mut table = Table { zone: TimeZone::system(), rows: Vec::new(), header: None, total: 0 };
    let show = |table: &mut Table, line: &str, entry: Entry| -> anyhow::Result<()> {
        Ok(if args.json { output::print(line) } else { table.push(&entry) }?)
    };

    let mut follower = project.audit().stream(&query, |line, entry| show(&mut table, line, entry))?;
    if !args.json && !args.follow {
        if table.total == 0 {
            output::tell("No call in the audit log matches.");
            return Ok(());
        }
        table.flush()?;
        if args.limit.is_none() && table.total == DEFAULT_LIMIT {
            output::tell(&format!("These are the newest {DEFAULT_LIMIT}; --limit shows more."));
        }
    }
    if !args.follow {
        return Ok(());
    }
    loop {
        if !args.json {
            table.flush()?;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        follower.stream(|line, entry| show(&mut table, line, entry))?;
    }
}

/// Prints calls a page at a time.
struct Table {
    zone: TimeZone,
    rows: Vec<[String; 5]>,
    /// Set once the header is printed. It gives later pages the minimum width of each column.
    header: Option<[String; 5]>,
    total: usize,
}

impl Table {
    fn push(&mut self, entry: &Entry) -> io::Result<()> {
        self.rows.push(row(entry, &self.zone));
        self.total += 1;
        if self.rows.len() < PAGE_ROWS { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> io::Result<()> {
        let printed_before = usize::from(self.header.is_some());
        let header = self.header.get_or_insert_with(|| {
            let width = self.rows.iter().map(|[_, tool, ..]| tool.len()).max().unwrap_or(20).clamp(4, 40);
            ["TIME", &format!("{:width$}", "TOOL"), "STATUS    ", "    TOOK", "DETAIL"].map(str::to_owned)
        });
        let page: Vec<_> = [header.clone()].into_iter().chain(self.rows.drain(..)).collect();
        output::table(&page).lines().skip(printed_before).try_for_each(output::print)
    }
}

fn row(entry: &Entry, zone: &TimeZone) -> [String; 5] {
    let local = entry.time.parse().map(|time| zone.to_datetime(time).strftime("%Y-%m-%d %H:%M:%S").to_string());
    let (status, took) = match (entry.status, entry.duration_ms) {
        (Status::Started, _) => ("unfinished", String::new()),
        (status, ms @ ..1000.0) => (status.as_str(), format!("{ms:.1} ms")),
        (status, ms) => (status.as_str(), format!("{:.1} s", ms / 1e3)),
    };
    [
        local.unwrap_or_else(|_| entry.time.clone()),
        shortened(&entry.tool, 64),
        status.into(),
        format!("{took:>8}"),
        // `diff` and `undo` take the id. A call that never finished may have changed files too.
        match entry.changes.is_some() || entry.status == Status::Started {
            true => format!("[{}] {}", entry.id, detail(entry)),
            false => detail(entry),
        },
    ]
}

/// The error if there is one; else the input, and what the call did.
fn detail(entry: &Entry) -> String {
    if let Some(error) = &entry.error {
        return shortened(error.lines().next().unwrap_or_default(), DETAIL_CHARACTERS);
    }
    let input = shortened(entry.input.get(), DETAIL_CHARACTERS / 2);
    // A denial is what a reader most wants to see, and a read the least.
    let Some(first) =
        entry.effects.iter().min_by_key(|effect| (effect.allowed, ["read", "env", "secret"].contains(&&*effect.kind)))
    else {
        return input;
    };
    let denied = if first.allowed { "" } else { "denied: " };
    let more = if entry.effects.len() > 1 { format!(", and {} more", entry.effects.len() - 1) } else { String::new() };
    format!("{input}  ({denied}{} {}{more})", first.kind, shortened(&first.target, DETAIL_CHARACTERS / 2))
}

fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    let zone = TimeZone::system();
    let ago = || {
        Some(
            Timestamp::now()
                .to_zoned_datetime(zone.clone())
                .checked_sub(text.parse::<Span>().ok()?.abs())
                .ok()?
                .timestamp(),
        )
    };
    let local = || zone.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    text.parse()
        .ok()
        .or_else(ago)
        .or_else(local)
        .ok_or("give an age such as 30m, 2h or 7d, or a time such as 2027-01-31T09:00")
}
