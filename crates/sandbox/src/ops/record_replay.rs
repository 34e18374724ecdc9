//! Time and randomness while a call is recorded or replayed. The JavaScript half is `runtime-js/src/record-replay.ts`.

use std::sync::atomic::{AtomicU64, Ordering};

use deno_core::{JsRuntime, op2, v8};
use deno_error::JsErrorBox;
use sha2::{Digest, Sha256};
use toolhost_protocol::{FixedInputs, Reply, Request};

use super::js_error;
use crate::link;
use crate::process_state::try_process_state;

/// Sets the time zone to the one that the call was recorded in.
pub fn set_time_zone(runtime: &mut JsRuntime, settings: &FixedInputs) {
    let zone = Some(settings.time_zone.as_str()).filter(|zone| !zone.is_empty() && !zone.contains('\0'));
    // SAFETY: no tool's code has run yet, and V8's idle worker threads do not read the environment.
    unsafe { std::env::set_var("TZ", zone.unwrap_or("UTC")) };
    runtime.v8_isolate().date_time_configuration_change_notification(v8::TimeZoneDetection::Redetect);
}

/// Milliseconds since the call began.
#[op2(fast)]
pub fn op_toolhost_recorded_clock() -> Result<f64, JsErrorBox> {
    match link::ask_blocking(Request::Clock, &[]) {
        Ok(Reply::Milliseconds(elapsed)) => Ok(elapsed as f64),
        other => Err(js_error(other.err().unwrap_or_else(link::unexpected))),
    }
}

/// Fills `bytes` with random data. Also replaces `op_node_fill_random`.
#[op2(fast)]
pub fn op_toolhost_fill_random(#[buffer] bytes: &mut [u8]) {
    fill(bytes);
}

/// Replaces `op_node_random_int`. Node limits the range to 48 bits, so the modulo bias of 128 random bits is
/// negligible.
#[op2(fast)]
#[number]
pub fn op_random_integer(#[number] least: i64, #[number] beyond: i64) -> i64 {
    let mut bytes = [0; 16];
    fill(&mut bytes);
    least + (u128::from_le_bytes(bytes) % u128::from(beyond.abs_diff(least).max(1))) as i64
}

/// Random bytes, derived from the seed while recording or replaying. Recorded cases depend on the derivation, so it
/// must never change.
fn fill(bytes: &mut [u8]) {
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    let Some(settings) = try_process_state().and_then(|process| process.record_replay.as_ref()) else {
        return rand::fill(bytes);
    };
    for chunk in bytes.chunks_mut(32) {
        let block =
            Sha256::new_with_prefix(&settings.seed).chain_update(BLOCKS.fetch_add(1, Ordering::Relaxed).to_le_bytes());
        chunk.copy_from_slice(&block.finalize()[..chunk.len()]);
    }
}
