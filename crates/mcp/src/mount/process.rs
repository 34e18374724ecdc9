//! A stdio server's program, with what it prints going to its log.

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

/// For each step of ending: after its input is closed, and after SIGTERM.
const TIME_TO_END: Duration = Duration::from_millis(500);

/// Dropping it kills the program and all that it started.
pub struct Process {
    running: Arc<ServerProcess>,
    /// How it ended, set once all that it printed is in the log.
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
        log.forget_last_words();
        let (awaited, copied) = (running.clone(), log.clone());
        let waiting = AbortOnDropHandle::new(tokio::spawn(async move {
            report.send_replace(Some(tokio::join!(awaited.wait(), copied.copy(errors)).0));
        }));
        Ok((Self { running, ending, log: log.clone(), _waiting: waiting }, transport))
    }

    /// Says how it ended if it has, since that is the cause of `symptom`, and what it last printed.
    pub async fn explain(&self, symptom: String) -> String {
        self.ending().await.unwrap_or(symptom) + &self.log.last_words()
    }

    /// Its input must have been closed, which is how MCP asks a server to end.
    pub async fn end(&self) {
        if self.ending().await.is_none() {
            self.running.terminate();
            self.ending().await;
        }
        self.running.finish().await;
    }

    async fn ending(&self) -> Option<String> {
        timeout(TIME_TO_END, self.ending.clone().wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }
}
