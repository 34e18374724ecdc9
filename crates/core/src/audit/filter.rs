//! Selects lines of the audit log without parsing them. The fields that it reads come before any that hold a tool's
//! data.

use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::memmem::Finder;
use toolhost_policy::wildcard_matches;

use super::record::TIME;

/// Which records to read. The default is all of them.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// A tool's name, or a pattern such as `jira_*`.
    pub tool: Option<String>,
    /// Only calls that did not end well, or did not end.
    pub failed: bool,
    /// Only records written at or after this time.
    pub since: Option<Timestamp>,
    /// Only this many records, the newest.
    pub limit: Option<usize>,
}

pub struct Filter {
    tool: Option<String>,
    since: Option<String>,
    failed: bool,
}

/// How a line relates to a query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The line before a call's first effect.
    Started,
    /// A call's final record.
    Ended { is_wanted: bool },
    /// A record of another tool or time, or a line that is not a record.
    Unrelated,
}

pub const WANTED: Kind = Kind::Ended { is_wanted: true };

impl Filter {
    pub fn new(query: &Query) -> Self {
        let since = query.since.map(|since| TIME.timestamp_to_string(&since));
        Self { tool: query.tool.clone(), since, failed: query.failed }
    }

    pub fn kind_of(&self, line: &[u8]) -> Kind {
        static TOOL: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""tool":""#));
        static STATUS: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""status":""#));
        let is_tool = |pattern: &String| wildcard_matches(pattern, &String::from_utf8_lossy(field(&TOOL, line)));
        let is_recent = |since: &String| time_of(line) >= since.as_bytes();
        // A line that a crash cut short hardly ever ends as a record does.
        let is_whole = line.trim_ascii_end().ends_with(b"}");
        if !(is_whole && self.tool.as_ref().is_none_or(is_tool) && self.since.as_ref().is_none_or(is_recent)) {
            return Kind::Unrelated;
        }
        match field(&STATUS, line) {
            b"" => Kind::Unrelated,
            b"started" => Kind::Started,
            status => Kind::Ended { is_wanted: !self.failed || status != b"ok" },
        }
    }
}

pub fn id_of(line: &[u8]) -> &[u8] {
    static ID: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""id":""#));
    field(&ID, line)
}

/// Times are in UTC and of one width, so they sort as text.
pub fn time_of(line: &[u8]) -> &[u8] {
    static TIME: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""time":""#));
    field(&TIME, line)
}

/// Empty if the line has no such field.
fn field<'a>(key: &Finder, line: &'a [u8]) -> &'a [u8] {
    let value = key.find(line).map_or(&[][..], |start| &line[start + key.needle().len()..]);
    &value[..memchr::memchr(b'"', value).unwrap_or(0)]
}
