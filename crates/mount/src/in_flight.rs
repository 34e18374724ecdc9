//! Tracks the requests in flight to a server, to match its progress, logs and questions to the right call.
//!
//! Invariant: a server's message for one client session never reaches another. A message that cannot be matched reaches
//! nobody.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::{ProgressToken, RequestId};
use tokio::sync::Notify;
use toolhost_core::Context;

/// How long a server may still send messages about a call after the call was cancelled.
const LATE_MESSAGE_WINDOW: Duration = Duration::from_secs(5);

/// One request in flight. A request for a resource or a prompt has no `call`.
pub struct InFlightRequest {
    pub call: Option<Context>,
    /// The id and progress token that rmcp chose. They are recorded as the request is sent, before any answer can come.
    pub sent_as: OnceLock<(RequestId, Option<ProgressToken>)>,
}

impl InFlightRequest {
    fn session(&self) -> Option<&str> {
        Some(self.call.as_ref()?.session().id())
    }
}

/// The requests in flight on one connection.
#[derive(Default)]
pub struct InFlightRequests {
    open: Mutex<Vec<Arc<InFlightRequest>>>,
    /// The sessions whose calls were cancelled, and when.
    abandoned: Mutex<Vec<(Option<String>, Instant)>>,
    emptied: Notify,
}

impl InFlightRequests {
    pub fn begin(&self, call: Option<&Context>) -> Arc<InFlightRequest> {
        let tracked = Arc::new(InFlightRequest { call: call.cloned(), sent_as: OnceLock::new() });
        self.open.lock().push(tracked.clone());
        tracked
    }

    pub fn end(&self, tracked: &Arc<InFlightRequest>, is_answered: bool) {
        if !is_answered {
            let mut abandoned = self.abandoned.lock();
            abandoned.retain(|(session, when)| {
                when.elapsed() < LATE_MESSAGE_WINDOW && session.as_deref() != tracked.session()
            });
            abandoned.push((tracked.session().map(str::to_owned), Instant::now()));
        }
        let mut open = self.open.lock();
        open.retain(|other| !Arc::ptr_eq(other, tracked));
        if open.is_empty() {
            self.emptied.notify_waiters();
        }
    }

    /// Completes when no request is in flight.
    pub async fn idle(&self) {
        let emptied = self.emptied.notified();
        if !self.open.lock().is_empty() {
            emptied.await;
        }
    }

    pub fn with_token(&self, token: &ProgressToken) -> Option<Context> {
        self.find(|(_, own)| own.as_ref() == Some(token))
    }

    pub fn with_id(&self, id: &RequestId) -> Option<Context> {
        self.find(|(own, _)| own == id)
    }

    fn find(&self, is_it: impl Fn(&(RequestId, Option<ProgressToken>)) -> bool) -> Option<Context> {
        self.open.lock().iter().find(|tracked| tracked.sent_as.get().is_some_and(&is_it))?.call.clone()
    }

    /// The call to give a message that names no request: the newest, provided that all open and recently cancelled
    /// requests are from the same session.
    pub fn unambiguous_call(&self) -> Option<Context> {
        let open = self.open.lock();
        let newest = open.last()?;
        let is_settled = |(session, when): &(Option<String>, Instant)| {
            session.as_deref() == newest.session() || when.elapsed() > LATE_MESSAGE_WINDOW
        };
        let is_alone = open.iter().all(|tracked| tracked.session() == newest.session())
            && self.abandoned.lock().iter().all(is_settled);
        newest.call.clone().filter(|_| is_alone)
    }
}
