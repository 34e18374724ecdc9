//! Splits a stream into lines in one reused buffer, looking at each byte once.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

const MIN_READ_BYTES: usize = 64 << 10;
const MAX_KEPT_BYTES: usize = 4 << 20;
const MAX_OUTLINE_BYTES: usize = 4 << 10;

pub enum Line<'a> {
    Whole(&'a [u8]),
    /// Only the message's outermost members, so that it can be refused under its own id.
    TooLong(Vec<u8>),
}

pub struct Lines<R> {
    input: R,
    limit: usize,
    /// Called when the first line proves larger than one read.
    on_large: Option<fn()>,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`. No line break lies between here and `scanned`.
    start: usize,
    scanned: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(input: R, limit: usize, on_large: fn()) -> Self {
        Self { input, limit, on_large: Some(on_large), buffer: Vec::new(), start: 0, scanned: 0 }
    }

    /// The last line needs no line break.
    pub async fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        let mut outline: Option<Outline> = None;
        let end = loop {
            if let Some(found) = memchr::memchr(b'\n', &self.buffer[self.scanned..]) {
                break self.scanned + found;
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            if outline.is_some() || self.buffer.len() > self.limit {
                outline.get_or_insert_default().add(&self.buffer);
                self.buffer.clear();
            }
            self.scanned = self.buffer.len();
            if self.fill().await? == 0 {
                if self.buffer.is_empty() && outline.is_none() {
                    return Ok(None);
                }
                self.buffer.push(b'\n');
            }
        };
        let line = &self.buffer[self.start..end];
        (self.start, self.scanned) = (end + 1, end + 1);
        if outline.is_none() && line.len() <= self.limit {
            return Ok(Some(Line::Whole(line)));
        }
        let mut outline = outline.unwrap_or_default();
        outline.add(line);
        Ok(Some(Line::TooLong(outline.text)))
    }

    async fn fill(&mut self) -> io::Result<usize> {
        match self.buffer.len() {
            0 => self.buffer.shrink_to(MAX_KEPT_BYTES),
            MIN_READ_BYTES.. => self.on_large.take().into_iter().for_each(|on_large| on_large()),
            _ => {}
        }
        self.buffer.reserve(MIN_READ_BYTES);
        self.input.read_buf(&mut self.buffer).await
    }
}

/// JSON with everything inside its members left out: `{"params":{},"id":1}`.
#[derive(Default)]
struct Outline {
    text: Vec<u8>,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Outline {
    fn add(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let depth_before = self.depth;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if self.depth.min(depth_before) <= 1 && self.text.len() < MAX_OUTLINE_BYTES {
                self.text.push(byte);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn lines_come_out_the_same_however_the_stream_is_cut() {
        let long = r#"{"params":{"id":7,"text":"}\"]aaaaaaaaaaaaaaaaaaaaaaaa"},"id":8}"#;
        for chunk in [1, 3, 25, 1000] {
            let (mut writer, reader) = tokio::io::duplex(chunk);
            tokio::spawn(async move { writer.write_all(format!("one\n\n{long}\ntwo\r\nlast").as_bytes()).await });
            let (mut lines, mut seen) = (Lines::new(reader, 20, || {}), Vec::new());
            while let Some(line) = lines.next().await.unwrap() {
                seen.push(match line {
                    Line::Whole(line) => String::from_utf8_lossy(line).into_owned(),
                    Line::TooLong(outline) => format!("too long: {}", String::from_utf8_lossy(&outline)),
                });
            }
            assert_eq!(seen, ["one", "", r#"too long: {"params":{},"id":8}"#, "two\r", "last"], "{chunk}");
        }
    }
}
