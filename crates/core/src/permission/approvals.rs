//! Requests that nobody could be asked about. Each is a file in the user's state folder until a person answers it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use toolhost_files::content_hash;
use toolhost_policy::{Need, Project, Source, Store, StoreError, Target, write_atomic};

use super::Consent;
use crate::Choice;

const FORMAT_VERSION: u32 = 1;
const REQUEST_LASTS: Duration = Duration::from_secs(24 * 60 * 60);
const ONCE_LASTS: Duration = Duration::from_secs(10 * 60);
const MOST_WAITING: usize = 200;

/// A question that is waiting for a person.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingRequest {
    v: u32,
    /// The same question always gets the same id, so an answer fits that question alone.
    pub id: String,
    pub tool: String,
    /// As a prompt would show it.
    pub text: String,
    pub needs: Vec<Need>,
    pub asked_at: SystemTime,
    /// The tool's own source first.
    sources: Vec<Source>,
    is_first_call: bool,
    is_every_call: bool,
}

impl PendingRequest {
    pub(super) fn new(tool: String, sources: Vec<Source>, text: String, consent: Consent, needs: Vec<Need>) -> Self {
        let id =
            format!("{:032x}", content_hash(format!("{tool:?}{sources:?}{text:?}{needs:?}").as_bytes()))[..10].into();
        let (is_first_call, is_every_call) = (consent == Consent::FirstCall, consent == Consent::EveryCall);
        Self {
            v: FORMAT_VERSION,
            id,
            tool,
            text,
            needs,
            asked_at: SystemTime::now(),
            sources,
            is_first_call,
            is_every_call,
        }
    }

    /// The answers that make sense for it.
    pub fn choices(&self) -> &'static [Choice] {
        if self.is_every_call && self.needs.is_empty() { Choice::YES_OR_NO } else { Choice::ALL }
    }
}

/// Why an answer was not recorded.
#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    #[error("no request `{0}` is waiting; `toolhost approve` lists those that are")]
    Unknown(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot write {}: {cause}", .path.display())]
    Write { path: PathBuf, cause: std::io::Error },
}

/// One project's waiting requests.
pub struct Approvals {
    project: Arc<Project>,
    folder: PathBuf,
}

impl Approvals {
    /// Needs no running host.
    pub fn new(project: &Arc<Project>) -> Self {
        let name = format!("{:032x}", content_hash(project.root.as_os_str().as_encoded_bytes()));
        Self { project: project.clone(), folder: project.dirs.state.join("pending").join(name) }
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<PendingRequest> {
        let files = self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let waiting = files.filter(|file| file.extension().is_some_and(|extension| extension == "json"));
        let mut requests: Vec<_> = waiting.filter_map(|file| read(&file, REQUEST_LASTS)).collect();
        requests.sort_by_key(|request| request.asked_at);
        requests
    }

    /// Records a person's answer. After a yes, the call that was refused works when it is tried again.
    pub fn answer(&self, id: &str, choice: Choice) -> Result<PendingRequest, ApprovalError> {
        let request = self.list().into_iter().find(|request| request.id == id);
        let request = request.ok_or_else(|| ApprovalError::Unknown(id.into()))?;
        self.remember(&request, choice)?;
        if choice == Choice::Once {
            self.write(&PendingRequest { asked_at: SystemTime::now(), ..request.clone() }, "once")?;
        }
        Ok(request)
    }

    pub(super) fn submit(&self, request: &PendingRequest) -> Result<(), ApprovalError> {
        let waiting = self.list();
        for oldest in &waiting[..waiting.len().saturating_sub(MOST_WAITING)] {
            std::fs::remove_file(self.path(oldest, "json")).ok();
        }
        self.write(request, "json")
    }

    /// Uses up a waiting "once". Removing the file is what makes it single-use between hosts.
    pub(super) fn take_once(&self, request: &PendingRequest) -> bool {
        let file = self.path(request, "once");
        let is_same = |answered: PendingRequest| (&answered.text, &answered.needs) == (&request.text, &request.needs);
        read(&file, ONCE_LASTS).is_some_and(is_same) && std::fs::remove_file(file).is_ok()
    }

    /// Stores what an answer means for later calls.
    pub(super) fn remember(&self, request: &PendingRequest, choice: Choice) -> Result<(), StoreError> {
        let store = Store::new(&self.project);
        let policy = toolhost_policy::Policy::load(&self.project);
        let tool = Target::Tool { source: request.sources[0].clone(), name: request.tool.clone() };
        match choice {
            Choice::Deny if request.is_first_call => store.deny(&tool)?,
            Choice::Once | Choice::Deny => {}
            Choice::Folder if policy.is_in_tool_folders(&request.sources[0]) => {
                store.allow(&Target::Folder, &request.needs)?
            }
            Choice::Always | Choice::Folder => {
                if request.is_first_call {
                    store.allow(&tool, &request.needs)?;
                }
                request.sources.iter().try_for_each(|source| store.grant(source, &request.needs))?;
            }
        }
        std::fs::remove_file(self.path(request, "json")).ok();
        Ok(())
    }

    fn path(&self, request: &PendingRequest, extension: &str) -> PathBuf {
        self.folder.join(&request.id).with_extension(extension)
    }

    fn write(&self, request: &PendingRequest, extension: &str) -> Result<(), ApprovalError> {
        let path = self.path(request, extension);
        let written = serde_json::to_vec(request).map_err(Into::into).and_then(|json| write_atomic(&path, &json));
        written.map_err(|cause| ApprovalError::Write { path, cause })
    }
}

/// An expired request is removed on the way.
fn read(file: &std::path::Path, lasts: Duration) -> Option<PendingRequest> {
    let request: PendingRequest = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    if request.asked_at.elapsed().is_ok_and(|age| age > lasts) {
        std::fs::remove_file(file).ok();
        return None;
    }
    (request.v == FORMAT_VERSION && !request.sources.is_empty()).then_some(request)
}
