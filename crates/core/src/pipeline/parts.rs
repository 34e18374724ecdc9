//! Puts what a call says beside its value through the after hooks, each part as a string, so that a hook that redacts
//! covers all that leaves.

use std::pin::pin;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::Run;
use super::hooks::{HookFailure, as_text};
use crate::call::Output;
use crate::json;
use crate::permission::Remark;

/// How long a finished call waits for slow hooks to get through its last remarks.
const MAX_REMARK_DELAY: Duration = Duration::from_secs(2);
/// The fields of a content block that hold its content, or only say what kind it is.
const CONTENT_FIELDS: [&str; 6] = ["type", "mimeType", "text", "data", "blob", "resource"];

/// What a hook sees as `ctx.part`.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// Another wording of the value.
    Text,
    Attachment,
    Title,
    Metadata,
    Log,
    Progress,
}

impl Run<'_> {
    /// A failure on content withholds the result. One on a label, which a hook may not expect, costs only that label.
    pub(super) async fn hook_parts(&self, args: &RawValue, output: &mut Output) -> Result<(), HookFailure> {
        let value = || serde_json::from_str::<Value>(output.value.get()).ok();
        if let Some(text) = &mut output.text
            && serde_json::from_str::<Value>(text).ok().is_none_or(|parsed| Some(parsed) != value())
        {
            *text = self.hook_text(args, Part::Text, text).await?;
        }
        for mut block in std::mem::take(&mut output.attachments) {
            let has_resource = match block.get_mut("resource") {
                Some(resource) => self.hook_block(args, resource).await?,
                None => true,
            };
            if has_resource && self.hook_block(args, &mut block).await? {
                output.attachments.push(block);
            }
        }
        if let Some(title) = output.title.take() {
            output.title = self.hook_text(args, Part::Title, &title).await.ok();
        }
        if let Some(metadata) = output.metadata.take() {
            output.metadata = self.hook_json(args, Part::Metadata, metadata).await;
        }
        Ok(())
    }

    /// Tells whether the block is still whole.
    async fn hook_block(&self, args: &RawValue, block: &mut Value) -> Result<bool, HookFailure> {
        let Value::Object(fields) = block else { return Ok(false) };
        if let Some(Value::String(text)) = fields.get_mut("text") {
            *text = self.hook_text(args, Part::Attachment, text).await?;
        }
        if let Some(Value::String(blob)) = fields.get_mut("blob")
            && let Some(text) = STANDARD.decode(&blob).ok().and_then(|bytes| String::from_utf8(bytes).ok())
        {
            *blob = STANDARD.encode(self.hook_text(args, Part::Attachment, &text).await?);
        }
        let (content, labels): (Map<_, _>, Map<_, _>) =
            std::mem::take(fields).into_iter().partition(|(name, _)| CONTENT_FIELDS.contains(&name.as_str()));
        let Some(Value::Object(labels)) = self.hook_json(args, Part::Attachment, labels.into()).await else {
            return Ok(false);
        };
        fields.extend(content.into_iter().chain(labels));
        Ok(true)
    }

    /// Runs `execution`, and meanwhile gives the caller its log lines and progress as the hooks leave them.
    pub(super) async fn with_remarks_hooked<T>(&self, args: &RawValue, execution: impl Future<Output = T>) -> T {
        self.ledger.hold_remarks();
        let (ended, too_late) = (CancellationToken::new(), self.ledger.cancel.child_token());
        let mut relay = pin!(async {
            loop {
                let remarks = tokio::select! {
                    biased;
                    remarks = self.ledger.next_remarks() => remarks,
                    () = ended.cancelled() => return,
                };
                for remark in remarks.into_iter().take_while(|_| !too_late.is_cancelled()) {
                    self.hook_remark(args, remark).await.into_iter().for_each(|remark| self.ledger.deliver(remark));
                }
            }
        });
        let result = tokio::select! {
            biased;
            result = execution => result,
            () = &mut relay => unreachable!("the relay waits for the end"),
        };
        ended.cancel();
        // A hook that has begun is not abandoned.
        if tokio::time::timeout(MAX_REMARK_DELAY, &mut relay).await.is_err() {
            too_late.cancel();
            relay.await;
        }
        result
    }

    async fn hook_remark(&self, args: &RawValue, mut remark: Remark) -> Option<Remark> {
        match &mut remark {
            Remark::Log(line) => {
                line.message = self.hook_text(args, Part::Log, &line.message).await.ok()?;
                if let Some(fields) = line.fields.take() {
                    let fields = self.hook_text(args, Part::Log, &fields).await.ok();
                    line.fields = fields.filter(|fields| serde_json::from_str::<Map<_, _>>(fields).is_ok());
                }
            }
            Remark::Progress(progress) => {
                if let Some(message) = progress.message.take() {
                    progress.message = self.hook_text(args, Part::Progress, &message).await.ok();
                }
            }
        }
        Some(remark)
    }

    /// As JSON text, so that keys and numbers are covered too. `None` if the hooks fail or leave no JSON.
    async fn hook_json(&self, args: &RawValue, part: Part, value: Value) -> Option<Value> {
        if value.as_object().is_some_and(Map::is_empty) {
            return Some(value);
        }
        serde_json::from_str(&self.hook_text(args, part, &value.to_string()).await.ok()?).ok()
    }

    async fn hook_text(&self, args: &RawValue, part: Part, text: &str) -> Result<String, HookFailure> {
        if text.is_empty() {
            return Ok(String::new());
        }
        Ok(as_text(&self.chain(args, json::raw(text), false, Some(part)).await?))
    }
}
