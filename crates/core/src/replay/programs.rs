//! Recording and replaying child programs, by standing between them and the tool's pipes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use serde_json::{Value, json};
use toolhost_protocol::{Answer, Command, Fault, Reply};

use super::capture::Capture;
use super::content;
use super::effect::Kind;
use super::tape::Tape;
use crate::permission::Access;

/// A replayed program's id is this plus its place in the case. No real process has one so high.
const FIRST_REPLAYED_PID: u32 = 1 << 23;
const OUTPUTS: [&str; 2] = ["stdout", "stderr"];

impl Tape {
    /// `start` starts the real program on the descriptors that it is given.
    pub async fn spawn<Started: Future<Output = Answer>>(
        self: &Arc<Self>,
        access: &Access,
        command: Command,
        descriptors: Vec<OwnedFd>,
        start: impl FnOnce(Command, Vec<OwnedFd>) -> Started,
    ) -> Answer {
        let streams =
            <[OwnedFd; 3]>::try_from(descriptors).map_err(|_| Fault::Failed("standard streams are missing".into()))?;
        let [stdin, outputs @ ..] = streams.map(File::from);
        let asked = json!({ "program": command.program, "args": command.args, "cwd": command.cwd.components().as_path().to_string_lossy() });
        if self.is_replay() {
            let (slot, response) = self.take(&access.ledger, Kind::Program, asked).await?;
            self.relay_input(slot, stdin, io::sink());
            for (mut pipe, name) in outputs.into_iter().zip(OUTPUTS) {
                let bytes = content::decode(&response[name]).ok_or_else(|| self.malformed("program"))?;
                std::thread::spawn(move || pipe.write_all(&bytes));
            }
            return Ok(Reply::Started(FIRST_REPLAYED_PID + slot as u32));
        }

        let slot = self.begin(Kind::Program, asked);
        let pipe = || io::pipe().map_err(|error| Fault::Failed(error.to_string()));
        let (input, output, errors) = (pipe()?, pipe()?, pipe()?);
        let started = start(command, vec![input.0.into(), output.1.into(), errors.1.into()]).await;
        match &started {
            Ok(Reply::Started(pid)) => self.remember_program(*pid, slot),
            Ok(_) => {}
            Err(fault) => {
                self.amend(slot, |effect| effect.error = Some(fault.into()));
                return started;
            }
        }
        self.amend(slot, |effect| effect.response = json!({ "code": null }));
        self.relay_input(slot, stdin, input.1);
        for ((from, mut to), name) in [output.0, errors.0].into_iter().zip(outputs).zip(OUTPUTS) {
            let capture = Capture::new(self, move |tape, bytes| {
                let content = tape.content(bytes);
                tape.amend(slot, |effect| effect.response[name] = content);
            });
            relay(from, capture, move |chunk| to.write_all(chunk).is_ok());
        }
        started
    }

    /// `wait` waits for the real program.
    pub async fn wait(&self, pid: u32, wait: impl Future<Output = Answer>) -> Answer {
        if self.is_replay() {
            let response = self.response_at(pid.wrapping_sub(FIRST_REPLAYED_PID) as usize);
            let number = |name: &str| response[name].as_i64().map(|number| number as i32);
            return match (number("code"), number("signal")) {
                // It was still running when the recorded call ended.
                (None, None) => std::future::pending().await,
                (code, signal) => Ok(Reply::Exited { code, signal }),
            };
        }
        let answer = wait.await;
        if let (Ok(Reply::Exited { code, signal }), Some(slot)) = (&answer, self.slot_of_program(pid)) {
            self.amend(slot, |effect| {
                effect.response["code"] = Value::from(*code);
                signal.inspect(|signal| effect.response["signal"] = (*signal).into());
            });
        }
        answer
    }

    /// Reads on after the program has stopped reading, so that what is kept does not depend on when it did.
    fn relay_input(self: &Arc<Self>, slot: usize, from: File, mut to: impl Write + Send + 'static) {
        let capture = Capture::new(self, move |tape, bytes| {
            let content = tape.content(bytes);
            tape.amend(slot, |effect| effect.request["stdin"] = content);
        });
        relay(from, capture, move |chunk| {
            _ = to.write_all(chunk);
            true
        });
    }
}

/// Copies on a thread of its own, until `from` ends or `pass_on` returns false.
fn relay(
    mut from: impl Read + Send + 'static,
    mut capture: Capture,
    mut pass_on: impl FnMut(&[u8]) -> bool + Send + 'static,
) {
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            capture.add(&buffer[..count]);
            if !pass_on(&buffer[..count]) {
                break;
            }
        }
    });
}
