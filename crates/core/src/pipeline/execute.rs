//! The "run" step, in a sandbox or in Rust.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::value::RawValue;
use toolhost_policy::Grants;
use toolhost_protocol::Level;

use super::Run;
use crate::call::{CallError, Output};
use crate::context::Context;
use crate::external::Runner;
use crate::permission::{Access, Mode};
use crate::registry::{Implementation, Tool};
use crate::sandbox::{Ended, Invocation, Live, Loss, Origin, Sandbox, StartError};
use crate::unit::{FileDescription, Unit};

/// Who owns the sandbox that a call runs in.
enum Lease {
    Shared(Origin),
    /// The sandbox ends with the call.
    Throwaway,
    /// The sandbox belongs to the performer, such as a recorder.
    Borrowed,
}

impl Run<'_> {
    pub(super) async fn execute(&self, tool: &Tool, input: &RawValue, once: Grants) -> Result<Output, CallError> {
        let call_state = &self.call_state;
        match &tool.implementation {
            Implementation::File { file, entry } => {
                let invocation = Invocation { file, entry, input: input.get(), only_validate: false };
                self.in_sandbox(&tool.unit, &invocation, once).await
            }
            Implementation::External { runner, definition } => {
                // The host may not see a mounted server's effects, so the call itself counts as one.
                if definition.is_some() {
                    call_state.record_start().await.map_err(|error| CallError::Refused(error.to_string()))?;
                }
                self.performer
                    .run_tool(call_state, input, Box::pin(self.in_host(&**runner, &tool.unit, input, once)))
                    .await
            }
        }
    }

    /// Parses the input with the tool's own schema, and runs nothing else.
    pub(super) async fn validate(&self, tool: &Tool, input: &RawValue) -> Result<(), CallError> {
        let Implementation::File { file, entry } = &tool.implementation else { return Ok(()) };
        let invocation = Invocation { file, entry, input: input.get(), only_validate: true };
        self.in_sandbox(&tool.unit, &invocation, Grants::default()).await.map(drop)
    }

    pub(super) async fn in_sandbox(
        &self,
        unit: &Arc<Unit>,
        call: &Invocation<'_>,
        once: Grants,
    ) -> Result<Output, CallError> {
        let (call_state, mode) = (&self.call_state, if call.only_validate { Mode::Loading } else { Mode::Calling });
        let failed = |error: StartError| CallError::Failed(error.to_string());
        let (mut sandbox, mut lease) = self.lease(unit, mode, &once).map_err(failed)?;
        let mut access = Access::new(call_state, unit, &sandbox.instance, mode, once);
        if mode == Mode::Calling && sandbox.instance.has_undecided() && Box::pin(access.settle_undecided()).await {
            sandbox.retire_as_chosen();
            (sandbox, lease) = self.lease(unit, mode, &access.once()).map_err(failed)?;
            access = Access::new(call_state, unit, &sandbox.instance, mode, access.once());
        }
        unit.waived_at_load().into_iter().for_each(|need| drop(access.go_without(need)));

        let _open_record = sandbox.save_open_files().await?;
        // In this order, a call of a file without state takes no lock here.
        let had_state = call.file.manifest.keeps_state && sandbox.has_been_called();
        if mode == Mode::Calling {
            self.pipeline.pool.take_notice(unit).into_iter().for_each(|notice| call_state.notice(notice));
        }
        let ended = sandbox.call(call, &access);
        match lease {
            Lease::Throwaway => sandbox.retire(),
            // This call may have waited while its code or grants were replaced, and later calls must not inherit them.
            Lease::Shared(Origin::Started) => self.pipeline.registry.reconcile_pool(),
            Lease::Shared(Origin::Running) | Lease::Borrowed => {}
        }
        let is_shared = matches!(lease, Lease::Shared(_));
        if is_shared && mode == Mode::Calling {
            self.report_lost_state(call.file, &sandbox);
        }
        let ended = ended.await;

        if is_shared {
            // Code that was refused may have stored a wrong value. If the call has no result, restart the sandbox, as
            // if the call had never run.
            let has_no_result = call_state.is_stopped() || !matches!(ended, Ok(Ended::Returned(_)));
            let is_tainted = access.was_refused() && (has_no_result || access.was_denied_by_person());
            if is_tainted || access.may_keep_something_allowed_once() {
                sandbox.retire_as_chosen();
            }
            // A call that went wrong tells of the loss itself. Otherwise the file's next call does.
            if (is_tainted || has_no_result) && call.file.manifest.keeps_state && !sandbox.is_usable() {
                self.pipeline.pool.holders.forget(call.file);
                if had_state {
                    let file = call_state.services.project.display_path(&call.file.path);
                    call_state.notice(format!("{file} will be loaded again, and forgets what it kept in memory"));
                }
            }
        }
        match ended? {
            Ended::Returned(output) => Ok(output),
            Ended::Invalid(problems) => {
                Err(CallError::Invalid(format!("invalid arguments for {}: {problems}", call_state.name)))
            }
            Ended::Failed(error) => Err(CallError::Failed(tidy_error(&error, unit))),
        }
    }

    /// A loss that a person brought about goes to the log. Any other goes in the result, since the caller may be relying
    /// on that state.
    fn report_lost_state(&self, file: &FileDescription, sandbox: &Sandbox) {
        const MESSAGE: &str = "was loaded again since its last call, and forgot what it kept in memory";
        let Some(loss) = self.pipeline.pool.holders.note_call(file, &sandbox.holder) else { return };
        let (services, label) = (&self.pipeline.services, self.pipeline.services.project.display_path(&file.path));
        match loss {
            Loss::Expected => drop(services.log(Level::Info, &label, &format!("it {MESSAGE}"), "")),
            Loss::Unexpected => self.call_state.notice(format!("{label} {MESSAGE}")),
        }
    }

    fn lease(&self, unit: &Arc<Unit>, mode: Mode, once: &Grants) -> Result<(Arc<Sandbox>, Lease), StartError> {
        let pool = &self.pipeline.pool;
        // What a file reads while loading stays in its memory, so "once" needs a sandbox that ends with the call.
        let widened = (!once.is_empty()).then(|| Arc::new(unit.under(&unit.policy, once)));
        let widened = widened.filter(|widened| widened.refused_at_load() != unit.refused_at_load());
        let holder = widened.as_ref().unwrap_or(unit);
        let own = (mode == Mode::Calling).then(|| self.performer.clone().own_sandbox(pool, holder)).flatten();
        Ok(match (own, &widened) {
            (Some(own), _) => (own?, Lease::Borrowed),
            (None, Some(widened)) => (pool.start(widened, unit.flavor(), Arc::new(Live))?, Lease::Throwaway),
            (None, None) => pool.sandbox_for(unit).map(|(sandbox, origin)| (sandbox, Lease::Shared(origin)))?,
        })
    }

    async fn in_host(
        &self,
        runner: &dyn Runner,
        unit: &Arc<Unit>,
        input: &RawValue,
        once: Grants,
    ) -> Result<Output, CallError> {
        let access = Access::new(&self.call_state, unit, &Arc::default(), Mode::Calling, once);
        let limit = unit.policy.config().limits.timeout_ms;
        let run = AssertUnwindSafe(runner.run(input, Context(access.clone()))).catch_unwind();
        tokio::select! {
            biased;
            result = run => result.unwrap_or_else(|_| Err(CallError::Failed("the tool panicked".into()))),
            () = self.call_state.cancel.cancelled() => Err(CallError::cancelled()),
            () = access.instance.clock.sleep(Duration::from_millis(limit)) => Err(CallError::timed_out(limit)),
        }
    }
}

/// Rewrites stack frames as paths that an editor can open, and names the memory limit after a failed allocation.
fn tidy_error(text: &str, unit: &Unit) -> String {
    let project = unit.policy.project();
    let tidy_frame = |line: &str| {
        let (before, url) = line.split_once("file://").filter(|_| line.starts_with("    at "))?;
        let path = percent_encoding::percent_decode_str(url).decode_utf8().ok()?;
        Some(format!("{before}{}", project.display_path(path.as_ref().as_ref())))
    };
    let mut tidied =
        text.lines().map(|line| tidy_frame(line).unwrap_or_else(|| line.into())).collect::<Vec<_>>().join("\n");
    if text.contains("allocation failed") {
        tidied += &format!("\nThe memory limit is {} MB (`limits.memoryMb`).", unit.policy.config().limits.memory_mb);
    }
    tidied
}
