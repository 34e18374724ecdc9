//! Runs a stdio server's process, and copies its standard error to its log.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolhost_core::server::{LaunchError, ServerCommand, ServerProcess, ServerProgram};

use super::log::ServerLog;
use super::wire::StdioTransport;

/// How long to wait for the process to exit after its input is closed, and again after SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);

/// A running server process. Dropping this kills the process and all that it started.
pub struct Process {
    pub running: Arc<ServerProcess>,
    /// How the process ended. Set once all of its output is in the log.
    ending: watch::Receiver<Option<String>>,
    log: Arc<ServerLog>,
    _waiting: AbortOnDropHandle<()>,
}

impl Process {
    pub async fn start(
        program: &ServerProgram,
        command: ServerCommand,
        log: &Arc<ServerLog>,
    ) -> Result<(Self, StdioTransport), LaunchError> {
        let (running, [input, output, errors]) = program.start(command).await?;
        let connect = || -> io::Result<_> {
            let transport =
                StdioTransport::new(pipe::Receiver::from_owned_fd(output)?, pipe::Sender::from_owned_fd(input)?);
            Ok((transport, pipe::Receiver::from_owned_fd(errors)?))
        };
        let ((transport, errors), running, (report, ending)) = (connect()?, Arc::new(running), watch::channel(None));
        log.clear_tail();
        let (awaited, copied) = (running.clone(), log.clone());
        let waiting = AbortOnDropHandle::new(tokio::spawn(async move {
            report.send_replace(Some(tokio::join!(awaited.wait(), copied.copy(errors)).0));
        }));
        Ok((Self { running, ending, log: log.clone(), _waiting: waiting }, transport))
    }

    /// Describes a failure: how the process ended, or `symptom` if it is still running, followed by its last output.
    pub async fn explain(&self, symptom: String) -> String {
        self.ending().await.unwrap_or(symptom) + &self.log.tail()
    }

    /// Waits for the process to exit, and terminates it if it does not. Close its input first, which is how MCP asks a
    /// server to exit.
    pub async fn end(&self) {
        if self.ending().await.is_none() {
            self.running.terminate();
            self.ending().await;
        }
        self.running.finish().await;
    }

    async fn ending(&self) -> Option<String> {
        timeout(EXIT_TIMEOUT, self.ending.clone().wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }
}
