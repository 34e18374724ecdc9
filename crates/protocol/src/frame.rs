//! Length-prefixed frames, written and read many at a time.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage};
use serde::{Deserialize, Serialize};

use crate::platform;

/// The size limit of a frame, so that a sandbox cannot make its host allocate without bound.
pub const MAX_FRAME_BYTES: usize = 80 << 20;

const PREFIX_BYTES: usize = 4;
const READ_BYTES: usize = 64 << 10;
/// An emptied buffer of frames keeps this much room, so that the next large one needs no new memory.
pub const KEPT_BYTES: usize = 4 << 20;
/// How many descriptors can go with one frame.
pub const MAX_DESCRIPTORS: usize = 8;

/// The peer sent something that is not a frame.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("a message of {0} bytes is over the limit of {MAX_FRAME_BYTES}")]
    TooLarge(usize),
    #[error("a malformed message: {0}")]
    Malformed(#[from] postcard::Error),
}

/// Appends one frame to `buffer`, or nothing on an error.
pub fn encode(message: &impl Serialize, buffer: &mut Vec<u8>) -> Result<(), FrameError> {
    let start = buffer.len();
    buffer.extend_from_slice(&[0; PREFIX_BYTES]);
    let written = postcard::to_io(message, &mut *buffer).map(drop).map_err(FrameError::from);
    let length = buffer.len() - start - PREFIX_BYTES;
    buffer[start..start + PREFIX_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
    let outcome = if length > MAX_FRAME_BYTES { Err(FrameError::TooLarge(length)) } else { written };
    outcome.inspect_err(|_| buffer.truncate(start))
}

/// Bytes read from a socket, handed out as whole frames that borrow from them.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    taken: usize,
}

impl Inbox {
    /// The buffer to append to, with spare capacity for the rest of the frame in progress.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        if self.bytes.is_empty() {
            self.bytes.shrink_to(KEPT_BYTES);
        }
        let missing = self
            .next_length()
            .map_or(0, |length| (PREFIX_BYTES + length.min(MAX_FRAME_BYTES)).saturating_sub(self.bytes.len()));
        self.bytes.reserve(missing.max(READ_BYTES));
        &mut self.bytes
    }

    /// The next whole frame, if it has arrived.
    pub fn take<'a, T: Deserialize<'a>>(&'a mut self) -> Result<Option<T>, FrameError> {
        let Some(length) = self.next_length() else { return Ok(None) };
        if length > MAX_FRAME_BYTES {
            return Err(FrameError::TooLarge(length));
        }
        let start = self.taken + PREFIX_BYTES;
        let Some(body) = self.bytes.get(start..start + length) else { return Ok(None) };
        self.taken = start + length;
        Ok(Some(postcard::from_bytes(body)?))
    }

    fn next_length(&self) -> Option<usize> {
        self.bytes[self.taken..].first_chunk().map(|prefix| u32::from_le_bytes(*prefix) as usize)
    }
}

/// Writes all of `bytes` to a blocking socket. Up to [`MAX_DESCRIPTORS`] descriptors go with the first write.
pub fn send_with_descriptors(socket: impl AsFd, mut bytes: &[u8], descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    while !bytes.is_empty() {
        let send = || rustix::net::sendmsg(&socket, &[IoSlice::new(bytes)], &mut control, platform::SEND_FLAGS);
        bytes = &bytes[rustix::io::retry_on_intr(send)?..];
        control.clear();
    }
    Ok(())
}

/// Reads once into `inbox`. Descriptors that came along replace those in `descriptors`. Zero means the peer is gone.
pub fn receive_with_descriptors(
    socket: impl AsFd,
    inbox: &mut Inbox,
    descriptors: &mut Vec<OwnedFd>,
) -> io::Result<usize> {
    let mut chunk = [0; 16 << 10];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let receive =
        || rustix::net::recvmsg(&socket, &mut [IoSliceMut::new(&mut chunk)], &mut control, platform::RECEIVE_FLAGS);
    let count = rustix::io::retry_on_intr(receive)?.bytes;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            *descriptors = received.collect();
            descriptors.iter().try_for_each(platform::adopt)?;
        }
    }
    inbox.buffer().extend_from_slice(&chunk[..count]);
    Ok(count)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn frames_survive_any_split(messages: Vec<String>, step in 1usize..64) {
            let mut wire = Vec::new();
            for message in &messages {
                encode(message, &mut wire).unwrap();
            }
            let (mut inbox, mut received) = (Inbox::default(), Vec::new());
            for piece in wire.chunks(step) {
                inbox.buffer().extend_from_slice(piece);
                while let Some(message) = inbox.take::<String>().unwrap() {
                    received.push(message);
                }
            }
            prop_assert_eq!(received, messages);
        }

        /// Favours small bytes, which are valid tags and lengths, so that decoding gets deep into a message.
        #[test]
        fn fuzz_whatever_decodes_encodes_again(body in prop::collection::vec(prop_oneof![4 => 0u8..16, 1 => any::<u8>()], 0..64)) {
            let mut inbox = Inbox::default();
            let frame = [&(body.len() as u32).to_le_bytes()[..], &body].concat();
            inbox.buffer().extend(frame.repeat(2));
            if let Ok(message) = inbox.take::<crate::FromSandbox>() {
                prop_assert!(encode(&message.unwrap(), &mut Vec::new()).is_ok());
            }
            if let Ok(request) = inbox.take::<crate::ActivityRequest>() {
                prop_assert!(encode(&request.unwrap(), &mut Vec::new()).is_ok());
            }
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_prefix_alone() {
        let mut inbox = Inbox::default();
        inbox.buffer().extend_from_slice(&u32::MAX.to_le_bytes());
        assert!(matches!(inbox.take::<String>(), Err(FrameError::TooLarge(_))));
    }
}
