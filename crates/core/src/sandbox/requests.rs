//! Answers what a sandbox asks. Every arm passes through [`Access`](crate::permission::Access) before anything happens.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use toolhost_protocol::{ActivityRequest, Answer, Fault, Reply, Request};

use super::programs::Programs;
use super::{Requester, Sandbox};

/// Starts answering a sandbox's request. The steps that depend on the order of requests are done before this returns.
pub fn answer(
    sandbox: &Arc<Sandbox>,
    incoming: ActivityRequest,
    descriptors: Vec<OwnedFd>,
) -> BoxFuture<'static, Answer> {
    let (access, performer) = (sandbox.access_of(incoming.activity), sandbox.performer.clone());
    match incoming.request {
        Request::Fetch(start) => sandbox.fetches.start(&access, *start, performer).boxed(),
        Request::FetchUpload(id, chunk) => sandbox.fetches.upload(id, chunk).boxed(),
        Request::FetchDownload(id) => sandbox.fetches.download(id).boxed(),
        Request::FetchAbort(id) => {
            sandbox.fetches.abort(id);
            std::future::ready(Ok(Reply::Done)).boxed()
        }
        request => performer.answer(Requester { sandbox: sandbox.clone(), access }, request, descriptors),
    }
}

impl Requester {
    /// Performs a request for real.
    pub async fn perform(&self, request: Request, descriptors: Vec<OwnedFd>) -> Answer {
        let Self { sandbox, access } = self;
        match request {
            Request::PathAccess(path_access, path) => access.path_access(path_access, &path).await?,
            Request::Change(change) => access.change(change).await?,
            Request::Connect(endpoint) => access.connect(endpoint).await?,
            Request::Listen(endpoint) => access.listen(endpoint).await?,
            Request::Resolve(endpoint) => return access.resolve(&endpoint).await.map(Reply::Addresses),
            Request::Variable(name) => return access.variable(&name).await.map(Reply::Text),
            Request::Secret(key) => return access.secret(&key).await.map(Reply::Text),
            Request::Client { method, params } => return access.ask_client(&method, &params).await.map(Reply::Text),
            Request::Spawn(command) => return Programs::start(sandbox, access, *command, descriptors).await,
            Request::Streams => return Err(Fault::Failed("this sandbox runs no program".into())),
            Request::Wait(pid) => return sandbox.programs.wait(pid).await,
            Request::ExitWithin(pid, limit) => return sandbox.programs.exit_within(pid, limit).await,
            Request::Signal(pid, signal) => return sandbox.programs.signal(pid, signal),
            Request::Clock | Request::Vault(_) | Request::File(_) => {
                return Err(Fault::Failed("this call is not being recorded".into()));
            }
            Request::Fetch(_) | Request::FetchUpload(..) | Request::FetchDownload(_) | Request::FetchAbort(_) => {
                unreachable!("`answer` takes these")
            }
        }
        Ok(Reply::Done)
    }
}
