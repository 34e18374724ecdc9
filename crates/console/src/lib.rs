//! The browser console behind `toolhost dev`: a page, embedded from `ui`, and the JSON API that it uses.
//!
//! Invariant: nothing is served, the page included, to a request without this run's token.

mod access;
mod approvals;
mod assets;
mod audit;
mod calls;
mod changes;
mod events;
mod grants;
mod stored;
mod tab;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;
use toolhost::frontend::Session;
use toolhost::{CancellationToken, Host, manage};

use crate::access::Access;
use crate::stored::Stored;

/// A console that is bound to its port, and ready to serve.
pub struct Console {
    listener: TcpListener,
    app: Arc<App>,
}

/// The state that all request handlers share.
struct App {
    host: Host,
    access: Access,
    session: Session,
    stored: Stored,
    /// The calls and undos that are running.
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Console {
    /// Listens on loopback. Port 0 takes any free one.
    pub async fn bind(host: Host, port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let access = Access::new(listener.local_addr()?);
        let (stored, (tasks, stopping)) = (Stored::read(&host), Default::default());
        let app = App { host, access, session: Session::new("console"), stored, tasks, stopping };
        Ok(Self { listener, app: Arc::new(app) })
    }

    /// The page's address. Whoever has it can call tools and grant permissions.
    pub fn url(&self) -> String {
        self.app.access.url()
    }

    /// An address that leads to the page once. Give this one to a browser on its command line, which others can read.
    pub fn one_time_url(&self) -> String {
        self.app.access.one_time_url()
    }

    /// Serves until `stop`, then cancels the calls that are running and waits for their audit records.
    pub async fn serve(self, stop: CancellationToken) -> io::Result<()> {
        let base = self.app.access.base();
        let routes = Router::new()
            .route(&base, get(assets::page))
            .route(&format!("{base}{{*path}}"), get(assets::file))
            .route(&format!("{base}api/socket"), get(tab::connect))
            .route(&format!("{base}api/audit"), get(audit::read))
            .route(&format!("{base}api/approve"), post(approvals::answer))
            .route(&format!("{base}api/revoke"), post(grants::revoke))
            .route(&format!("{base}api/diff"), get(changes::diff))
            .route(&format!("{base}api/undo"), post(changes::undo))
            .layer(axum::middleware::from_fn_with_state(self.app.clone(), access::admit))
            .with_state(self.app.clone());
        let serving = async {
            let served = stop.run_until_cancelled(axum::serve(self.listener, routes).into_future()).await;
            self.app.stopping.cancel();
            self.app.tasks.close();
            self.app.tasks.wait().await;
            served.unwrap_or(Ok(()))
        };
        tokio::join!(serving, self.app.stored.keep_writing(&self.app.stopping)).0
    }
}

/// Why a request was not carried out, in words for the person.
struct Failure(StatusCode, String);

impl Failure {
    /// The page showed something that has since changed.
    fn gone(message: impl ToString) -> Self {
        Self(StatusCode::CONFLICT, message.to_string())
    }

    fn not_done(error: manage::Error) -> Self {
        if matches!(error, manage::Error::Invalid(_)) { Self::gone(error) } else { error.into() }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
