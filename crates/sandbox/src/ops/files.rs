//! Fast paths that bypass Deno's Node layer for the commonest reads. The JavaScript half is
//! `runtime-js/src/node/reading.ts`.
//!
//! The `free` ops handle only reads that need no grant. If there is anything to ask, record or report, they return
//! `undefined`, and the caller falls back to the normal path.

use std::path::Path;

use deno_core::{op2, v8};
use deno_runtime::deno_fs::FileSystem;
use deno_runtime::deno_permissions::CheckedPath;
use rustix::fs::{Dir, FileType};
use toolhost_files::read_whole;

use crate::checks::{CheckedFs, open_folder_if_free, open_if_free};

#[op2]
pub fn op_toolhost_read_free_text<'a>(
    scope: &mut v8::PinScope<'a, '_>,
    #[string] path: &str,
) -> v8::Local<'a, v8::Value> {
    let bytes = open_if_free(Path::new(path)).and_then(|file| read_whole(file).ok());
    let text = bytes.and_then(|bytes| v8::String::new_from_utf8(scope, &bytes, v8::NewStringType::Normal));
    text.map_or_else(|| v8::undefined(scope).into(), Into::into)
}

/// The names in order, with one slash after a folder and two after a link.
#[op2]
pub fn op_toolhost_list_free_folder<'a>(
    scope: &mut v8::PinScope<'a, '_>,
    #[string] path: &str,
) -> v8::Local<'a, v8::Value> {
    let names = open_folder_if_free(Path::new(path)).and_then(marked_names).and_then(|names| {
        names.iter().map(|name| v8::String::new(scope, name).map(Into::into)).collect::<Option<Vec<_>>>()
    });
    names.map_or_else(|| v8::undefined(scope).into(), |names| v8::Array::new_with_elements(scope, &names).into())
}

/// Replaces `op_node_fs_exists_sync`, which throws on paths that Deno rejects. Node's `existsSync` never throws.
#[op2(fast)]
pub fn op_exists_sync(#[string] path: &str) -> bool {
    exists(path)
}

/// Replaces `op_node_fs_exists`.
#[op2]
pub async fn op_exists(#[string] path: String) -> bool {
    exists(&path)
}

fn exists(path: &str) -> bool {
    !path.is_empty() && CheckedFs.exists_sync(&CheckedPath::unsafe_new(Path::new(path).into()))
}

fn marked_names(folder: Dir) -> Option<Vec<String>> {
    let mut entries = Vec::new();
    for entry in folder {
        let entry = entry.ok().filter(|entry| entry.file_type() != FileType::Unknown)?;
        let name = entry.file_name().to_str().ok()?;
        if !matches!(name, "." | "..") {
            let mark = match entry.file_type() {
                FileType::Directory => "/",
                FileType::Symlink => "//",
                _ => "",
            };
            entries.push((name.to_owned(), mark));
        }
    }
    entries.sort_unstable();
    Some(entries.into_iter().map(|(name, mark)| name + mark).collect())
}
