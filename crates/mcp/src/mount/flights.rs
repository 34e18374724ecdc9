//! The requests that a server is working on, and which of them a message from it belongs to.
//!
//! Invariant: what a server says to one session never reaches another. Where that cannot be told, it reaches nobody.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::{ProgressToken, RequestId};
use tokio::sync::Notify;
use toolhost_core::Context;

/// A server may still speak for a call just after it was cancelled.
const ECHO_LASTS: Duration = Duration::from_secs(5);

/// One request. Those for resources and prompts have no call behind them.
pub struct Flight {
    pub call: Option<Context>,
    /// rmcp chooses these. They are noted as the request goes out, so before any answer can come.
    pub sent_as: OnceLock<(RequestId, Option<ProgressToken>)>,
}

impl Flight {
    fn session(&self) -> Option<&str> {
        Some(self.call.as_ref()?.session().id())
    }
}

#[derive(Default)]
pub struct Flights {
    open: Mutex<Vec<Arc<Flight>>>,
    /// The sessions whose calls were cancelled, and when.
    abandoned: Mutex<Vec<(Option<String>, Instant)>>,
    emptied: Notify,
}

impl Flights {
    pub fn begin(&self, call: Option<&Context>) -> Arc<Flight> {
        let flight = Arc::new(Flight { call: call.cloned(), sent_as: OnceLock::new() });
        self.open.lock().push(flight.clone());
        flight
    }

    pub fn end(&self, flight: &Arc<Flight>, is_answered: bool) {
        if !is_answered {
            let mut abandoned = self.abandoned.lock();
            abandoned.retain(|(session, when)| when.elapsed() < ECHO_LASTS && session.as_deref() != flight.session());
            abandoned.push((flight.session().map(str::to_owned), Instant::now()));
        }
        let mut open = self.open.lock();
        open.retain(|other| !Arc::ptr_eq(other, flight));
        if open.is_empty() {
            self.emptied.notify_waiters();
        }
    }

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
        self.open.lock().iter().find(|flight| flight.sent_as.get().is_some_and(&is_it))?.call.clone()
    }

    /// For a message that names no request: the newest call, if every request that it could be about has one session.
    pub fn only_session(&self) -> Option<Context> {
        let open = self.open.lock();
        let newest = open.last()?;
        let is_settled = |(session, when): &(Option<String>, Instant)| {
            session.as_deref() == newest.session() || when.elapsed() > ECHO_LASTS
        };
        let is_alone = open.iter().all(|flight| flight.session() == newest.session())
            && self.abandoned.lock().iter().all(is_settled);
        newest.call.clone().filter(|_| is_alone)
    }
}
