//! Brotli and zstd decoders for `node:zlib`. Deno's own give a partial result for data that is damaged or cut short.
//! The JavaScript half is `runtime-js/src/node/decoders.ts`.

use std::cell::RefCell;

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use deno_core::{GarbageCollected, op2, v8};
use deno_error::JsErrorBox;
use serde::Serialize;
use zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer};

type Brotli = BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>;

pub struct Decoder(RefCell<Codec>);

enum Codec {
    Brotli(Box<Brotli>),
    Zstd { context: DCtx<'static>, is_between_frames: bool },
}

// SAFETY: it holds nothing of V8's.
unsafe impl GarbageCollected for Decoder {
    fn trace(&self, _: &mut v8::cppgc::Visitor) {}

    fn get_name(&self) -> &'static std::ffi::CStr {
        c"Decoder"
    }
}

/// What one step of decoding did.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    read: usize,
    written: usize,
    /// Whether the data may end here.
    is_complete: bool,
    /// The message, number and code of Node's error.
    error: Option<(String, i32, String)>,
}

#[op2]
#[cppgc]
pub fn op_toolhost_brotli_decoder(large_window: bool) -> Decoder {
    let new = if large_window { Brotli::new } else { Brotli::new_strict };
    Decoder(Codec::Brotli(Box::new(new(Default::default(), Default::default(), Default::default()))).into())
}

/// A `window_log_max` of zero means the default.
#[op2]
#[cppgc]
pub fn op_toolhost_zstd_decoder(#[smi] window_log_max: u32) -> Result<Decoder, JsErrorBox> {
    let mut context = DCtx::create();
    let set = context.set_parameter(DParameter::WindowLogMax(window_log_max));
    set.map_err(|code| JsErrorBox::range_error(zstd_safe::get_error_name(code)))?;
    Ok(Decoder(Codec::Zstd { context, is_between_frames: false }.into()))
}

#[op2]
#[serde]
pub fn op_toolhost_decode(#[cppgc] decoder: &Decoder, #[buffer] input: &[u8], #[buffer] output: &mut [u8]) -> Step {
    match &mut *decoder.0.borrow_mut() {
        Codec::Brotli(state) => decode_brotli(state, input, output),
        Codec::Zstd { context, is_between_frames } => decode_zstd(context, is_between_frames, input, output),
    }
}

fn decode_brotli(state: &mut Brotli, input: &[u8], output: &mut [u8]) -> Step {
    let (mut step, mut unread, mut room) = (Step::default(), input.len(), output.len());
    let Step { read, written, .. } = &mut step;
    match BrotliDecompressStream(&mut unread, read, input, &mut room, written, output, &mut 0, state) {
        BrotliResult::ResultSuccess => step.is_complete = true,
        BrotliResult::ResultFailure => {
            let code = format!("{:?}", state.error_code).replace("BROTLI_DECODER", "ERR_");
            step.error = Some(("Decompression failed".into(), state.error_code as i32, code));
        }
        BrotliResult::NeedsMoreInput | BrotliResult::NeedsMoreOutput => {}
    }
    step
}

/// Reads every frame. Like Node, it leaves whatever else follows one, such as a stray line break.
fn decode_zstd(context: &mut DCtx, is_between_frames: &mut bool, input: &[u8], output: &mut [u8]) -> Step {
    // The first byte of a frame's magic number, or of a skippable frame's.
    let starts_frame = |byte: Option<&u8>| matches!(byte, Some(0x28 | 0x50..=0x5f));
    let (mut source, mut target, mut error) = (InBuffer::around(input), OutBuffer::around(output), None);
    while !*is_between_frames || starts_frame(input.get(source.pos())) {
        let wanted = context.decompress_stream(&mut target, &mut source);
        *is_between_frames = wanted == Ok(0);
        if !*is_between_frames {
            error = wanted.err().map(zstd_error);
            break;
        }
    }
    Step { read: source.pos(), written: target.pos(), is_complete: *is_between_frames, error }
}

fn zstd_error(result: usize) -> (String, i32, String) {
    // SAFETY: it only converts a number.
    let code = unsafe { zstd_safe::zstd_sys::ZSTD_getErrorCode(result) };
    (zstd_safe::get_error_name(result).into(), code as i32, format!("{code:?}"))
}
