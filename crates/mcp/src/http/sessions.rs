//! Sessions, for the revisions that have a handshake.
//!
//! A session's id encodes the client's profile, so another replica, or this one after a restart, can resume the
//! session. The id needs no signature: a client could claim the same things in a handshake of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::client::{Profile, known_version};
use crate::connection::Connection;

const FORMAT: &str = "v1.";
/// Past this, idle sessions are evicted, oldest first. An evicted session is rebuilt from its id if its client returns.
const MAX_SESSIONS: usize = 4096;
const MAX_ID_BYTES: usize = 1024;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Session>>);

struct Session {
    /// `None` once the client has ended it.
    connection: Option<Arc<Connection>>,
    /// Ends its stream of notifications.
    stream: CancellationToken,
    last_used: Instant,
}

pub fn new_id(profile: &Profile) -> String {
    format!("{FORMAT}{}.{}", crate::random_id(), BASE64.encode(serde_json::json!(profile).to_string()))
}

fn profile_in(id: &str) -> Option<Profile> {
    let (_, encoded) = id.strip_prefix(FORMAT).filter(|_| id.len() <= MAX_ID_BYTES)?.split_once('.')?;
    let profile: Profile = serde_json::from_slice(&BASE64.decode(encoded).ok()?).ok()?;
    known_version(profile.version.as_str()).is_some_and(|version| version.has_initialize()).then_some(profile)
}

impl Sessions {
    pub fn find(&self, id: &str) -> Option<Arc<Connection>> {
        let mut sessions = self.0.lock();
        if let Some(session) = sessions.get_mut(id) {
            session.last_used = Instant::now();
            return session.connection.clone();
        }
        let connection = Arc::new(Connection::of(profile_in(id)?));
        if sessions.len() >= MAX_SESSIONS {
            let is_idle = |session: &Session| {
                session.connection.as_ref().is_none_or(|connection| Arc::strong_count(connection) == 1)
            };
            let oldest =
                sessions.iter().filter(|(_, session)| is_idle(session)).min_by_key(|(_, session)| session.last_used);
            oldest.map(|(id, _)| id.clone()).and_then(|id| sessions.remove(&id));
        }
        sessions.insert(
            id.into(),
            Session {
                connection: Some(connection.clone()),
                stream: CancellationToken::new(),
                last_used: Instant::now(),
            },
        );
        Some(connection)
    }

    /// Ends the session's current stream, since a notification may be sent on only one. Returns the token that ends the
    /// new stream.
    pub fn replace_stream(&self, id: &str) -> CancellationToken {
        let next = CancellationToken::new();
        if let Some(session) = self.0.lock().get_mut(id) {
            std::mem::replace(&mut session.stream, next.clone()).cancel();
        }
        next
    }

    pub fn end(&self, id: &str) {
        if let Some(session) = self.0.lock().get_mut(id) {
            session.stream.cancel();
            session.connection.take().iter().for_each(|connection| connection.close());
        }
    }
}
