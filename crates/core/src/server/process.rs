//! A server's running program, whichever way it was started.

use std::sync::Arc;

use toolhost_confine::{Child, Signaller};

use super::ServerCalls;
use crate::call::CallError;
use crate::sandbox::Sandbox;
use crate::temp::TempFolder;

/// Dropping it kills the program and all that it started.
pub struct ServerProcess {
    kind: Kind,
    calls: Arc<ServerCalls>,
    temp: TempFolder,
}

enum Kind {
    Child { child: tokio::sync::Mutex<Child>, signaller: Signaller },
    Sandboxed(Arc<Sandbox>),
}

impl ServerProcess {
    pub(super) fn child(child: Child, calls: &Arc<ServerCalls>, temp: TempFolder) -> Self {
        let kind = Kind::Child { signaller: child.signaller(), child: child.into() };
        Self { kind, calls: calls.clone(), temp }
    }

    pub(super) fn sandboxed(sandbox: Arc<Sandbox>, calls: &Arc<ServerCalls>, temp: TempFolder) -> Self {
        Self { kind: Kind::Sandboxed(sandbox), calls: calls.clone(), temp }
    }

    /// Waits for the server to end, and describes how it ended.
    pub async fn wait(&self) -> String {
        let quota_mb = || self.calls.services.policy.now().config().limits.temp_mb;
        let ending = match &self.kind {
            Kind::Sandboxed(sandbox) => sandbox.ended().await,
            Kind::Child { child, .. } => tokio::select! {
                exit = async { child.lock().await.wait().await } => match exit.map(|exit| (exit.code, exit.signal)) {
                    Ok((Some(code), _)) => format!("it exited with code {code}"),
                    Ok((_, Some(signal))) => format!("it was ended by signal {signal}"),
                    _ => "it ended".into(),
                },
                () = self.temp.wait_for_overflow(quota_mb) => {
                    format!("its temp folder grew past the limit of {} MB (`limits.tempMb`)", quota_mb())
                }
            },
        };
        // Leftover child processes would hold the server's pipes open, and keep its calls waiting.
        self.kill();
        ending
    }

    /// Call before each request that may change files. A sandbox announces each write itself.
    pub async fn save_open_files(&self) -> Result<(), CallError> {
        let Kind::Child { signaller, .. } = &self.kind else { return Ok(()) };
        let open = signaller.open_for_update();
        if open.is_empty() { Ok(()) } else { self.calls.access().save_open_files(open).await }
    }

    /// Sends SIGTERM. A sandbox takes no signals.
    pub fn terminate(&self) {
        if let Kind::Child { signaller, .. } = &self.kind {
            signaller.signal(libc::SIGTERM);
        }
    }

    /// Kills it, and writes the records of what it did outside calls without their usual delay.
    pub async fn finish(&self) {
        self.kill();
        self.calls.close_records(|_| true).await;
    }

    fn kill(&self) {
        match &self.kind {
            Kind::Child { signaller, .. } => signaller.kill_tree(),
            Kind::Sandboxed(sandbox) => sandbox.kill("it was stopped".into()),
        }
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.kill();
    }
}
