//! Attributes a mounted server's effects to calls. One process serves every call, and does not say which it is working
//! on.
//!
//! Invariant: an effect goes in a call's record only while that call is the server's only one. Any other effect gets a
//! record under the server's name.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::value::RawValue;
use toolhost_policy::{Grants, Source};

use crate::call::Call;
use crate::caller::Caller;
use crate::context::Context;
use crate::permission::{Access, CallState, Instance, Mode};
use crate::registry::Registry;
use crate::services::Services;
use crate::unit::{Member, Unit};

/// How long a server's effects between calls are collected into one audit record.
const RECORD_PERIOD: Duration = Duration::from_millis(250);

/// The calls that one mounted server is working on, and the audit records for its other effects.
pub struct ServerCalls {
    pub(super) services: Arc<Services>,
    name: String,
    registry: Weak<Registry>,
    /// Needed because a confined program's effects arrive on the supervisor's threads, outside the runtime.
    runtime: tokio::runtime::Handle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    running: Vec<Arc<Access>>,
    /// For effects between calls, or while several overlap.
    shared: Option<Arc<Access>>,
    /// The records that have not been written to the audit log yet.
    open_records: Vec<Arc<CallState>>,
    /// While the server starts, the records of all that it does.
    during_start: Option<Vec<Arc<CallState>>>,
}

/// Attributes the server's effects to a call until it is dropped.
pub struct AttachedCall {
    calls: Arc<ServerCalls>,
    access: Arc<Access>,
    /// This is not a tool call, so the pipeline will not write its audit record.
    is_own: bool,
}

impl ServerCalls {
    pub(crate) fn new(services: &Arc<Services>, registry: &Arc<Registry>, name: &str) -> Arc<Self> {
        let (services, registry, runtime) =
            (services.clone(), Arc::downgrade(registry), tokio::runtime::Handle::current());
        Arc::new(Self { services, name: name.into(), registry, runtime, state: Mutex::default() })
    }

    /// Attributes the server's effects to `call`, whose caller answers its prompts.
    pub fn attach_call(self: &Arc<Self>, call: &Context) -> AttachedCall {
        // Never roll back: the server keeps running, and its memory may depend on what it has written.
        call.0.call_state.keep_changes();
        self.add(call.0.clone(), false)
    }

    /// Sends the server's prompts to `caller` outside any tool call, such as while the server starts.
    pub fn attach_caller(self: &Arc<Self>, caller: Arc<dyn Caller>) -> AttachedCall {
        let access = self.open_record(&mut self.state.lock(), Some(caller), &Arc::default());
        self.add(access, true)
    }

    fn add(self: &Arc<Self>, access: Arc<Access>, is_own: bool) -> AttachedCall {
        let state = &mut *self.state.lock();
        // Overlapping calls keep their shared record, unless the new call is from another session.
        if state.running.len() < 2 || !is_one_session(state.running.iter().chain([&access])) {
            self.close_soon(state.shared.take());
        }
        state.running.push(access.clone());
        AttachedCall { calls: self.clone(), access, is_own }
    }

    /// What the server may do at this moment.
    pub(super) fn access(self: &Arc<Self>) -> Arc<Access> {
        let state = &mut *self.state.lock();
        let access = match (&state.running[..], &state.shared) {
            ([only], _) => only.clone(),
            (_, Some(shared)) => shared.clone(),
            (running, None) => {
                // One session's user must not be asked about what another session's call needs.
                let newest = running.last().filter(|_| is_one_session(running.iter())).cloned();
                let caller = newest.as_ref().map(|newest| newest.call_state.caller.clone());
                let shared =
                    self.open_record(state, caller, &newest.map(|newest| newest.instance.clone()).unwrap_or_default());
                if state.running.is_empty() {
                    self.close_soon(Some(shared.clone()));
                }
                state.shared.insert(shared).clone()
            }
        };
        if let Some(records) = &mut state.during_start
            && !records.iter().any(|known| Arc::ptr_eq(known, &access.call_state))
        {
            records.push(access.call_state.clone());
        }
        access
    }

