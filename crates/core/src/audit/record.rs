//! The format of one line of the audit log: [`Record`] for writing, and [`Entry`] for reading.

use std::fmt;
use std::io::Write;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolhost_policy::Need;
use twox_hash::XxHash3_128;

/// A longer input, output or error is cut.
const MAX_VALUE_BYTES: usize = 16 << 10;
/// How much of a cut value is kept.
const HEAD_BYTES: usize = 2 << 10;

pub(super) const TIME: DateTimePrinter = DateTimePrinter::new().precision(Some(3));

/// The state or outcome of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// About to have its first effect.
    Started,
    /// Returned a result.
    Ok,
    /// The tool threw, or its sandbox died.
    Failed,
    /// Unknown tool, or input that its schema rejects.
    Invalid,
    /// Stopped by a permission or a hook.
    Refused,
    /// Ran past its deadline.
    TimedOut,
    /// The caller gave up.
    Cancelled,
}

impl Status {
    /// The word that the log uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Invalid => "invalid",
            Self::Refused => "refused",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A call, to be written. Its text is already masked.
///
/// The log takes its JSON only as [`RawValue`], because invalid JSON could forge the fields after it.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a, Json = &'a str> {
    /// Shared by a call's `started` line and its final one.
    pub id: &'a str,
    pub session: &'a str,
    pub tool: &'a str,
    /// The file or server that defines the tool.
    pub source: &'a str,
    /// JSON text.
    pub input: Json,
    /// JSON text: what the tool was given instead, if a hook rewrote the call.
    pub rewritten_input: Option<Json>,
    pub status: Status,
    /// JSON text.
    pub output: Option<Json>,
    pub error: Option<&'a str>,
    pub duration: Duration,
    /// The part of `duration` that it waited for an answer from a person or a client.
    pub waited: Duration,
    /// What let the call run, or stopped it.
    pub decision: &'a str,
    pub effects: &'a [Effect],
    /// JSON text: the files that the call changed.
    pub changes: Option<Json>,
}

/// Something that a call did, or was kept from doing.
#[derive(Debug, Clone, PartialEq)]
pub struct Effect {
    pub need: Need,
    pub allowed: bool,
    /// Since the call began.
    pub at_ms: f32,
}

impl Effect {
    /// The path, host, program, variable or key.
    pub fn target(&self) -> String {
        match &self.need {
            Need::Read(path) | Need::Write(path) => path.display().to_string(),
            Need::Net(endpoint) => endpoint.to_string(),
            Need::Run(name) | Need::Unconfined(name) | Need::Env(name) | Need::Secret(name) => name.clone(),
            Need::Develop => String::new(),
        }
    }
}

/// A record that was read back.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The version of the format.
    pub v: u32,
    pub id: String,
    /// When the line was written: RFC 3339, in UTC.
    pub time: String,
    pub session: String,
    pub tool: String,
    pub source: String,
    pub status: Status,
    #[serde(default)]
    pub duration_ms: f64,
    /// The part of `duration_ms` that it waited for an answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_ms: Option<f64>,
    #[serde(default)]
    pub decision: String,
    /// Left as text, so that no nesting or odd string in it can hide the record from a reader.
    pub input: Box<RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten_input: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub output: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default)]
    pub effects: Vec<EffectEntry>,
    /// The files that the call changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Box<RawValue>>,
}

/// Keeps an output of `null` apart from no output.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// An [`Effect`] that was read back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EffectEntry {
    /// `read`, `write`, `net`, `run`, `unconfined`, `env` or `secret`.
    pub kind: String,
    pub target: String,
    pub allowed: bool,
    pub at_ms: f64,
}

impl<'a> Record<'a, &'a RawValue> {
    /// The record as an observer gets it.
    pub(crate) fn as_text(&self) -> Record<'a> {
        let Self { id, session, tool, source, status, error, duration, waited, decision, effects, .. } = *self;
        let [rewritten_input, output, changes] =
            [self.rewritten_input, self.output, self.changes].map(|json| json.map(RawValue::get));
        let input = self.input.get();
        Record {
            id,
            session,
            tool,
            source,
            input,
            rewritten_input,
            status,
            output,
            error,
            duration,
            waited,
            decision,
            effects,
            changes,
        }
    }

    /// The reader's filter relies on `id`, `time`, `tool` and `status` coming before `input`.
    pub(super) fn write_line(&self, line: &mut Vec<u8>) {
        text(line, r#"{"v":1,"id":"#, self.id);
        line.extend_from_slice(br#","time":""#);
        _ = TIME.print_timestamp(&Timestamp::now(), &mut *line);
        text(line, r#"","session":"#, self.session);
        text(line, r#","tool":"#, self.tool);
        text(line, r#","source":"#, self.source);
        text(line, r#","status":"#, self.status.as_str());
        plain(line, r#","durationMs":"#, &(self.duration.as_micros() as f64 / 1000.0));
        if !self.waited.is_zero() {
            plain(line, r#","waitedMs":"#, &(self.waited.as_micros() as f64 / 1000.0));
        }
        text(line, r#","decision":"#, self.decision);
        json(line, r#","input":"#, self.input);
        if let Some(input) = self.rewritten_input {
            json(line, r#","rewrittenInput":"#, input);
        }
        if let Some(output) = self.output {
            json(line, r#","output":"#, output);
        }
        if let Some(error) = self.error {
            text(line, r#","error":"#, error);
        }
        line.extend_from_slice(br#","effects":["#);
        for (index, effect) in self.effects.iter().enumerate() {
            text(line, if index == 0 { r#"{"kind":"# } else { r#",{"kind":"# }, effect.need.kind());
            text(line, r#","target":"#, &effect.target());
            plain(line, r#","allowed":"#, &effect.allowed);
            plain(line, r#","atMs":"#, &((effect.at_ms.max(0.0) * 10.0).round() / 10.0));
            line.push(b'}');
        }
        line.push(b']');
        if let Some(changes) = self.changes {
            line.extend_from_slice(br#","changes":"#);
            whole_json(line, changes);
        }
        line.extend_from_slice(b"}\n");
    }
}

fn plain(line: &mut Vec<u8>, key: &str, value: &(impl Serialize + ?Sized)) {
    line.extend_from_slice(key.as_bytes());
    serde_json::to_writer(line, value).expect("strings and numbers can be written to memory");
}

fn text(line: &mut Vec<u8>, key: &str, value: &str) {
    if value.len() <= MAX_VALUE_BYTES {
        return plain(line, key, value);
    }
    let (head, hash) = head_and_hash(value);
    plain(line, key, &format!("{head}… [cut: {} bytes, xxh3 {hash:032x}]", value.len()));
}

fn json(line: &mut Vec<u8>, key: &str, json: &RawValue) {
    line.extend_from_slice(key.as_bytes());
    let value = json.get();
    if value.len() > MAX_VALUE_BYTES {
        let (head, hash) = head_and_hash(value);
        _ = write!(line, r#"{{"$cut":{{"bytes":{},"xxh3":"{hash:032x}""#, value.len());
        plain(line, r#","head":"#, head);
        line.extend_from_slice(b"}}");
    } else {
        whole_json(line, json);
    }
}

fn whole_json(line: &mut Vec<u8>, value: &RawValue) {
    // In valid JSON, a line break can only stand between tokens.
    line.extend(value.get().bytes().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
}

fn head_and_hash(value: &str) -> (&str, u128) {
    (&value[..value.floor_char_boundary(HEAD_BYTES)], XxHash3_128::oneshot(value.as_bytes()))
}
