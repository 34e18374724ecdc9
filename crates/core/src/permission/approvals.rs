//! Pending permission requests, for calls whose client cannot prompt. Each is a file in the user's state folder until a
//! person answers it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use toolhost_policy::{Policy, Project, Store, StoreError, digest, write_atomic};

use super::PendingRequest;
use super::waiting::{Unanswered, WaitingCall, Watching};
use crate::caller::Choice;

const REQUEST_TTL: Duration = Duration::from_secs(24 * 60 * 60);
const ONCE_TTL: Duration = Duration::from_secs(10 * 60);
/// How long a call waits for a watcher, who may have left. The request stays pending afterwards.
const MAX_ANSWER_WAIT: Duration = Duration::from_secs(5 * 60);
const ANSWER_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_WAITING: usize = 200;
const WAITING: &str = "json";
const ALLOWED_ONCE: &str = "once";

/// Why an answer was not recorded.
#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    #[error("no request `{0}` is waiting; `toolhost approve` lists those that are")]
    Unknown(String),
    #[error("this request takes {}", .0.iter().map(|choice| choice.name()).collect::<Vec<_>>().join(" or "))]
    NotOffered(&'static [Choice]),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot write {}: {cause}", .path.display())]
    Write { path: PathBuf, cause: std::io::Error },
}

/// How a call's wait for an answer ended.
pub(super) enum WaitOutcome {
    Answered(Choice),
    /// `toolhost allow` or `deny` has decided it.
    Settled,
    Unanswered,
}

/// One project's waiting requests.
pub struct Approvals {
    project: Arc<Project>,
    folder: PathBuf,
}

impl Approvals {
    /// Opens the project's requests. This needs no running host.
    pub fn new(project: &Arc<Project>) -> Self {
        let name = digest(&[project.root.as_os_str().as_encoded_bytes()]);
        Self { project: project.clone(), folder: project.dirs.state.join("pending").join(&name[..32]) }
    }

    /// The pending requests, oldest first. Those that the policy has since decided are removed.
    pub fn list(&self) -> Vec<PendingRequest> {
        let mut requests = self.stored();
        if !requests.is_empty() {
            let policy = Policy::load(&self.project);
            for settled in requests.extract_if(.., |request| request.is_settled(&policy)) {
                self.withdraw(&settled);
            }
        }
        requests
    }

    /// The requests for which a call is waiting right now, oldest first.
    pub fn held(&self) -> Vec<PendingRequest> {
        let mut requests: Vec<PendingRequest> = Vec::new();
        for call in Unanswered::all(&self.folder) {
            if requests.iter().all(|known| known.id != call.request_id) {
                requests.extend(read(&self.folder.join(call.request_id).with_extension(WAITING), REQUEST_TTL));
            }
        }
        requests
    }

    /// Registers this process as a watcher, so that calls wait for its answers.
    pub fn watch(&self) -> Result<Watching, ApprovalError> {
        Watching::start(&self.folder).map_err(|cause| ApprovalError::Write { path: self.folder.clone(), cause })
    }

    pub(super) fn is_watched(&self) -> bool {
        Watching::is_anyone(&self.folder)
    }

    /// Waits for an answer to `request`, for as long as someone is watching.
    pub(super) async fn wait_for_answer(&self, request: &PendingRequest, is_settled: impl Fn() -> bool) -> WaitOutcome {
        let Ok(call) = WaitingCall::new(&self.folder, &request.id) else { return WaitOutcome::Unanswered };
        let deadline = tokio::time::Instant::now() + MAX_ANSWER_WAIT;
        loop {
            // Checked before the answer, so that an answer given just before the watcher leaves is not missed.
            let is_over = !self.is_watched() || deadline <= tokio::time::Instant::now();
            if let Some(choice) = call.answer() {
                return WaitOutcome::Answered(choice);
            }
            if is_settled() {
                return call.answer().map_or(WaitOutcome::Settled, WaitOutcome::Answered);
            }
            // Submitted again each time, since an answer for another call with this question withdraws it.
            if is_over || self.submit(request).is_err() {
                return WaitOutcome::Unanswered;
            }
            tokio::time::sleep(ANSWER_POLL_INTERVAL).await;
        }
    }

    fn stored(&self) -> Vec<PendingRequest> {
        let files = self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let waiting = files.filter(|file| file.extension().is_some_and(|extension| extension == WAITING));
        let mut requests: Vec<_> = waiting.filter_map(|file| read(&file, REQUEST_TTL)).collect();
        requests.sort_by_key(|request| request.asked_at);
        requests
    }

    /// Records a person's answer. A waiting call continues with it. After a yes, a refused call works when it is
    /// retried.
    pub fn answer(&self, id: &str, choice: Choice) -> Result<PendingRequest, ApprovalError> {
        let request = self.stored().into_iter().find(|request| request.id == id);
        let request = request.ok_or_else(|| ApprovalError::Unknown(id.into()))?;
        if !request.choices().contains(&choice) {
            return Err(ApprovalError::NotOffered(request.choices()));
        }
        self.remember(&request, choice)?;
        let mut waiting = Unanswered::all(&self.folder).into_iter().filter(|call| call.request_id == id);
        match request.left_after(choice) {
            // A single-use yes goes to just one of the waiting calls.
            Some(_) if waiting.any(|call| call.answer(choice)) => {}
            Some(left) => self.write(&left, ALLOWED_ONCE)?,
            None => waiting.for_each(|call| _ = call.answer(choice)),
        }
        Ok(request)
    }

    pub(super) fn submit(&self, request: &PendingRequest) -> Result<(), ApprovalError> {
        // A client that keeps retrying costs one read each time.
        if read(&self.path(request, WAITING), REQUEST_TTL).is_some() {
            return Ok(());
        }
        self.stored().iter().rev().skip(MAX_WAITING - 1).for_each(|oldest| self.withdraw(oldest));
        self.write(request, WAITING)
    }

    /// Uses up a waiting "once". Removing the file is what makes it single-use between hosts.
    pub(super) fn take_once(&self, request: &PendingRequest) -> bool {
        let file = self.path(request, ALLOWED_ONCE);
        read(&file, ONCE_TTL).is_some_and(|answered| answered.fingerprint() == request.fingerprint())
            && std::fs::remove_file(file).is_ok()
    }

    pub(super) fn put_back_once(&self, request: &PendingRequest) {
        self.write(request, ALLOWED_ONCE).ok();
    }

    pub(super) fn remember(&self, request: &PendingRequest, choice: Choice) -> Result<(), StoreError> {
        request.remember(choice, &Store::new(&self.project))?;
        self.withdraw(request);
        Ok(())
    }

    fn withdraw(&self, request: &PendingRequest) {
        std::fs::remove_file(self.path(request, WAITING)).ok();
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

/// Reads a request's file, and deletes it if it has expired.
fn read(file: &Path, lasts: Duration) -> Option<PendingRequest> {
    let request: PendingRequest = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    if request.asked_at.elapsed().is_ok_and(|age| age > lasts) {
        std::fs::remove_file(file).ok();
        return None;
    }
    request.is_valid().then_some(request)
}
