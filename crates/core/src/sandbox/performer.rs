//! [`Performer`], the last step of an effect, which carries it out. Recording and replaying each have their own.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::value::RawValue;
use toolhost_protocol::{Answer, Fault, Request, Start};

use super::{Pool, Sandbox, StartError};
use crate::call::{CallError, Output};
use crate::fetch::{self, FetchError};
use crate::permission::{Access, CallState};
use crate::unit::Unit;

/// A hook's replacement for the arguments or the result, or none. An error refuses the call.
pub type HookOutcome = Result<Option<Box<RawValue>>, Fault>;

/// Carries out a call's effects. The default methods do so for real. A `real` future runs only if it is awaited.
pub trait Performer: Send + Sync + 'static {
    /// Whether effects happen. If not, a call needs no consent and leaves no audit record.
    fn has_effects(&self) -> bool {
        true
    }

    /// Whether the result is compared with another run's, and so must be the tool's own.
    fn compares_results(&self) -> bool {
        false
    }

    /// A sandbox for this call alone, or `None` to use `unit`'s shared one.
    fn own_sandbox(self: Arc<Self>, _pool: &Arc<Pool>, _unit: &Arc<Unit>) -> Option<Result<Arc<Sandbox>, StartError>> {
        None
    }

    /// Edits the start message of a new sandbox.
    fn prepare(&self, _start: &mut Start) {}

    /// The access to use now, for a sandbox that runs a server's script and so has no calls of its own.
    fn access(&self) -> Option<Arc<Access>> {
        None
    }

    /// A value for `LC_ALL`, where a sandbox must not have the host's.
    fn locale(&self) -> Option<&str> {
        None
    }

    /// The call's number and session, as the tool sees them.
    fn identity<'a>(&'a self, call_state: &'a CallState) -> (u32, &'a str) {
        (call_state.number as u32, call_state.caller.session().json())
    }

    /// Any request of a sandbox other than a fetch.
    fn answer(
        self: Arc<Self>,
        from: Requester,
        request: Request,
        descriptors: Vec<OwnedFd>,
    ) -> BoxFuture<'static, Answer> {
        Box::pin(async move { from.perform(request, descriptors).await })
    }

    fn fetch(
        self: Arc<Self>,
        access: &Access,
        request: fetch::Request,
    ) -> BoxFuture<'_, Result<fetch::Response, Fault>> {
        Box::pin(async { access.fetch(request).await.map_err(FetchError::into_fault) })
    }

    /// A mounted or Rust tool, as a whole.
    fn run_tool<'a>(
        &'a self,
        _call_state: &'a CallState,
        _input: &'a RawValue,
        real: BoxFuture<'a, Result<Output, CallError>>,
    ) -> BoxFuture<'a, Result<Output, CallError>> {
        real
    }

    fn run_command_hook<'a>(
        &'a self,
        _call_state: &'a CallState,
        _command: &'a str,
        real: BoxFuture<'a, HookOutcome>,
    ) -> BoxFuture<'a, HookOutcome> {
        real
    }
}

/// Does everything for real.
pub struct Live;

impl Performer for Live {}

impl Sandbox {
    /// Waits for the process to end, and says why it did.
    pub async fn ended(&self) -> String {
        self.stopped.cancelled().await;
        self.state.lock().exit_reason.clone().unwrap_or_default()
    }
}

/// The sandbox that made a request, and the call that it is for.
pub struct Requester {
    pub(super) sandbox: Arc<Sandbox>,
    pub access: Arc<Access>,
}
