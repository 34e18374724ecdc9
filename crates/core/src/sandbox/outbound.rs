//! Writes the messages that are queued for a sandbox to its socket.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use toolhost_protocol::KEPT_BYTES;

use super::Sandbox;
use super::socket::Socket;
use crate::platform::Staging;

/// Below this, the extra system calls of [`Staging`] cost more than it saves.
const MIN_STAGED_BYTES: usize = 256 << 10;
/// The memory that a large message took is kept for the next one this long.
const KEPT_FOR: Duration = Duration::from_secs(5);

pub async fn write_main(sandbox: &Sandbox, socket: &Socket) -> io::Result<()> {
    let (mut batch, mut staging, mut kept_until) = (Vec::new(), Staging::default(), None);
    loop {
        match kept_until {
            None => sandbox.has_outgoing.notified().await,
            Some(time) if timeout_at(time, sandbox.has_outgoing.notified()).await.is_ok() => {}
            Some(_) => {
                (batch, staging, kept_until) = Default::default();
                sandbox.state.lock().outbox.shrink_to_fit();
                continue;
            }
        }
        std::mem::swap(&mut batch, &mut sandbox.state.lock().outbox);
        let mut sent = 0;
        if batch.len() >= MIN_STAGED_BYTES {
            // Whatever staging leaves, or fails to send, is written plainly.
            sent = staging.send(socket.as_fd(), &batch).unwrap_or(0);
            kept_until = Some(Instant::now() + KEPT_FOR);
        }
        socket.write_all(&batch[sent..]).await?;
        batch.clear();
        batch.shrink_to(KEPT_BYTES);
    }
}
