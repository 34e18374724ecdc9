//! Replaces Node-API, which loads native add-ons.

use std::cell::RefCell;

// Node's `require` imports the op by name. The sandbox gives it a body that explains the refusal.
deno_core::extension!(deno_napi, ops = [op_napi_open], options = { _loader: Option<DenoRtNativeAddonLoaderRc> }, state = |_state, _options| {});

#[deno_core::op2(fast)]
fn op_napi_open(#[string] _path: &str) {}

#[derive(Clone)]
pub enum DenoRtNativeAddonLoaderRc {}

pub struct NapiState {
    pub ref_tracker: RefCell<RefTracker>,
}

pub struct RefTracker;

impl RefTracker {
    pub fn take_pending(&mut self) -> Vec<Finalizer> {
        Vec::new()
    }
}

pub struct Finalizer {
    pub cb: unsafe fn((), (), ()),
    pub env: (),
    pub data: (),
    pub hint: (),
}
