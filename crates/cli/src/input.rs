//! Reading standard input.

use std::io::Read;

use crate::exit::Usage;

/// The pipeline's limit on a call's arguments.
pub const MAX_BYTES: usize = 16 << 20;

/// Reads all of standard input, as UTF-8 or as its byte order mark says. `if_binary` is the advice to give if it is not
/// text.
///
/// Only input far past `max_bytes` is refused here, since UTF-16 and a final line end take more room than the text.
pub fn text(max_bytes: usize, if_binary: &str) -> anyhow::Result<String> {
    let (room, mut bytes) = (2 * max_bytes + 8, Vec::new());
    std::io::stdin().take(room as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > room {
        return Err(Usage::new(format!("standard input is too long: it is over {max_bytes} bytes")).into());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Usage::new(format!("standard input is not valid UTF-8; {if_binary}")).into()),
    }
}
