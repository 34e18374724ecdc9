//! Replaces `createImageBitmap`.

deno_core::extension!(deno_image);
