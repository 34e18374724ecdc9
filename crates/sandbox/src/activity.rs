//! Which call or load the running code belongs to.
//!
//! This routes prompts and audit entries. It is not a boundary: all files in a sandbox hold the same grants.

use std::cell::{Cell, OnceCell};

use deno_core::{JsRuntime, v8};
use toolhost_protocol::ActivityId;

/// The key under which `runtime-js/src/activity.ts` keeps the id in V8's async context.
const CONTEXT_KEY: &str = "toolhost";

thread_local! {
    static ISOLATE: OnceCell<(v8::UnsafeRawIsolatePtr, v8::Global<v8::Context>)> = const { OnceCell::new() };
    static CALLS: Cell<usize> = const { Cell::new(0) };
    static NEWEST_CALL: Cell<ActivityId> = const { Cell::new(0) };
    static LOAD: Cell<Option<ActivityId>> = const { Cell::new(None) };
}

/// `runtime` must live as long as this thread.
pub fn attach(runtime: &mut JsRuntime) {
    // SAFETY: the pointer is only used on this thread, which exits the process without dropping the runtime.
    let pointer = unsafe { runtime.v8_isolate().as_raw_isolate_ptr() };
    ISOLATE.with(|cell| drop(cell.set((pointer, runtime.main_context()))));
}

pub fn call_started(id: ActivityId) {
    CALLS.set(CALLS.get() + 1);
    NEWEST_CALL.set(id);
}

pub fn call_ended() {
    CALLS.set(CALLS.get().saturating_sub(1));
}

/// The driver runs one load at a time.
pub fn set_load(load: Option<ActivityId>) {
    LOAD.set(load);
}

pub fn load() -> Option<ActivityId> {
    LOAD.get()
}

pub fn is_idle() -> bool {
    CALLS.get() == 0 && LOAD.get().is_none()
}

/// Code that has lost track of its call acts for the newest one.
pub fn current() -> ActivityId {
    known().unwrap_or(if CALLS.get() == 0 { 0 } else { NEWEST_CALL.get() })
}

/// Like [`current`], for what must not reach the wrong caller.
pub fn known() -> Option<ActivityId> {
    if CALLS.get() == 0 { LOAD.get() } else { from_async_context().or(LOAD.get()) }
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
