//! Showing and undoing what a call changed.

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use toolhost_policy::{Capabilities, Grants, Need, Project, SandboxInfo, Verdict};
use toolhost_undo::{Diff, Redactor, Store, UndoError, Undone};

use crate::audit::Status;
use crate::call::Call;
use crate::mask::Masker;
use crate::permission::CallState;
use crate::secrets::Secrets;
use crate::services::Services;

/// Limits a diff to what a tool with no grants could read, because a diff may be shown to a model.
struct WithoutGrants<'a> {
    capabilities: Capabilities,
    masker: &'a Masker,
}

impl Redactor for WithoutGrants<'_> {
    fn may_show(&self, path: &Path) -> bool {
        self.capabilities.check(&Need::Read(path.into())) == Verdict::Free
    }

    fn mask(&self, text: &str) -> String {
        self.masker.text(text).into_owned()
    }
}

/// The project's undo store, which uses `masker` to recognise secrets.
pub fn store(project: &Project, masker: &Arc<Masker>) -> Store {
    let masker = masker.clone();
    Store::masking(project.dirs.state.join("undo"), project.root.clone(), move |bytes| match masker.bytes(bytes) {
        Cow::Owned(masked) => Some(masked),
        Cow::Borrowed(_) => None,
    })
}

pub async fn diff(services: &Arc<Services>, call: Option<&str>) -> Result<Diff, UndoError> {
    with_store(services, call, |services, call| {
        let capabilities = services.policy.now().capabilities(Grants::default(), &SandboxInfo::default());
        services.undo.diff(call, &WithoutGrants { capabilities, masker: &all_secrets(services) })
    })
    .await
}

pub async fn undo(services: &Arc<Services>, call: Option<&str>) -> Result<Undone, UndoError> {
    let undone = with_store(services, call, |services, call| {
        let mut undone = services.undo.undo(call)?;
        let masker = all_secrets(services);
        undone.changes.mask_names(|name| masker.text(name).into_owned());
        Ok(undone)
    })
    .await?;
    let call = Call::new("undo", crate::json::raw(&json!({ "call": undone.call })), services.session.clone());
    let call_state = CallState::of_undo(services, call, &undone);
    if let Err(error) = call_state.commit(Status::Ok, None, None).await {
        call_state.log(toolhost_protocol::Level::Warn, &error.to_string(), "");
    }
    Ok(undone)
}

async fn with_store<T: Send + 'static>(
    services: &Arc<Services>,
    call: Option<&str>,
    work: fn(&Services, Option<&str>) -> Result<T, UndoError>,
) -> Result<T, UndoError> {
    let (owned, call) = (services.clone(), call.map(str::to_owned));
    let done = tokio::task::spawn_blocking(move || work(&owned, call.as_deref())).await;
    done.map_err(|error| UndoError::Store {
        folder: services.project.dirs.state.clone(),
        cause: io::Error::other(error),
    })?
}

/// A separate masker that knows every secret, since a changed file may contain one that its call never asked for. The
/// host's own masker must not learn them, or a tool could test guesses against it.
fn all_secrets(services: &Services) -> Masker {
    let masker = Masker::default();
    let stored = services.secrets.list().unwrap_or_default().into_iter();
    stored.filter_map(|(key, _)| services.secrets.get(&key).ok()?).for_each(|value| masker.add(&value));
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        if Secrets::is_secret_variable(&name) { masker.add(&value) } else { masker.add_variable(&name, &value) }
    }
    services.project.root.read_dir().into_iter().flatten().flatten().for_each(|entry| masker.add_file(&entry.path()));
    masker
}
