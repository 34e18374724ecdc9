//! Keeps the end of a confined program's error output as it passes, to explain a failure.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::fstat;
use rustix::io::Errno;
use tokio::sync::oneshot;

const TAIL_BYTES: usize = 8 * 1024;

pub struct Tap {
    tail: Arc<Mutex<Vec<u8>>>,
    closed: oneshot::Receiver<()>,
}

impl Tap {
    /// Puts a pipe in place of standard error, unless that shares a pipe with the output, whose order must hold.
    pub fn insert([_, stdout, stderr]: &mut [OwnedFd; 3]) -> io::Result<Option<Self>> {
        let identity = |file: &OwnedFd| fstat(file).map(|status| (status.st_dev, status.st_ino));
        if identity(stdout)? == identity(stderr)? {
            return Ok(None);
        }
        let (mut source, theirs) = io::pipe()?;
        let sink = File::from(std::mem::replace(stderr, theirs.into()));
        let (tail, (open, closed)) = (Arc::<Mutex<Vec<u8>>>::default(), oneshot::channel::<()>());
        let tap = Self { tail: tail.clone(), closed };
        // A thread, because the sink is the tool's and we may not make it non-blocking.
        std::thread::Builder::new().stack_size(128 * 1024).spawn(move || {
            let (_open, mut chunk) = (open, [0; 16 * 1024]);
            while let Ok(count @ 1..) = source.read(&mut chunk) {
                let mut tail = tail.lock();
                tail.extend(&chunk[..count]);
                let excess = tail.len().saturating_sub(TAIL_BYTES);
                tail.drain(..excess);
                drop(tail);
                if write_all(&sink, &chunk[..count]).is_err() {
                    break;
                }
            }
        })?;
        Ok(Some(tap))
    }

    /// The last of the text, once what an ended program wrote has been passed on. Something in the background may
    /// hold the pipe open long after that, hence `patience`.
    pub async fn tail(self, patience: Duration) -> String {
        let _ = tokio::time::timeout(patience, self.closed).await;
        String::from_utf8_lossy(&self.tail.lock()).into_owned()
    }
}

fn write_all(sink: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(sink, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(sink, PollFlags::OUT)], None)),
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