    fn open_record(&self, state: &mut State, caller: Option<Arc<dyn Caller>>, instance: &Arc<Instance>) -> Arc<Access> {
        let mode = if caller.is_some() { Mode::Calling } else { Mode::Background };
        let call = Call::new(&self.name, RawValue::NULL.to_owned(), caller.unwrap_or(self.services.session.clone()));
        let call_state = Arc::new(CallState::new(&self.services, call, None, Instant::now()));
        state.open_records.push(call_state.clone());
        Access::new(&call_state, &self.unit(), instance, mode, Grants::default())
    }

    fn close_soon(self: &Arc<Self>, access: Option<Arc<Access>>) {
        let (Some(access), calls) = (access, self.clone()) else { return };
        self.runtime.spawn(async move {
            tokio::time::sleep(RECORD_PERIOD).await;
            calls.state.lock().shared.take_if(|shared| Arc::ptr_eq(shared, &access));
            // An effect that was allowed a moment ago may not have happened yet, and a question may still be open.
            tokio::time::sleep(RECORD_PERIOD).await;
            while Arc::strong_count(&access) > 1 {
                tokio::time::sleep(RECORD_PERIOD).await;
            }
            calls.close_records(|call_state| Arc::ptr_eq(call_state, &access.call_state)).await;
        });
    }

    pub(super) async fn close_records(&self, is_done: impl Fn(&Arc<CallState>) -> bool) {
        let done: Vec<_> = self.state.lock().open_records.extract_if(.., |call_state| is_done(call_state)).collect();
        for call_state in done {
            call_state.close_unattended().await;
        }
    }

    /// The server under the policy as it is now. Its name counts as a tool's, so that refusals name the server.
    pub(super) fn unit(&self) -> Arc<Unit> {
        let (source, policy) = (Source::Server(self.name.clone()), self.services.policy.now());
        let state = self.registry.upgrade().map(|registry| registry.state());
        let known = state.iter().flat_map(|state| &state.tools).filter(|(_, tool)| tool.source == source);
        let tools: Vec<_> = [&self.name].into_iter().chain(known.map(|(name, _)| name)).cloned().collect();
        let (grants, all_code) = (policy.grants(&source, &tools), state.map(|state| state.all_code.clone()));
        let member = Member::new(source, format!("server:{}", self.name), tools);
        Arc::new(Unit::new(self.services.session.id(), &policy, vec![member], grants, &all_code.unwrap_or_default()))
    }

    /// Starts collecting refusals for [`Self::end_start`]. Call it before starting the server.
    pub fn begin_start(&self) {
        self.state.lock().during_start = Some(Vec::new());
    }

    /// The first undecided refusal during the server's start, with its remedy.
    pub fn end_start(&self) -> Option<String> {
        let records = self.state.lock().during_start.take()?;
        records.iter().find_map(|call_state| call_state.undecided())
    }

    /// Completes after `limit`, not counting the time that a person is being asked about the server.
    pub async fn time_passes(&self, limit: Duration) {
        let instance = self.state.lock().running.last().map(|access| access.instance.clone());
        instance.unwrap_or_default().clock.sleep(limit).await;
    }
}

impl Drop for AttachedCall {
    fn drop(&mut self) {
        let state = &mut *self.calls.state.lock();
        // Any of the calls may be the one that was refused.
        state.shared.iter().for_each(|shared| shared.call_state.pass_refusal_to(&self.access.call_state));
        state.running.retain(|other| !Arc::ptr_eq(other, &self.access));
        if state.running.len() < 2 {
            let shared = state.shared.take();
            shared
                .iter()
                .zip(&state.running)
                .for_each(|(shared, last)| shared.call_state.pass_refusal_to(&last.call_state));
            self.calls.close_soon(shared);
        }
        self.calls.close_soon(self.is_own.then(|| self.access.clone()));
    }
}

fn is_one_session<'a>(mut calls: impl Iterator<Item = &'a Arc<Access>>) -> bool {
    let first = calls.next().map(|access| access.call_state.caller.session().id());
    calls.all(|access| Some(access.call_state.caller.session().id()) == first)
}
