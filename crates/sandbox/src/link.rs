//! The sandbox's connection to the host: the main socket and the blocking one.
//!
//! Global, because Deno's file system and permission hooks are called without any state of ours.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use toolhost_protocol::{ActivityId, ActivityRequest, Answer, Fault, FrameError, FromSandbox, Inbox, Request};
use toolhost_protocol::{KEPT_BYTES, encode, receive_with_descriptors, send_with_descriptors};

use crate::{activity, workers};

struct Link {
    main: OwnedFd,
    blocking: OwnedFd,
    /// Stays locked for a whole request and answer on the blocking socket.
    answers: Mutex<Inbox>,
    waiting: Mutex<Waiting>,
}

/// The asynchronous requests that the host has not answered yet.
#[derive(Default)]
struct Waiting {
    last_number: u32,
    by_number: HashMap<u32, oneshot::Sender<Answer>>,
}

static LINK: OnceLock<Link> = OnceLock::new();
/// Apart from the link, since the dummy calls that warm up a snapshot have no host.
static OUTBOX: Mutex<Vec<u8>> = Mutex::new(Vec::new());

fn link() -> &'static Link {
    LINK.get().expect("boot opens the link first")
}

pub fn open(main: OwnedFd, blocking: OwnedFd) {
    let (answers, waiting) = Default::default();
    LINK.get_or_init(|| Link { main, blocking, answers, waiting });
}

/// The main socket, then the blocking one.
pub fn sockets() -> [BorrowedFd<'static>; 2] {
    [link().main.as_fd(), link().blocking.as_fd()]
}

/// Queues a message for the next [`flush`], so that one write carries a whole turn's results.
pub fn try_send(message: &FromSandbox) -> Result<(), FrameError> {
    encode(message, &mut OUTBOX.lock())?;
    // A worker flushes for itself, because the main thread may not run again until the worker is done.
    if workers::is_worker() {
        flush();
    }
    Ok(())
}

/// [`try_send`] for a message that may be dropped if it is absurdly large.
pub fn send(message: &FromSandbox) {
    try_send(message).ok();
}

/// Sends at once, in case the code that follows never yields.
pub fn send_now(message: &FromSandbox) {
    send(message);
    flush();
}

pub fn discard_unsent() {
    OUTBOX.lock().clear();
}

pub fn flush() {
    let mut outbox = OUTBOX.lock();
    if send_with_descriptors(&link().main, &outbox, &[]).is_err() {
        exit();
    }
    outbox.clear();
    outbox.shrink_to(KEPT_BYTES);
}

/// Asks the host and blocks the whole sandbox until it answers.
pub fn ask_blocking(request: Request, descriptors: &[BorrowedFd]) -> Answer {
    refuse_if_terminated()?;
    flush();
    let mut frame = Vec::new();
    encode(&ActivityRequest { activity: activity::current(), request }, &mut frame).map_err(too_large)?;
    let mut answers = link().answers.lock();
    let mut exchange = || -> io::Result<Answer> {
        send_with_descriptors(&link().blocking, &frame, descriptors)?;
        while receive_with_descriptors(&link().blocking, &mut answers, &mut Vec::new())? > 0 {
            if let Some(answer) = answers.take().map_err(io::Error::other)? {
                return Ok(answer);
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    };
    exchange().unwrap_or_else(|_| exit())
}

/// Asks the host while other calls go on. An `activity` of zero means the current one.
pub fn ask(activity: ActivityId, request: Request) -> impl Future<Output = Answer> {
    let activity = if activity == 0 { activity::current() } else { activity };
    let (sender, receiver) = oneshot::channel();
    let mut waiting = link().waiting.lock();
    waiting.last_number = waiting.last_number.checked_add(1).unwrap_or(1);
    let number = waiting.last_number;
    let message = FromSandbox::Request(number, ActivityRequest { activity, request });
    let sent = refuse_if_terminated().and_then(|()| try_send(&message).map_err(too_large));
    if sent.is_ok() {
        waiting.by_number.insert(number, sender);
    }
    async move {
        sent?;
        receiver.await.unwrap_or_else(|_| exit())
    }
}

/// Sends a request that gets no answer.
pub fn tell(request: Request) {
    send(&FromSandbox::Request(0, ActivityRequest { activity: 0, request }));
}

/// Passes the host's answer to the [`ask`] that waits for it.
pub fn deliver(number: u32, answer: Answer) {
    if let Some(sender) = link().waiting.lock().by_number.remove(&number) {
        sender.send(answer).ok();
    }
}

/// Sends `reason` to the host, then exits.
pub fn die(reason: &str) -> ! {
    send_now(&FromSandbox::Exiting(reason));
    exit()
}

/// Skips destructors: tearing V8 down takes longer than most calls.
pub fn exit() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}

/// The error for a reply of the wrong kind, which only a bug in the host can cause.
pub fn unexpected() -> Fault {
    Fault::Failed("the host gave an answer of the wrong kind".into())
}

pub fn io_error(fault: Fault) -> io::Error {
    fault.into()
}

fn refuse_if_terminated() -> Result<(), Fault> {
    if workers::is_terminated() { Err(Fault::Failed("the worker was terminated".into())) } else { Ok(()) }
}

fn too_large(error: FrameError) -> Fault {
    Fault::Failed(error.to_string())
}
