//! A record's file: a version mark, then blocks that are only ever appended.
//!
//! A block is a tag, a length and a body. A data block holds a file's bytes, and a frame block holds a [`Frame`] and
//! its checksum. Reading stops at the first block that is not whole.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use toolhost_files::content_hash;

use crate::record::Frame;

const VERSION_MARK: &[u8; 16] = b"toolhost undo 1\n";
const DATA: u8 = 1;
const FRAME: u8 = 2;
const HEAD_BYTES: u64 = 9;
const MAX_FRAME_BYTES: u64 = 1 << 20;
const MAX_PENDING_BYTES: usize = 256 << 10;
/// A file system can clone blocks between files only at multiples of this offset.
const CLONE_ALIGNMENT: u64 = 4096;

/// Appends blocks to a record's file, through a buffer.
pub struct Writer {
    file: File,
    written: u64,
    /// Kept after a failed write, so that every later flush fails too until there is room.
    pending: Vec<u8>,
    offsets_by_hash: HashMap<u128, u64>,
}

impl Writer {
    /// Continues after the first `len` bytes of `file`.
    pub fn new(file: File, len: u64) -> Self {
        let pending = if len == 0 { VERSION_MARK.to_vec() } else { Vec::new() };
        Self { file, written: len, pending, offsets_by_hash: HashMap::new() }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn size(&self) -> u64 {
        self.written + self.pending.len() as u64
    }

    pub fn push_frame(&mut self, frame: &Frame) {
        let body = postcard::to_stdvec(frame).expect("a frame is plain data");
        let checksum = content_hash(&body).to_le_bytes();
        self.push_head(FRAME, (body.len() + checksum.len()) as u64);
        self.pending.extend_from_slice(&body);
        self.pending.extend_from_slice(&checksum);
    }

    /// Appends `bytes`, and returns their offset. Equal content is stored once.
    pub fn push_bytes(&mut self, bytes: &[u8], hash: u128) -> io::Result<u64> {
        if let Some(offset) = self.offsets_by_hash.get(&hash) {
            return Ok(*offset);
        }
        if self.pending.len() > MAX_PENDING_BYTES {
            self.flush()?;
        }
        self.push_head(DATA, bytes.len() as u64);
        let offset = self.size();
        self.pending.extend_from_slice(bytes);
        self.offsets_by_hash.insert(hash, offset);
        Ok(offset)
    }

    /// Adds `len` bytes of `source` from `start`, and returns where they are.
    pub fn push_range(&mut self, source: &File, start: u64, len: u64) -> io::Result<u64> {
        self.flush()?;
        let body = self.written + HEAD_BYTES;
        let offset = body.next_multiple_of(CLONE_ALIGNMENT);
        self.push_head(DATA, offset - body + len);
        let head = std::mem::take(&mut self.pending);
        let copied = self.file.write_all_at(&head, self.written);
        if let Err(error) = copied.and_then(|()| copy_range(source, start, &self.file, offset, len)) {
            self.file.set_len(self.written).ok();
            return Err(error);
        }
        self.written = offset + len;
        Ok(offset)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.pending, self.written)?;
        self.written = self.size();
        self.pending.clear();
        Ok(())
    }

    fn push_head(&mut self, tag: u8, len: u64) {
        self.pending.push(tag);
        self.pending.extend_from_slice(&len.to_le_bytes());
    }
}

/// Copies `len` bytes between files. `io::copy` leaves the work to the kernel, which clones the blocks on Btrfs, XFS
/// and ZFS.
pub fn copy_range(mut source: &File, from: u64, mut target: &File, to: u64, len: u64) -> io::Result<()> {
    source.seek(SeekFrom::Start(from))?;
    target.seek(SeekFrom::Start(to))?;
    if io::copy(&mut source.take(len), &mut target)? < len {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

/// The whole frames, and the offset where the last one ends. A file of another version has none.
pub fn read_frames(mut file: &File) -> io::Result<(Vec<Frame>, u64)> {
    file.rewind()?;
    let size = file.metadata()?.len();
    let mut reader = BufReader::new(file);
    let (mut frames, mut end, mut position) = (Vec::new(), 0, VERSION_MARK.len() as u64);
    if size < position || read_array(&mut reader)? != *VERSION_MARK {
        return Ok((frames, end));
    }
    while position + HEAD_BYTES <= size {
        let [tag, len @ ..] = read_array::<{ HEAD_BYTES as usize }>(&mut reader)?;
        let len = u64::from_le_bytes(len);
        position = (position + HEAD_BYTES).saturating_add(len);
        match tag {
            _ if position > size => break,
            DATA => reader.seek_relative(len.cast_signed())?,
            FRAME if len <= MAX_FRAME_BYTES => {
                let mut block = vec![0; len as usize];
                reader.read_exact(&mut block)?;
                let Some(frame) = decode(&block) else { break };
                frames.push(frame);
                end = position;
            }
            _ => break,
        }
    }
    Ok((frames, end))
}

fn decode(block: &[u8]) -> Option<Frame> {
    let (body, checksum) = block.split_last_chunk()?;
    (content_hash(body) == u128::from_le_bytes(*checksum)).then(|| postcard::from_bytes(body).ok())?
}

fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}
