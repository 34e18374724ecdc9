//! Keeps a tool's calls from each putting the same question before they run.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A call that comes later than this after a prompt opened may be the retry of a client that walked away from it.
const TOGETHER: Duration = Duration::from_secs(3);
/// Clients walk away without saying so. A prompt this old no longer speaks for the calls that came with it.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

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
                newest.retain(|_, open| !open.closed.is_cancelled() && now < open.since + TIME_TO_ANSWER);
                match newest.get(tool).filter(|open| arrived < open.since + TOGETHER) {
                    Some(open) => open.clone(),
                    None => {
                        let closed = CancellationToken::new();
                        newest.insert(tool.into(), Open { since: now, closed: closed.clone() });
                        return closed.drop_guard();
                    }
                }
            };
            tokio::time::timeout_at(since + TIME_TO_ANSWER, closed.cancelled()).await.ok();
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
        prompts.age(TOGETHER);
        let retry = prompts.lock("t").now_or_never().expect("it asks for itself");
        let mut sibling = pin!(prompts.lock("t"));
        assert!(sibling.as_mut().now_or_never().is_none() && prompts.lock("other").now_or_never().is_some());
        drop(retry);
        assert!(sibling.now_or_never().is_some());
    }
}
