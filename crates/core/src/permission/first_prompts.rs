//! Lets concurrent calls of one tool share the prompt that comes before they run.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Calls that arrive this soon after a prompt opens share it. A later one may be a retry by a client that abandoned the
/// prompt.
const SHARING_WINDOW: Duration = Duration::from_secs(3);
/// Clients abandon prompts silently, so other calls stop waiting for a prompt of this age.
const MAX_PROMPT_AGE: Duration = Duration::from_secs(10);

/// The prompts that come before calls, by tool.
#[derive(Default)]
pub struct FirstPrompts {
    newest: Mutex<HashMap<String, Open>>,
}

#[derive(Clone)]
struct Open {
    since: Instant,
    closed: CancellationToken,
}

impl FirstPrompts {
    /// Waits for the answer to a prompt that opened just before, if there is one. The guard is held while
    /// asking, and dropping it lets the calls that came meanwhile look at the answer.
    pub async fn lock(&self, tool: &str) -> DropGuard {
        let arrived = Instant::now();
        loop {
            let Open { since, closed } = {
                let (mut newest, now) = (self.newest.lock(), Instant::now());
                newest.retain(|_, open| !open.closed.is_cancelled() && now < open.since + MAX_PROMPT_AGE);
                match newest.get(tool).filter(|open| arrived < open.since + SHARING_WINDOW) {
                    Some(open) => open.clone(),
                    None => {
                        let closed = CancellationToken::new();
                        newest.insert(tool.into(), Open { since: now, closed: closed.clone() });
                        return closed.drop_guard();
                    }
                }
            };
            tokio::time::timeout_at(since + MAX_PROMPT_AGE, closed.cancelled()).await.ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    impl FirstPrompts {
        fn age(&self, by: Duration) {
            self.newest.lock().values_mut().for_each(|open| open.since -= by);
        }
    }

    #[tokio::test]
    async fn a_call_waits_for_a_prompt_that_came_with_it_and_not_for_an_older_one() {
        let prompts = FirstPrompts::default();
        let _abandoned = prompts.lock("t").await;
        prompts.age(SHARING_WINDOW);
        let retry = prompts.lock("t").now_or_never().expect("it asks for itself");
        let mut sibling = pin!(prompts.lock("t"));
        assert!(sibling.as_mut().now_or_never().is_none() && prompts.lock("other").now_or_never().is_some());
        drop(retry);
        assert!(sibling.now_or_never().is_some());
    }
}
