//! Confinement on Linux: namespaces decide what a program sees, and Landlock and seccomp stand behind them.

mod filter;
mod keeper;
mod mounts;
mod network;
mod notify;
mod proxy;
mod restrict;
mod script;
mod tap;
mod tree;
mod view;
mod wall;

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustix::fs::{FileType, fstat};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::watch;
use tokio::task::JoinSet;
use toolhost_policy::Need;
pub use wall::wall;

use self::network::Network;
use self::notify::{Call, Listener};
use self::tap::Tap;
use self::tree::{Draft, Tree};
use self::view::{Placeholder, View};
use crate::child::Blocked;
use crate::command::Command;
use crate::{Child, Launch, Signaller, likely_blocked};

/// Goes through every step of confinement, short of running a program.
pub fn probe() -> io::Result<()> {
    let null = || File::open("/dev/null").map(OwnedFd::from);
    start_confined(&[null()?, null()?, null()?], &View::default(), &[], None).map(drop)
}

pub fn spawn_unconfined(stdio: [OwnedFd; 3], command: Command) -> io::Result<Child> {
    // Before Linux 5.9 there can be no keeper.
    // SAFETY: no descriptor has this number.
    static CAN_KEEP: LazyLock<bool> = LazyLock::new(|| unsafe { libc::syscall(libc::SYS_close_range, -1, -1, 0) } == 0);
    if !*CAN_KEEP {
        return crate::portable::spawn_unconfined(stdio, command);
    }
    let tree = Draft::new(&stdio, None, false)?.start(Some(&command))?;
    Ok(adopt(tree, Blocked::default(), async {}, |_| async {}))
}

pub fn spawn(mut launch: Launch, mut command: Command) -> io::Result<Child> {
    if command.unconfined {
        return spawn_unconfined(launch.stdio, command);
    }
    if !crate::can_confine() {
        return crate::portable::spawn(launch, command);
    }
    for descriptor in &launch.stdio {
        // Through a folder's descriptor the program could walk the host's own tree.
        if FileType::from_raw_mode(fstat(descriptor)?.st_mode).is_dir() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a folder cannot be a program's input or output"));
        }
    }
    let view = View::build(&launch, &mut command)?;
    network::set_proxy_variables(&mut command);
    let names = network::granted_names(&launch.capabilities);
    let tap = Tap::insert(&mut launch.stdio)?;
    let (tree, listener) = start_confined(&launch.stdio, &view, &names, Some(&command))?;
    let blocked = Blocked::default();
    let network = Network::new(tree.keeper.control.clone(), launch.capabilities.clone(), blocked.clone());
    let View { reserved, placeholders, .. } = view;
    let (listener, refused) = (listener.map(Listener::new).transpose()?, blocked.clone());
    let service = async move { answer_calls(listener, network, &reserved, &placeholders, refused).await };
    let (capabilities, home, guessed) = (launch.capabilities, launch.home, blocked.clone());
    Ok(adopt(tree, blocked, service, move |status| async move {
        let Some(tap) = tap else { return };
        let tail = tap.tail(Duration::from_millis(if status.success() { 100 } else { 1000 })).await;
        // Git reports success after a checkout that left some files as they were.
        let complaints: String =
            tail.split_inclusive('\n').filter(|line| !status.success() || line.starts_with("error: ")).collect();
        likely_blocked(&complaints, &capabilities, &command.cwd, &home)
            .into_iter()
            .for_each(|need| guessed.record(need));
    }))
}

/// Also returns the seccomp listener, unless the program has ended already.
fn start_confined(
    stdio: &[OwnedFd; 3],
    view: &View,
    names: &[String],
    command: Option<&Command>,
) -> io::Result<(Tree, Option<OwnedFd>)> {
    let ruleset = restrict::ruleset(stdio)?;
    let mut draft = Draft::new(stdio, Some(ruleset.descriptor.as_raw_fd()), true)?;
    mounts::build(&mut draft.setup, view, &network::hosts_file(names), &ruleset);
    network::raise_loopback(&mut draft.setup);
    let listener =
        restrict::apply(&mut draft.program, &ruleset, !(view.reserved.is_empty() && view.placeholders.is_empty()));
    let tree = draft.start(command)?;
    let listener = match tree.keeper.control.descriptor(tree.keeper.orders.program.value(listener) as i32) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EBADF)) => None,
        listener => Some(listener?),
    };
    Ok((tree, listener))
}

/// Looks after a tree until it is gone, with `service` running meanwhile. `ended` runs before the status is told.
fn adopt<Ended: Future<Output = ()> + Send>(
    tree: Tree,
    blocked: Blocked,
    service: impl Future<Output = ()> + Send + 'static,
    ended: impl FnOnce(ExitStatus) -> Ended + Send + 'static,
) -> Child {
    let Tree { pid, status: pipe, keeper } = tree;
    let (signaller, (report, status)) = (Signaller(keeper.control.clone()), watch::channel(None));
    tokio::spawn(async move {
        let lifetime = async {
            if let Some(status) = tree::read_status(pipe).await {
                ended(status).await;
                report.send_replace(Some(status));
            }
            let _ = keeper.gone().await;
        };
        tokio::join!(lifetime, service);
    });
    Child { pid, signaller, status, blocked }
}

async fn answer_calls(
    listener: Option<Listener>,
    network: Network,
    reserved: &[PathBuf],
    placeholders: &[Arc<Placeholder>],
    blocked: Blocked,
) {
    let Some(listener) = listener.map(Arc::new) else { return };
    let (network, mut connecting) = (Arc::new(network), JoinSet::new());
    while let Some(call) = listener.next().await {
        if !call.is_connect() {
            let errno = call.new_name().and_then(|name| judge_name(&call, &name, reserved, placeholders, &blocked));
            listener.answer(&call, errno);
        } else if let Some(address) = call.tcp_destination() {
            let (listener, network) = (listener.clone(), network.clone());
            connecting.spawn(async move {
                let _ = network.prepare(address).await;
                listener.answer(&call, None);
            });
            while connecting.try_join_next().is_some() {}
        } else {
            listener.answer(&call, None);
        }
    }
    network.finish().await;
}

/// The result of a call that would create `name`, where that is not left to the kernel.
fn judge_name(
    call: &Call,
    name: &Path,
    reserved: &[PathBuf],
    placeholders: &[Arc<Placeholder>],
    blocked: &Blocked,
) -> Option<i32> {
    let mode = call.mkdir_mode();
    if mode.is_some_and(|mode| placeholders.iter().any(|held| held.adopt_as_folder(name, mode).is_some())) {
        // To the program the folder is its own work, so this succeeds and the folder stays.
        return Some(0);
    }
    // An empty folder above a protected path is harmless; a link, or a folder moved into place, is not.
    let taken = reserved.iter().find(|path| name.starts_with(path) || path.starts_with(name) && mode.is_none())?;
    blocked.record(Need::Write(taken.clone()));
    Some(libc::EROFS)
}

fn watch_readable(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an owned descriptor stays open, and the same, for as long as the result holds it.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}
