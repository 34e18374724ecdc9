//! The queue of messages for a client, and the limits on what a client may leave unread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Notify, mpsc};

use super::message::Outgoing;

/// Past this, the server takes no more calls until some replies have been read.
const MAX_UNREAD_REPLY_BYTES: usize = 32 << 20;
/// Past this, an outbox drops progress and log lines.
const MAX_UNREAD_NOTIFICATION_BYTES: usize = 4 << 20;
/// Counted for each reply besides its text, since a full queue also keeps the reply's task alive.
const REPLY_OVERHEAD_BYTES: usize = 4 << 10;
const MAX_QUEUED_MESSAGES: usize = 4096;

/// The size of the messages that have been queued and not yet written.
#[derive(Default)]
pub struct Backlog {
    bytes: AtomicUsize,
    has_shrunk: Notify,
}

/// One message's bytes in a [`Backlog`], released when this is dropped.
pub struct Reservation {
    backlog: Arc<Backlog>,
    bytes: usize,
}

impl Backlog {
    /// Completes once there is room for more replies.
    pub async fn wait_for_room(&self) {
        let is_full = || self.bytes.load(Ordering::SeqCst) >= MAX_UNREAD_REPLY_BYTES;
        while is_full() {
            let has_shrunk = self.has_shrunk.notified();
            if is_full() {
                has_shrunk.await;
            }
        }
    }

    fn reserve(self: &Arc<Self>, bytes: usize) -> Reservation {
        self.bytes.fetch_add(bytes, Ordering::SeqCst);
        Reservation { backlog: self.clone(), bytes }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.backlog.bytes.fetch_sub(self.bytes, Ordering::SeqCst) >= MAX_UNREAD_REPLY_BYTES {
            self.backlog.has_shrunk.notify_waiters();
        }
    }
}

/// The sending end of a client's message queue.
#[derive(Clone)]
pub struct Outbox(Arc<Shared>);

struct Shared {
    queue: mpsc::Sender<Outgoing>,
    replies: Arc<Backlog>,
    notifications: Arc<Backlog>,
}

impl Outbox {
    /// `replies` is shared by all of a server's outboxes.
    pub fn new(replies: &Arc<Backlog>) -> (Self, mpsc::Receiver<Outgoing>) {
        let (queue, messages) = mpsc::channel(MAX_QUEUED_MESSAGES);
        (Self(Arc::new(Shared { queue, replies: replies.clone(), notifications: Arc::default() })), messages)
    }

    /// Queues a message that must arrive, unless the client has gone.
    pub async fn send(&self, mut message: Outgoing) {
        message.reservation = Some(self.0.replies.reserve(message.json.len() + REPLY_OVERHEAD_BYTES));
        self.0.queue.send(message).await.ok();
    }

    /// Queues a notification, or drops it if the client is far behind.
    pub fn send_or_drop(&self, mut message: Outgoing) {
        if self.0.notifications.bytes.load(Ordering::SeqCst) < MAX_UNREAD_NOTIFICATION_BYTES {
            message.reservation = Some(self.0.notifications.reserve(message.json.len()));
            self.0.queue.try_send(message).ok();
        }
    }

    /// Completes when the client has gone.
    pub async fn closed(&self) {
        self.0.queue.closed().await;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn of_size(bytes: usize) -> Outgoing {
        Outgoing::notification("m", &"x".repeat(bytes))
    }

    #[tokio::test]
    async fn unread_replies_take_room_until_they_are_dropped() {
        let backlog = Arc::default();
        let (outbox, mut messages) = Outbox::new(&backlog);
        outbox.send(of_size(MAX_UNREAD_REPLY_BYTES)).await;
        let (mut room, being_written) = (Box::pin(backlog.wait_for_room()), messages.recv().await);
        assert!((&mut room).now_or_never().is_none());
        drop(being_written);
        assert!(room.now_or_never().is_some());
    }

    #[test]
    fn unread_notifications_are_dropped_and_hold_up_no_call() {
        let backlog = Arc::default();
        let (outbox, messages) = Outbox::new(&backlog);
        (0..10).for_each(|_| outbox.send_or_drop(of_size(MAX_UNREAD_NOTIFICATION_BYTES / 2)));
        assert_eq!(messages.len(), 2);
        assert!(backlog.wait_for_room().now_or_never().is_some());
    }
}
