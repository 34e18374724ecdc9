//! Records and replays child programs, by relaying their standard streams.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use serde_json::{Value, json};
use toolhost_protocol::{Answer, Command, Fault, Reply, Request};

use super::capture::Capture;
use super::content;
use super::effect::Kind;
use super::player::Player;
use super::recorder::Recorder;
use super::transcript::Transcript;
use crate::permission::CallState;
use crate::sandbox::Requester;

/// A replayed program's id is this plus its place in the case. No real process has one so high.
const FIRST_REPLAYED_PID: u32 = 1 << 23;
const OUTPUTS: [&str; 2] = ["stdout", "stderr"];

impl Player {
    pub(super) async fn spawn(&self, call_state: &CallState, command: &Command, descriptors: Vec<OwnedFd>) -> Answer {
        let [stdin, outputs @ ..] = standard_streams(descriptors)?;
        let (slot, response) = self.take(call_state, Kind::Program, describe(command)).await?;
        self.transcript.relay_input(slot, stdin, io::sink());
        for (mut pipe, name) in outputs.into_iter().zip(OUTPUTS) {
            let bytes = content::decode(&response[name]).ok_or_else(|| self.malformed("program"))?;
            std::thread::spawn(move || pipe.write_all(&bytes));
        }
        Ok(Reply::Started(FIRST_REPLAYED_PID + slot as u32))
    }

    pub(super) async fn wait(&self, pid: u32) -> Answer {
        let response = self.transcript.response_at(pid.wrapping_sub(FIRST_REPLAYED_PID) as usize);
        let number = |name: &str| response[name].as_i64().map(|number| number as i32);
        match (number("code"), number("signal")) {
            // The program was still running when the recorded call ended.
            (None, None) => std::future::pending().await,
            (code, signal) => Ok(Reply::Exited { code, signal }),
        }
    }
}

impl Recorder {
    pub(super) async fn spawn(&self, from: &Requester, command: Box<Command>, descriptors: Vec<OwnedFd>) -> Answer {
        let (transcript, [stdin, outputs @ ..]) = (&self.transcript, standard_streams(descriptors)?);
        let slot = transcript.begin(Kind::Program, describe(&command));
        let pipe = || io::pipe().map_err(|error| Fault::Failed(error.to_string()));
        let (input, output, errors) = (pipe()?, pipe()?, pipe()?);
        let started =
            from.perform(Request::Spawn(command), vec![input.0.into(), output.1.into(), errors.1.into()]).await;
        transcript.record_outcome(slot, &started, |_| json!({ "code": null }));
        let Ok(Reply::Started(pid)) = started else { return started };
        transcript.remember_program(pid, slot);
        transcript.relay_input(slot, stdin, input.1);
        for ((from, mut to), name) in [output.0, errors.0].into_iter().zip(outputs).zip(OUTPUTS) {
            let capture = Capture::new(transcript, move |transcript, bytes| {
                let content = transcript.content(bytes);
                transcript.amend(slot, |effect| effect.response[name] = content);
            });
            relay(from, capture, move |chunk| to.write_all(chunk).is_ok());
        }
        started
    }

    pub(super) async fn wait(&self, from: &Requester, pid: u32) -> Answer {
        let answer = from.perform(Request::Wait(pid), Vec::new()).await;
        if let (Ok(Reply::Exited { code, signal }), Some(slot)) = (&answer, self.transcript.slot_of_program(pid)) {
            self.transcript.amend(slot, |effect| {
                effect.response["code"] = Value::from(*code);
                signal.inspect(|signal| effect.response["signal"] = (*signal).into());
            });
        }
        answer
    }
}

fn describe(Command { program, args, cwd, .. }: &Command) -> Value {
    json!({ "program": program, "args": args, "cwd": cwd.components().as_path().to_string_lossy() })
}

fn standard_streams(descriptors: Vec<OwnedFd>) -> Result<[File; 3], Fault> {
    let streams = <[OwnedFd; 3]>::try_from(descriptors);
    Ok(streams.map_err(|_| Fault::Failed("standard streams are missing".into()))?.map(File::from))
}

impl Transcript {
    /// Relays and captures standard input. It keeps reading after the program stops, so that the recording does not
    /// depend on timing.
    fn relay_input(self: &Arc<Self>, slot: usize, from: File, mut to: impl Write + Send + 'static) {
        let capture = Capture::new(self, move |transcript, bytes| {
            let content = transcript.content(bytes);
            transcript.amend(slot, |effect| effect.request["stdin"] = content);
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
