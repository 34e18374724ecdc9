//! Which call or load the running code belongs to.
//!
//! The answer routes prompts and audit entries. It is not a security boundary: all files in a sandbox have the same
//! grants.

use std::cell::OnceCell;

use deno_core::{JsRuntime, v8};
use parking_lot::Mutex;
use toolhost_protocol::ActivityId;

use crate::workers;

/// The key under which `runtime-js/src/activity.ts` keeps the id in V8's async context.
const CONTEXT_KEY: &str = "toolhost";

thread_local! {
    /// Set on the main thread only.
    static ISOLATE: OnceCell<(v8::UnsafeRawIsolatePtr, v8::Global<v8::Context>)> = const { OnceCell::new() };
}

/// The running calls, oldest first.
static CALLS: Mutex<Vec<ActivityId>> = Mutex::new(Vec::new());
static LOAD: Mutex<Option<ActivityId>> = Mutex::new(None);

/// Remembers the main isolate, to read its async context later. `runtime` must live as long as this thread.
pub fn attach(runtime: &mut JsRuntime) {
    // SAFETY: the pointer is only used on this thread, which exits the process without dropping the runtime.
    let pointer = unsafe { runtime.v8_isolate().as_raw_isolate_ptr() };
    ISOLATE.with(|cell| drop(cell.set((pointer, runtime.main_context()))));
}

pub fn call_started(id: ActivityId) {
    CALLS.lock().push(id);
}

pub fn call_ended(id: ActivityId) {
    CALLS.lock().retain(|running| *running != id);
}

/// The driver runs one load at a time.
pub fn set_load(load: Option<ActivityId>) {
    *LOAD.lock() = load;
}

pub fn load() -> Option<ActivityId> {
    *LOAD.lock()
}

pub fn is_idle() -> bool {
    CALLS.lock().is_empty() && load().is_none()
}

/// The activity of the running code. If that is unknown, as in a worker that outlived its call, gives the newest call.
pub fn current() -> ActivityId {
    known().or_else(|| CALLS.lock().last().copied()).unwrap_or(0)
}

/// Like [`current`], but never guesses. Use it for data that must not reach the wrong caller.
pub fn known() -> Option<ActivityId> {
    if CALLS.lock().is_empty() {
        return load();
    }
    from_async_context().or_else(|| workers::owner().filter(|owner| CALLS.lock().contains(owner))).or_else(load)
}

fn from_async_context() -> Option<ActivityId> {
    ISOLATE.with(|cell| {
        let (pointer, context) = cell.get()?;
        // SAFETY: see `attach`. Ops and module hooks run with this isolate entered.
        let mut isolate = unsafe { v8::Isolate::from_raw_isolate_ptr(*pointer) };
        v8::scope_with_context!(scope, &mut isolate, context);
        let values = scope.get_continuation_preserved_embedder_data().try_cast::<v8::Object>().ok()?;
        let key = v8::String::new(scope, CONTEXT_KEY)?;
        Some(values.get(scope, key.into())?.try_cast::<v8::Uint32>().ok()?.value())
    })
}
