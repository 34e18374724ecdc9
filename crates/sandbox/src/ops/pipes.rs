//! A child program's descriptors, and moving bytes through them for a synchronous run.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Instant;

use deno_core::OpState;
use deno_runtime::deno_io::FdTable;
use deno_runtime::deno_io::fs::FsError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Deserialize;
use toolhost_protocol::MAX_DESCRIPTORS;

/// What Deno's Node layer asks for: `piped`, `null`, `inherit`, or one of the tool's descriptors.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Stdio {
    Mode(String),
    Descriptor(i32),
}

/// A special value for stderr that means the same descriptor as stdout, for `2>&1` in `Bun.$`.
const SAME_AS_STDOUT: i32 = i32::MAX;

/// The descriptors that the child gets, and our end of each one that is a pipe.
pub fn connect(state: &OpState, wanted: &[&Stdio]) -> io::Result<(Vec<OwnedFd>, Vec<Option<OwnedFd>>)> {
    if wanted.len() > MAX_DESCRIPTORS {
        return Err(io::Error::other(format!("a program can be given at most {MAX_DESCRIPTORS} descriptors")));
    }
    let (mut theirs, mut ours) = (Vec::new(), Vec::from_iter(wanted.iter().map(|_| None)));
    for (index, stdio) in wanted.iter().enumerate() {
        theirs.push(match stdio {
            // Beyond the standard three, Node's pipes run both ways.
            Stdio::Mode(mode) if mode == "piped" && index > 2 => {
                #[expect(clippy::disallowed_types, reason = "a pair of sockets reaches nothing but itself")]
                let (their_end, our_end) = std::os::unix::net::UnixStream::pair()?;
                ours[index] = Some(our_end.into());
                their_end.into()
            }
            Stdio::Mode(mode) if mode == "piped" => {
                let (reader, writer) = io::pipe()?;
                let (their_end, our_end) =
                    if index == 0 { (reader.into(), writer.into()) } else { (writer.into(), reader.into()) };
                ours[index] = Some(our_end);
                their_end
            }
            Stdio::Mode(mode) if mode == "inherit" => duplicate(state, index as i32)?,
            Stdio::Mode(_) => crate::checks::null_device()?.into(),
            Stdio::Descriptor(SAME_AS_STDOUT) if index == 2 => OwnedFd::try_clone(&theirs[1])?,
            Stdio::Descriptor(descriptor) => duplicate(state, *descriptor)?,
        });
    }
    Ok((theirs, ours))
}

/// Duplicates a standard descriptor or one that the tool opened. Any other is refused, or a tool could give a child the
/// host's sockets.
fn duplicate(state: &OpState, descriptor: i32) -> io::Result<OwnedFd> {
    if !(0..=2).contains(&descriptor) {
        let file = state.borrow::<FdTable>().get(descriptor).cloned().ok_or(rustix::io::Errno::BADF)?;
        // Announces the change to the host, as the child may write to a file that was opened in an earlier call.
        file.as_stdio().map_err(FsError::into_io_error)?;
    }
    // SAFETY: the descriptor is a standard one or held open by the table.
    unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()
}

/// Why [`pump`] stopped.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Stop {
    Closed,
    TimedOut,
    TooMuchOutput,
}

/// Feeds `input` and collects both outputs, until they close or a limit is reached.
pub fn pump(
    mut pipes: [Option<OwnedFd>; 3],
    mut input: &[u8],
    deadline: Option<Instant>,
    max_bytes: usize,
) -> io::Result<([Vec<u8>; 2], Stop)> {
    let mut outputs = [Vec::new(), Vec::new()];
    pipes.iter().flatten().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
    loop {
        pipes[0].take_if(|stdin| match rustix::io::write(stdin, input) {
            Ok(count) => input.split_off(..count).is_some() && input.is_empty(),
            Err(error) => error != rustix::io::Errno::AGAIN,
        });
        for (pipe, output) in pipes[1..].iter_mut().zip(&mut outputs) {
            output.reserve(64 << 10);
            pipe.take_if(|pipe| rustix::io::read(pipe, rustix::buffer::spare_capacity(output)) == Ok(0));
        }
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if outputs.iter().any(|output| output.len() > max_bytes) {
            return Ok((outputs, Stop::TooMuchOutput));
        } else if pipes.iter().all(Option::is_none) {
            return Ok((outputs, Stop::Closed));
        } else if left.is_some_and(|left| left.is_zero()) {
            return Ok((outputs, Stop::TimedOut));
        }
        let open = pipes.iter().zip([PollFlags::OUT, PollFlags::IN, PollFlags::IN]);
        let mut waits: Vec<_> = open.filter_map(|(pipe, flags)| Some(PollFd::new(pipe.as_ref()?, flags))).collect();
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        rustix::io::retry_on_intr(|| poll(&mut waits, timeout.as_ref()))?;
    }
}
