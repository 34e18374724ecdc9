//! Replaces `Deno.dlopen`.

deno_core::extension!(
    deno_ffi,
    lazy_loaded_js = ["ext:deno_ffi/00_ffi.js" = { source = "({})" }],
    options = { _loader: Option<deno_napi::DenoRtNativeAddonLoaderRc> },
    state = |_state, _options| {},
);
