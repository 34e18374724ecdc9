//! A stdio server's program. It has the user's own rights, few of their variables, and does not outlive the host.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolhost_confine::{Invocation, Signaller};
use toolhost_policy::is_harmless_variable;

use super::log::ServerLog;

/// The roots of the hosts that a server was started through, one a line.
const MOUNTED_IN: &str = "TOOLHOST_MOUNTED_IN";
/// For each step of ending: after its input is closed, and after SIGTERM.
const TIME_TO_END: Duration = Duration::from_millis(500);

pub fn invocation(
    root: &Path,
    program: String,
    args: Vec<String>,
    own: Vec<(String, String)>,
    cwd: &Path,
) -> Result<Invocation, String> {
    let (above, root) = (std::env::var(MOUNTED_IN).unwrap_or_default(), format!("{root:?}"));
    if above.lines().any(|outer| outer == root) {
        return Err("it is not started, because this project is mounted inside itself".into());
    }
    let inherited =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let is_passed = |name: &str| is_harmless_variable(name) && name != "PWD" && own.iter().all(|(set, _)| set != name);
    let mut env: Vec<_> = inherited.filter(|(name, _)| is_passed(name)).collect();
    env.extend(own);
    env.push((MOUNTED_IN.into(), format!("{above}{root}\n")));
    Ok(Invocation { program, args, argv0: None, cwd: cwd.into(), env })
}

/// Dropping it kills the program and all that it started.
pub struct Process {
    signaller: Signaller,
    /// How it ended, set once all that it printed is in the log.
    ending: watch::Receiver<Option<String>>,
    log: Arc<ServerLog>,
    _waiting: AbortOnDropHandle<()>,
}

impl Process {
    /// Also gives its standard output and input.
    pub async fn start(
        invocation: Invocation,
        log: &Arc<ServerLog>,
    ) -> Result<(Self, pipe::Receiver, pipe::Sender), String> {
        Self::spawn(invocation, log.clone()).await.map_err(|error| format!("it cannot be started: {error}"))
    }

    async fn spawn(invocation: Invocation, log: Arc<ServerLog>) -> io::Result<(Self, pipe::Receiver, pipe::Sender)> {
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let theirs: [OwnedFd; 3] = [stdin.0.into(), stdout.1.into(), stderr.1.into()];
        let mut child = toolhost_confine::spawn_trusted(invocation, theirs).await?;
        let errors = pipe::Receiver::from_owned_fd(stderr.0.into())?;
        let (signaller, (report, ending)) = (child.signaller(), watch::channel(None));
        log.forget_last_words();
        let copied = log.clone();
        let waiting = AbortOnDropHandle::new(tokio::spawn(async move {
            let ended = async move {
                let exit = child.wait().await.ok();
                // What it left behind would hold its pipes open, and keep its calls waiting.
                drop(child);
                match exit.map(|exit| (exit.code, exit.signal)) {
                    Some((Some(code), _)) => format!("it exited with code {code}"),
                    Some((_, Some(signal))) => format!("it was ended by signal {signal}"),
                    _ => "it ended".into(),
                }
            };
            report.send_replace(Some(tokio::join!(ended, copied.copy(errors)).0));
        }));
        let process = Self { signaller, ending, log, _waiting: waiting };
        Ok((process, pipe::Receiver::from_owned_fd(stdout.0.into())?, pipe::Sender::from_owned_fd(stdin.1.into())?))
    }

    /// Says how it ended if it has, since that is the cause of `symptom`, and what it last printed.
    pub async fn explain(&self, symptom: String) -> String {
        self.ending().await.unwrap_or(symptom) + &self.log.last_words()
    }

    /// Its input must have been closed, which is how MCP asks a server to end.
    pub async fn end(&self) {
        if self.ending().await.is_none() {
            self.signaller.signal(libc::SIGTERM);
            self.ending().await;
        }
        self.signaller.kill_tree();
    }

    async fn ending(&self) -> Option<String> {
        timeout(TIME_TO_END, self.ending.clone().wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }
}
