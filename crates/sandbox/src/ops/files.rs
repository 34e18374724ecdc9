//! A short way past Deno's Node layer for the commonest read. The JavaScript half is `runtime-js/src/node/reading.ts`.

use std::path::Path;

use deno_core::{op2, v8};
use toolhost_files::read_whole;

use crate::checks::open_if_free;

/// Gives `undefined` wherever there is anything to ask, record or report, and so leaves that to the usual way.
#[op2]
pub fn op_toolhost_read_free_text<'a>(
    scope: &mut v8::PinScope<'a, '_>,
    #[string] path: &str,
) -> v8::Local<'a, v8::Value> {
    let bytes = open_if_free(Path::new(path)).and_then(|file| read_whole(file).ok());
    let text = bytes.and_then(|bytes| v8::String::new_from_utf8(scope, &bytes, v8::NewStringType::Normal));
    text.map_or_else(|| v8::undefined(scope).into(), Into::into)
}
