//! Recognizes the two parts of a git repository that undo treats specially: objects and the index.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use toolhost_files::content_hash;

fn is_in_repository(path: &Path) -> bool {
    path.iter().any(|part| part.as_bytes().ends_with(b".git"))
}

/// The `objects` folder, if `path` is an object, a pack, or a folder of them.
pub fn object_store_of(path: &Path) -> Option<&Path> {
    let holds_objects = |folder: &&Path| {
        let name = folder.file_name().unwrap_or_default().as_bytes();
        name == b"pack" || name.len() == 2 && name.iter().all(u8::is_ascii_hexdigit)
    };
    let mut stores = path.ancestors().take(2).filter(holds_objects).filter_map(Path::parent);
    stores.find(|store| store.ends_with("objects") && is_in_repository(store))
}

pub fn is_index(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"/index") && is_in_repository(path)
}

/// A hash of what is staged. It leaves out the file times and caches that `git status` refreshes.
pub fn hash_index_entries(index: &[u8]) -> Option<u128> {
    // The index does not say whether its repository uses SHA-1 or SHA-256.
    [20, 32].into_iter().find_map(|id_bytes| staged(index, id_bytes)).map(|staged| content_hash(&staged))
}

/// The bytes of an index that describe what is staged, or `None` if it does not parse. The layout is in
/// `gitformat-index(5)`.
fn staged(mut rest: &[u8], id_bytes: usize) -> Option<Vec<u8>> {
    const HAS_MORE_FLAGS: u8 = 0x40;
    let number = |bytes: &[u8]| Some(u32::from_be_bytes(*bytes.first_chunk()?) as usize);
    let header = rest.split_off(..12)?.strip_prefix(b"DIRC")?;
    let (version, count) = (number(header)?, number(&header[4..])?);
    let mut staged = Vec::new();
    for _ in 0..count {
        let start = rest.len();
        let (stat, id_and_flags) = (rest.split_off(..40)?, rest.split_off(..id_bytes + 2)?);
        let mode = &stat[24..28];
        let more_flags = rest.split_off(..if id_and_flags[id_bytes] & HAS_MORE_FLAGS == 0 { 0 } else { 2 })?;
        // Version 4 starts a name with a number of variable length, and pads nothing.
        let prefix = if version == 4 { rest.iter().position(|byte| byte & 0x80 == 0)? + 1 } else { 0 };
        let name_bytes = prefix + rest[prefix..].iter().position(|byte| *byte == 0)? + 1;
        staged.extend([mode, id_and_flags, more_flags, rest.split_off(..name_bytes)?].concat());
        let used = start - rest.len();
        rest.split_off(..if version == 4 { 0 } else { used.next_multiple_of(8) - used })?;
    }
    while rest.len() > id_bytes {
        let head = rest.split_off(..8)?;
        let body = rest.split_off(..number(&head[4..])?)?;
        // Git may ignore an extension whose name starts with a capital.
        if !head[0].is_ascii_uppercase() {
            staged.extend([head, body].concat());
        }
    }
    (rest.len() == id_bytes).then_some(staged)
}
