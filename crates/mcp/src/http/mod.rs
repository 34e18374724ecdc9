//! Streamable HTTP: listening, and stopping without losing a request.

mod endpoint;
mod guard;
mod headers;
mod respond;
mod sessions;

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolhost_core::{Host, Level};

use self::endpoint::Endpoint;
pub use self::guard::Guard;
use super::{CANCEL_GRACE_PERIOD, ServeOptions, Server};

/// Longer than load balancers keep an idle connection, so that they are the ones to close it.
const IDLE_LIMIT: Duration = Duration::from_secs(10 * 60);
/// After the listener closes, how long open connections may still start a request. A proxy cannot safely repeat one
/// that it has already sent.
const NEW_REQUEST_GRACE_PERIOD: Duration = Duration::from_millis(500);

/// Who may use an HTTP server.
#[derive(Clone, Default)]
pub struct HttpOptions {
    /// What clients must send as a bearer token. `None` waives it, which only a loopback listener may.
    pub token: Option<String>,
    /// Names that the `Host` header may have, besides loopback and, off loopback, IP addresses.
    pub allowed_hosts: Vec<String>,
}

/// Why an HTTP server did not start.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("{0} is not a loopback address, so the server needs a token")]
    TokenNeeded(std::net::IpAddr),
    #[error("the token must be one or more visible ASCII characters, without spaces")]
    BadToken,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Serves `/mcp` and `/health` until `options.shutdown`, then until running calls have been answered.
pub async fn serve_http(
    host: Host,
    mounts: toolhost_mount::Mounts,
    listener: TcpListener,
    options: ServeOptions,
    http: HttpOptions,
) -> Result<(), HttpError> {
    http.token.iter().for_each(|token| host.masker().add(token));
    let guard = Guard::new(http, listener.local_addr()?.ip())?;
    let server = Server::start(host, mounts, options);
    server.watch_tools();
    let endpoint = Arc::new(Endpoint { server: server.clone(), guard, sessions: Default::default() });
    let (connections, hang_up) = (TaskTracker::new(), CancellationToken::new());
    let _if_dropped = [&server.abort, &hang_up].map(|token| token.clone().drop_guard());
    let adopt = |stream| drop(connections.spawn(serve_connection(endpoint.clone(), stream, hang_up.clone())));

    while let Some(accepted) = server.options.shutdown.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => adopt(stream),
            // Most likely out of descriptors, which closing connections will give back.
            Err(error) => {
                server.host.log(Level::Warn, "toolhost", &format!("cannot accept a connection: {error}"));
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    // Closing the listener would reset the connections that the kernel has already accepted.
    let listener = listener.into_std()?;
    let waiting: Vec<_> = listener.incoming().map_while(Result::ok).collect();
    drop(listener);
    waiting
        .into_iter()
        .filter_map(|stream| stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)).ok())
        .for_each(adopt);

    connections.close();
    tokio::time::timeout(NEW_REQUEST_GRACE_PERIOD, connections.wait()).await.ok();
    hang_up.cancel();
    // A connection may still be uploading a request, and a call may have outlived its connection.
    server.drain(connections.wait(), std::future::pending()).await;
    tokio::time::timeout(CANCEL_GRACE_PERIOD, connections.wait()).await.ok();
    Ok(())
}

async fn serve_connection(endpoint: Arc<Endpoint>, stream: TcpStream, hang_up: CancellationToken) {
    stream.set_nodelay(true).ok();
    crate::platform::close_when_stalled(&stream);
    let service = hyper::service::service_fn(|request| async { Ok::<_, Infallible>(endpoint.handle(request).await) });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if hang_up.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
