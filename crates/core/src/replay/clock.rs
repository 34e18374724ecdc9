//! Every reading of the clock, in order. A recorded call sees real time, and its replay sees the same readings.
//!
//! Written as milliseconds since the start, with repeats counted: `0*3 12 13*2`.

use jiff::Timestamp;

use super::CaseError;

pub struct Clock {
    start_ms: i64,
    /// Each offset, and how many readings in a row gave it.
    runs: Vec<(i64, u64)>,
    /// In a replay: the run being read, and how much of it is used.
    cursor: Option<(usize, u64)>,
}

impl Clock {
    pub fn recording(start: Timestamp) -> Self {
        Self { start_ms: start.as_millisecond(), runs: Vec::new(), cursor: None }
    }

    pub fn replaying(start: &str, readings: &str) -> Result<Self, CaseError> {
        let malformed = |field| CaseError::Malformed(format!("`held.{field}` cannot be read"));
        let start = if start.is_empty() { Ok(Timestamp::UNIX_EPOCH) } else { start.parse() };
        let run = |run: &str| {
            let (offset, count) = run.split_once('*').unwrap_or((run, "1"));
            Some((offset.parse::<i32>().ok()?.into(), count.parse().ok()?))
        };
        let runs = readings.split_whitespace().map(run).collect::<Option<_>>().ok_or_else(|| malformed("clock"))?;
        Ok(Self { start_ms: start.map_err(|_| malformed("time"))?.as_millisecond(), runs, cursor: Some((0, 0)) })
    }

    pub fn start_ms(&self) -> i64 {
        self.start_ms
    }

    /// Milliseconds since the start.
    pub fn read(&mut self) -> i64 {
        let Some((run, used)) = &mut self.cursor else {
            let offset = Timestamp::now().as_millisecond() - self.start_ms;
            match self.runs.last_mut() {
                Some((last, count)) if *last == offset => *count += 1,
                _ => self.runs.push((offset, 1)),
            }
            return offset;
        };
        while self.runs.get(*run).is_some_and(|(_, count)| *used >= *count) {
            (*run, *used) = (*run + 1, 0);
        }
        *used += 1;
        // Past the recording, time still moves, so that a loop that waits for it ends.
        self.runs.get(*run).map_or_else(|| self.runs.last().map_or(0, |last| last.0) + *used as i64 - 1, |run| run.0)
    }

    pub fn readings(&self) -> String {
        let run =
            |&(offset, count): &(i64, u64)| if count == 1 { offset.to_string() } else { format!("{offset}*{count}") };
        self.runs.iter().map(run).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_replay_repeats_the_readings_and_then_moves_on() {
    let mut clock = Clock::replaying("", "0*2 12").unwrap();
    assert_eq!([(); 6].map(|()| clock.read()), [0, 0, 12, 12, 13, 14]);
    assert_eq!(clock.readings(), "0*2 12");
}
