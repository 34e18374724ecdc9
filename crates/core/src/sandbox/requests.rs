//! Answers what a sandbox asks. Every arm passes through [`Access`] before anything happens.

use std::os::fd::OwnedFd;
use std::path::Component;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use toolhost_files::Touch;
use toolhost_policy::Need;
use toolhost_protocol::{Answer, Fault, Question, Reply, Request};

use super::Sandbox;
use crate::permission::{Access, Mode};
use crate::replay::Tape;

/// What depends on the order of questions happens before this returns.
pub fn answer(sandbox: &Arc<Sandbox>, question: Question, descriptors: Vec<OwnedFd>) -> BoxFuture<'static, Answer> {
    let access = sandbox.access_of(question.activity);
    let work = match question.request {
        Request::Fetch(start) => sandbox.fetches.start(&access, *start, sandbox.tape.clone()).boxed(),
        Request::FetchUpload(id, chunk) => sandbox.fetches.upload(id, chunk).boxed(),
        Request::FetchDownload(id) => sandbox.fetches.download(id).boxed(),
        Request::FetchAbort(id) => {
            sandbox.fetches.abort(id);
            std::future::ready(Ok(Reply::Done)).boxed()
        }
        request => match sandbox.tape.clone() {
            Some(tape) => through_tape(tape, sandbox.clone(), access.clone(), request, descriptors).boxed(),
            None => perform(sandbox.clone(), access.clone(), request, descriptors).boxed(),
        },
    };
    if access.mode != Mode::Background {
        return work;
    }
    Box::pin(async move {
        let answer = work.await;
        access.audit_if_outside_calls().await;
        answer
    })
}

async fn perform(sandbox: Arc<Sandbox>, access: Arc<Access>, request: Request, descriptors: Vec<OwnedFd>) -> Answer {
    match request {
        Request::Touch(_, path)
            if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) =>
        {
            Err(Fault::Failed("the path is not resolved".into()))
        }
        Request::Touch(touch @ (Touch::Inspect | Touch::Read), path) => {
            access.touch(touch, path).await?;
            // The sandbox's own unit, and not the call's: what was allowed once must not be remembered there.
            Ok(Reply::Readable(sandbox.table.lock().unit.capabilities().read_scope()))
        }
        Request::Touch(touch, path) => access.touch(touch, path).await.map(|()| Reply::Done),
        Request::Connect(endpoint) => access.connect(endpoint).await.map(|()| Reply::Done),
        Request::Listen(endpoint) => access.listen(endpoint).await.map(|()| Reply::Done),
        Request::Resolve(endpoint) => access.resolve(&endpoint).await.map(Reply::Addresses),
        Request::Variable(name) => access.variable(&name).await.map(Reply::Text),
        Request::Secret(key) => access.secret(&key).await.map(Reply::Text),
        Request::Client { method, params } => access.ask_client(&method, &params).await.map(Reply::Text),
        Request::Spawn(command) => sandbox.programs.start(&access, *command, descriptors).await,
        Request::Wait(pid) => sandbox.programs.wait(pid).await,
        Request::Signal(pid, signal) => sandbox.programs.signal(pid, signal),
        Request::Clock | Request::Vault(_) => Err(Fault::Failed("this call is not being recorded".into())),
        Request::Fetch(_) | Request::FetchUpload(..) | Request::FetchDownload(_) | Request::FetchAbort(_) => {
            unreachable!("`answer` takes these")
        }
    }
}

/// The tape reaches [`perform`] only while it records.
async fn through_tape(
    tape: Arc<Tape>,
    sandbox: Arc<Sandbox>,
    access: Arc<Access>,
    request: Request,
    descriptors: Vec<OwnedFd>,
) -> Answer {
    let real = |request, descriptors| perform(sandbox.clone(), access.clone(), request, descriptors);
    let need = match request {
        Request::Touch(Touch::Inspect | Touch::Read, ref path) => Need::Read(path.clone()),
        Request::Touch(_, ref path) => Need::Write(path.clone()),
        Request::Connect(ref endpoint) | Request::Listen(ref endpoint) | Request::Resolve(ref endpoint) => {
            Need::Net(endpoint.clone())
        }
        Request::Clock => return tape.read_clock(),
        Request::Vault(call) => return tape.vault(&access, *call).await,
        Request::Variable(name) => return tape.variable(&access, &name).await.map(Reply::Text),
        Request::Secret(key) => return tape.secret(&access, &key).await.map(Reply::Text),
        Request::Client { method, params } => return tape.ask_client(&access, &method, &params).await.map(Reply::Text),
        Request::Spawn(command) => {
            let start = |command, descriptors| real(Request::Spawn(Box::new(command)), descriptors);
            return tape.spawn(&access, *command, descriptors, start).await;
        }
        Request::Wait(pid) => return tape.wait(pid, real(request, descriptors)).await,
        Request::Signal(..) if tape.is_replay() => return Ok(Reply::Done),
        Request::Signal(..) => return real(request, descriptors).await,
        Request::Fetch(_) | Request::FetchUpload(..) | Request::FetchDownload(_) | Request::FetchAbort(_) => {
            unreachable!("`answer` takes these")
        }
    };
    tape.access(&access, need, real(request, descriptors)).await
}
