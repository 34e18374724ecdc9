//! `fs.watch`, in place of Deno's ops, which would follow links out of what the tool may read.
//!
//! Invariant: an event names a file only if the tool could list the folder that holds it, or asked to watch that file.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use deno_core::{AsyncRefCell, CancelFuture, CancelHandle, OpState, RcRef, Resource, ResourceId, op2};
use deno_error::JsErrorBox;
use notify::event::{ModifyKind, RenameMode};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use serde::Serialize;
use tokio::sync::mpsc;
use toolhost_files::{Follow, PathAccess, resolve};
use toolhost_policy::Verdict;

use crate::checks;
use crate::process_state::process_state;

/// Further events are dropped until the tool catches up, as the kernel does with its own queue.
const MAX_QUEUED_EVENTS: usize = 16_384;

#[derive(Serialize)]
struct Change {
    /// Deno's Node layer turns `rename` into the event of that name, and `modify` into `change`.
    kind: &'static str,
    paths: [PathBuf; 1],
}

struct Watch {
    roots: Vec<PathBuf>,
    changes: AsyncRefCell<mpsc::Receiver<io::Result<Change>>>,
    closed: CancelHandle,
    _watcher: RecommendedWatcher,
}

impl Resource for Watch {
    fn close(self: Rc<Self>) {
        self.closed.cancel();
    }
}

/// Replaces `op_fs_events_open`.
#[op2]
#[smi]
pub fn op_start_watching(
    state: &mut OpState,
    recursive: bool,
    #[serde] _ignore: Vec<String>,
    #[serde] paths: Vec<String>,
) -> Result<ResourceId, io::Error> {
    let roots: Vec<_> = paths.iter().map(|path| resolve(path.as_ref(), Follow::Yes)).collect::<Result<_, _>>()?;
    roots.iter().try_for_each(|root| checks::check_access(PathAccess::Read, root))?;
    let (sender, changes) = mpsc::channel(MAX_QUEUED_EVENTS);
    let on_event = move |event: notify::Result<notify::Event>| {
        if let Some(change) = event.map(to_change).map_err(to_io_error).transpose() {
            sender.try_send(change).ok();
        }
    };
    let config = notify::Config::default().with_follow_symlinks(false);
    let mut watcher = RecommendedWatcher::new(on_event, config).map_err(to_io_error)?;
    let mode = if recursive { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
    roots.iter().try_for_each(|root| watcher.watch(root, mode)).map_err(to_io_error)?;
    let watch = Watch { roots, changes: changes.into(), closed: CancelHandle::new(), _watcher: watcher };
    Ok(state.resource_table.add(watch))
}

/// Replaces `op_fs_events_poll`. Gives nothing once the watch is closed.
#[op2]
#[serde]
pub async fn op_next_change(state: Rc<RefCell<OpState>>, #[smi] id: ResourceId) -> Result<Option<Change>, JsErrorBox> {
    let watch = state.borrow().resource_table.get::<Watch>(id).map_err(JsErrorBox::from_err)?;
    let mut changes = RcRef::map(&watch, |watch| &watch.changes).borrow_mut().await;
    let is_watched = |path: &Path| watch.roots.iter().any(|root| root == path);
    let is_listed = |path: &Path| path.parent().is_some_and(|up| is_watched(up) || is_readable(up));
    while let Ok(Some(change)) = changes.recv().or_cancel(RcRef::map(&watch, |watch| &watch.closed)).await {
        let change = change.map_err(JsErrorBox::from_err)?;
        if is_watched(&change.paths[0]) || is_listed(&change.paths[0]) {
            return Ok(Some(change));
        }
    }
    Ok(None)
}

/// Never prompts: a prompt about a folder that the tool never named would itself reveal that the folder changed.
fn is_readable(folder: &Path) -> bool {
    matches!(process_state().readable.read().check(folder), Verdict::Free | Verdict::Granted)
}

fn to_change(event: notify::Event) -> Option<Change> {
    let kind = match event.kind {
        // The old and the new name of a rename have each had their own event already.
        EventKind::Access(_) | EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return None,
        EventKind::Create(_) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) => "rename",
        _ => "modify",
    };
    Some(Change { kind, paths: [event.paths.into_iter().next()?] })
}

/// Drops the error's paths, which the tool may not be allowed to see.
fn to_io_error(error: notify::Error) -> io::Error {
    match error.kind {
        notify::ErrorKind::Io(error) => error,
        notify::ErrorKind::PathNotFound => io::ErrorKind::NotFound.into(),
        kind => io::Error::other(notify::Error::new(kind).to_string()),
    }
}
