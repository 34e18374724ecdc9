//! Turns SIGINT and SIGTERM into a cancellation token.

use tokio::signal::unix::{SignalKind, signal};
use toolhost::CancellationToken;

/// Fires at the first signal. Later ones are ignored, so that what was cancelled is still audited.
pub fn cancellation() -> std::io::Result<CancellationToken> {
    listen(|| {})
}

/// Fires at the first signal. A second one ends the process without waiting.
pub fn shutdown() -> std::io::Result<CancellationToken> {
    listen(|| std::process::exit(1))
}

fn listen(on_second: fn()) -> std::io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let token = CancellationToken::new();
    let fired = token.clone();
    tokio::spawn(async move {
        let mut next = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
        next().await;
        fired.cancel();
        next().await;
        on_second();
    });
    Ok(token)
}
