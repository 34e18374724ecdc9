//! Records and replays file operations made through `node:fs` and the Bun layer.
//!
//! A case holds the call's changes to files, and its reads of the same files, which would give something else once the
//! call has run. Other reads stay live.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolhost_files::VaultOp;
use toolhost_protocol::{Answer, FileCall, FileOp, Reply};

use super::content;
use super::effect::Kind;
use super::player::Player;
use super::recorder::Recorder;
use super::transcript::Transcript;
use crate::permission::CallState;

/// A call may read much more than it changes. Reads past this total are not recorded, and stay live in a replay.
const MAX_READ_BYTES: usize = 256 << 20;

/// Gathers operations until the end of the call shows which of them matter.
#[derive(Default)]
pub(super) struct RecordedFiles {
    changed: HashSet<PathBuf>,
    /// Each with its slot among the effects.
    lookups: Vec<(usize, PathBuf)>,
    bytes_read: usize,
}

impl RecordedFiles {
    /// What the vault changes may be read through `node:fs` too.
    pub fn note_vault_change(&mut self, vault: &Path, op: &VaultOp) {
        use VaultOp::*;
        match op {
            Write { path } | Append { path } | Mkdir { path } | Remove { path, .. } => {
                self.changed.insert(vault.join(path));
            }
            Rename { path, to } => self.changed.extend([vault.join(path), vault.join(to)]),
            Read { .. } | List { .. } | Glob { .. } | Stat { .. } | Exists { .. } => {}
        }
    }
}

fn request(transcript: &Transcript, call: &FileCall) -> Value {
    let mut request = json!({ "operation": call.op, "path": call.path.to_string_lossy() });
    if let Some(to) = &call.to {
        request["to"] = to.to_string_lossy().into();
    }
    if !call.data.is_empty() {
        request["data"] = transcript.content(&call.data);
    }
    request
}

impl Recorder {
    /// The sandbox has performed the operation, and reports how it went.
    pub(super) fn file(&self, mut call: FileCall) -> Answer {
        let (transcript, files) = (&self.transcript, &mut *self.files.lock());
        let outcome = call.outcome.take().unwrap_or_else(|| Ok(Default::default()));
        if call.op.is_lookup() {
            files.bytes_read += outcome.as_ref().map_or(0, |bytes| bytes.len());
            if files.bytes_read > MAX_READ_BYTES {
                return Ok(Reply::Done);
            }
        }
        let response = match outcome {
            Ok(bytes) if bytes.is_empty() => Value::Null,
            Ok(bytes) => transcript.content(&bytes),
            Err(code) => json!({ "errno": code }),
        };
        let slot = transcript.begin(Kind::File, request(transcript, &call));
        transcript.amend(slot, |effect| effect.response = response);
        if call.op.is_lookup() {
            files.lookups.push((slot, call.path));
        } else if call.op != FileOp::EnsureFolder || call.path != transcript.services.project.root {
            files.changed.extend(call.to.into_iter().chain([call.path]));
        }
        Ok(Reply::Done)
    }

    /// Drops the reads of files that the call did not change.
    pub(super) fn drop_live_reads(&self) {
        let RecordedFiles { changed, lookups, .. } = std::mem::take(&mut *self.files.lock());
        let root = &self.transcript.services.project.root;
        // The parent folders of a changed path may have been created along with it.
        let is_on_the_way =
            |(depth, folder): &(usize, &Path)| *depth == 0 || folder.starts_with(root) && folder != root;
        let folders: HashSet<&Path> = changed
            .iter()
            .flat_map(|path| path.ancestors().skip(1).enumerate().filter(is_on_the_way))
            .map(|(_, folder)| folder)
            .collect();
        let effects = &mut self.transcript.state.lock().effects;
        for (slot, path) in lookups {
            if !folders.contains(&*path) && !path.ancestors().any(|path| changed.contains(path)) {
                effects.remove(&slot);
            }
        }
    }
}

impl Player {
    /// `Done` tells the sandbox to perform the operation, under the usual checks of a replay.
    pub(super) async fn file(&self, call_state: &CallState, call: FileCall) -> Answer {
        let request = request(&self.transcript, &call);
        // A write is always looked up. Its file's opening was replayed, so no other check would notice an unrecorded
        // write.
        if call.op != FileOp::Write && !self.has_recorded(Kind::File, request.clone()) {
            return Ok(Reply::Done);
        }
        let (_, response) = self.take(call_state, Kind::File, request).await?;
        Ok(Reply::File(match response["errno"].as_i64() {
            Some(code) => Err(code as i32),
            None if response.is_null() => Ok(Default::default()),
            None => Ok(content::decode(&response).ok_or_else(|| self.malformed("file"))?.into()),
        }))
    }
}
