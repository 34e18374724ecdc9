//! Ops for the vault, secrets, and requests to the client. The JavaScript half is `runtime-js/src/context.ts` and
//! `vault.ts`.

use std::io;

use deno_core::op2;
use deno_error::JsErrorBox;
use toolhost_files::{VaultError, VaultOp, VaultReply};
use toolhost_policy::Need;
use toolhost_protocol::{Fault, FromSandbox, Reply, Request, VaultCall};

use super::js_error;
use crate::process_state::process_state;
use crate::{activity, checks, link};

fn vault(op: &VaultOp, data: &[u8]) -> Result<VaultReply, JsErrorBox> {
    let Some(settings) = &process_state().record_replay else { return perform(op, data).map_err(JsErrorBox::from_err) };
    let to_fault = |error: io::Error| match error.kind() {
        io::ErrorKind::PermissionDenied => Fault::Denied(error.to_string()),
        io::ErrorKind::NotFound => Fault::NotFound(error.to_string()),
        _ => Fault::Failed(error.to_string()),
    };
    let outcome = (!settings.is_replay).then(|| perform(op, data).map_err(to_fault));
    // The host's answer is used while recording too, so that the tool sees what a replay will.
    match link::ask_blocking(
        Request::Vault(Box::new(VaultCall { op: op.clone(), data: data.to_vec().into(), outcome })),
        &[],
    ) {
        Ok(Reply::Vault(reply)) => Ok(reply),
        other => Err(js_error(other.err().unwrap_or_else(link::unexpected))),
    }
}

fn perform(op: &VaultOp, data: &[u8]) -> io::Result<VaultReply> {
    let vault = process_state().vault.as_ref().ok_or_else(|| {
        io::Error::other(
            "there is no vault: either toolhost was started outside a project (pass --root), or the configured vault \
             lies outside the project and waits for `toolhost trust`",
        )
    })?;
    vault.perform(op, data, &checks::HostGuard).map_err(|error| {
        let kind = match &error {
            VaultError::Outside { resolved, .. } => {
                let is_read = matches!(op, VaultOp::Read { .. } | VaultOp::List { .. } | VaultOp::Glob { .. })
                    || matches!(op, VaultOp::Stat { .. } | VaultOp::Exists { .. });
                let need = if is_read { Need::Read(resolved.clone()) } else { Need::Write(resolved.clone()) };
                link::send(&FromSandbox::Refused(activity::current(), need, "it is outside the vault"));
                io::ErrorKind::PermissionDenied
            }
            VaultError::Pattern(_) => io::ErrorKind::InvalidInput,
            VaultError::Io { cause, .. } => cause.kind(),
        };
        io::Error::new(kind, error)
    })
}

#[op2]
#[serde]
pub fn op_toolhost_vault(#[serde] op: VaultOp, #[buffer] data: Option<&[u8]>) -> Result<VaultReply, JsErrorBox> {
    vault(&op, data.unwrap_or_default())
}

/// Separate from the other vault operations, so that the bytes become an ArrayBuffer without a copy.
#[op2]
#[buffer]
pub fn op_toolhost_vault_read(#[string] path: String) -> Result<Vec<u8>, JsErrorBox> {
    match vault(&VaultOp::Read { path }, &[])? {
        VaultReply::Bytes(bytes) => Ok(bytes),
        _ => Err(js_error(link::unexpected())),
    }
}

async fn ask_for_text(activity: u32, request: Request) -> Result<String, JsErrorBox> {
    match link::ask(activity, request).await {
        Ok(Reply::Text(text)) => Ok(text),
        other => Err(js_error(other.err().unwrap_or_else(link::unexpected))),
    }
}

#[op2]
#[string]
pub async fn op_toolhost_secret(#[smi] activity: u32, #[string] key: String) -> Result<String, JsErrorBox> {
    ask_for_text(activity, Request::Secret(key)).await
}

#[op2]
#[string]
pub async fn op_toolhost_client(
    #[smi] activity: u32,
    #[string] method: String,
    #[string] params: String,
) -> Result<String, JsErrorBox> {
    ask_for_text(activity, Request::Client { method, params }).await
}
