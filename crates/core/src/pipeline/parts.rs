//! Passes the rest of a call's output (text, attachments, title, metadata, logs and progress) through the after hooks.
//! Each part goes as a string, so that a redacting hook covers everything that the caller sees.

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
use crate::permission::CallEvent;

/// How long a finished call waits for slow hooks to process its last events.
const MAX_EVENT_DELAY: Duration = Duration::from_secs(2);
/// The fields of a content block that hold its content, or only say what kind it is.
const CONTENT_FIELDS: [&str; 6] = ["type", "mimeType", "text", "data", "blob", "resource"];

/// What a hook sees as `ctx.part`.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// A text rendering of the value.
    Text,
    Attachment,
    Title,
    Metadata,
    Log,
    Progress,
}

impl Run<'_> {
    /// Runs the after hooks on each part of `output`. A failure on content withholds the result. A failure on a title
    /// or metadata, which a hook may not expect, drops only that part.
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

    /// Runs the hooks on one content block. Returns false if the block must be dropped.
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

    /// Runs `execution`, and meanwhile passes its log lines and progress through the after hooks to the caller.
    pub(super) async fn with_events_hooked<T>(&self, args: &RawValue, execution: impl Future<Output = T>) -> T {
        self.call_state.queue_events();
        let (ended, too_late) = (CancellationToken::new(), self.call_state.cancel.child_token());
        let mut relay = pin!(async {
            loop {
                let events = tokio::select! {
                    biased;
                    events = self.call_state.next_events() => events,
                    () = ended.cancelled() => return,
                };
                for event in events.into_iter().take_while(|_| !too_late.is_cancelled()) {
                    self.hook_call_event(args, event)
                        .await
                        .into_iter()
                        .for_each(|event| self.call_state.deliver(event));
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
        if tokio::time::timeout(MAX_EVENT_DELAY, &mut relay).await.is_err() {
            too_late.cancel();
            relay.await;
        }
        result
    }

    async fn hook_call_event(&self, args: &RawValue, mut event: CallEvent) -> Option<CallEvent> {
        match &mut event {
            CallEvent::Log(line) => {
                line.message = self.hook_text(args, Part::Log, &line.message).await.ok()?;
                if let Some(fields) = line.fields.take() {
                    let fields = self.hook_text(args, Part::Log, &fields).await.ok();
                    line.fields = fields.filter(|fields| serde_json::from_str::<Map<_, _>>(fields).is_ok());
                }
            }
            CallEvent::Progress(progress) => {
                if let Some(message) = progress.message.take() {
                    progress.message = self.hook_text(args, Part::Progress, &message).await.ok();
                }
            }
        }
        Some(event)
    }

    /// Runs the hooks on `value` as JSON text, so that keys and numbers are covered too. `None` if they fail or return
    /// invalid JSON.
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
