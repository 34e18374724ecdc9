//! One server's log file: what it prints and logs, masked, in the user's state folder.

use std::collections::VecDeque;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::io::AsyncRead;
use tokio_util::codec::{AnyDelimiterCodec, Decoder};
use tokio_util::io::ReaderStream;
use toolhost_core::Host;
use toolhost_core::mask::Masker;
use toolhost_policy::{mounted_name, printable_line};

/// A longer line is left out whole, since a cut could halve a secret.
const MAX_LINE_BYTES: usize = 64 << 10;
/// Past this size the file is rotated. One older file is kept.
const MAX_FILE_BYTES: u64 = 4 << 20;
const LAST_LINES: usize = 8;
const MAX_SHOWN_BYTES: usize = 300;

/// A server's log file, and its last lines of output for use in error messages.
pub struct ServerLog {
    path: PathBuf,
    masker: std::sync::Arc<Masker>,
    file: Mutex<Option<File>>,
    /// The end of what the running program has printed.
    last_lines: Mutex<VecDeque<String>>,
}

impl ServerLog {
    pub fn new(host: &Host, server: &str) -> Self {
        let project = host.project();
        let root = toolhost_files::content_hash(project.root.as_os_str().as_encoded_bytes()) as u32;
        let path =
            project.dirs.state.join("servers").join(mounted_name(server, &format!("{root:08x}"))).with_extension("log");
        Self { path, masker: host.masker().clone(), file: Mutex::default(), last_lines: Mutex::default() }
    }

    /// Logs each line of `output`, until its end.
    pub async fn copy(&self, output: impl AsyncRead + Unpin) {
        let mut lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES);
        let (mut chunks, mut unread) = (ReaderStream::new(output), bytes::BytesMut::new());
        while let Some(Ok(chunk)) = chunks.next().await {
            unread.extend_from_slice(&chunk);
            while let Some(line) = lines.decode(&mut unread).transpose() {
                self.printed(line.as_deref().unwrap_or(b"[toolhost] a very long line is left out"));
            }
        }
        lines.decode_eof(&mut unread).into_iter().flatten().for_each(|line| self.printed(&line));
    }

    /// Logs a line of the program's output, and keeps it for [`ServerLog::tail`].
    fn printed(&self, line: &[u8]) {
        self.write(line);
        let line = self.masker.bytes(line);
        let line = String::from_utf8_lossy(line.trim_ascii_end());
        // Stack frames would crowd out the error above them.
        if !line.is_empty() && !line.starts_with("    at ") {
            let mut last = self.last_lines.lock();
            last.push_back(printable_line(&line[..line.floor_char_boundary(MAX_SHOWN_BYTES)]).into_owned());
            if last.len() > LAST_LINES {
                last.pop_front();
            }
        }
    }

    /// Adds one line. A log that cannot be written does not stop the server.
    pub fn write(&self, line: &[u8]) {
        let file = &mut *self.file.lock();
        if file.as_ref().and_then(|file| file.metadata().ok()).is_none_or(|found| found.len() > MAX_FILE_BYTES) {
            *file = self.open().ok();
        }
        if let Some(file) = file {
            file.write_all(&[&self.masker.bytes(line), b"\n".as_slice()].concat()).ok();
        }
    }

    fn open(&self) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.path.parent().unwrap_or(&self.path))?;
        if self.path.metadata().is_ok_and(|found| found.len() > MAX_FILE_BYTES) {
            std::fs::rename(&self.path, self.path.with_extension("old.log"))?;
        }
        OpenOptions::new().create(true).append(true).mode(0o600).open(&self.path)
    }

    pub fn clear_tail(&self) {
        self.last_lines.lock().clear();
    }

    /// The program's last lines of output, to append to an error message. Empty if it printed nothing.
    pub fn tail(&self) -> String {
        let lines: String = self.last_lines.lock().iter().map(|line| format!("\n  {line}")).collect();
        if lines.is_empty() { lines } else { format!("\nThe end of its log, {}:{lines}", self.path.display()) }
    }
}
