//! Sandbox start-up, from `main` to the message loop: descriptors, resource limits, V8 and kernel restrictions.
//!
//! Invariant: the kernel restrictions (`toolhost_wall`) apply before the host's first message is read.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::runtime::Builder;
use toolhost_protocol::LaunchOptions;

use crate::driver::Driver;
use crate::{RuntimeAssets, checks, link, platform, runtime, template};

/// Thread stacks, V8's code range and the runtime's own memory, on top of what the tool may use.
const OVERHEAD_MB: u64 = 192;
/// An upper bound on the descriptor numbers in use after boot, which opens only a handful.
const DESCRIPTORS_AT_BOOT: RawFd = 32;
const TIMER_STACK_BYTES: usize = 128 << 10;

pub fn run(options: &LaunchOptions, assets: &'static RuntimeAssets) -> ! {
    let serve = if options.is_template { serve_as_fork } else { serve_alone };
    if let Err(error) = prepare(options).and_then(|()| serve(options, assets)) {
        eprintln!("the sandbox stopped: {error}");
    }
    link::exit()
}

fn serve_alone(options: &LaunchOptions, assets: &'static RuntimeAssets) -> io::Result<()> {
    toolhost_wall::wall().map_err(io::Error::other)?;
    let tokio = Builder::new_current_thread().enable_all().build()?;
    tokio.block_on(async { Driver::new(runtime::start(options, assets))?.serve().await })
}

/// Boots V8 as a template, and then continues as a sandbox in each fork.
fn serve_as_fork(options: &LaunchOptions, assets: &'static RuntimeAssets) -> io::Result<()> {
    // V8 runs its timers on the tokio runtime that it boots in. This one has no I/O driver, so forks share no
    // descriptor through it.
    let v8_timers = Builder::new_current_thread().enable_time().build()?;
    let mut driver = {
        let _context = v8_timers.enter();
        Driver::new(runtime::start(options, assets))?
    };
    platform::end_v8_workers()?;
    let printing = copies_of(rustix::stdio::stderr())?;

    let streams = template::serve(link::sockets()[0], &mut driver)?;

    let sockets = link::sockets().map(|socket| socket.as_raw_fd());
    replace(&streams.main, &sockets[..1])?;
    replace(&streams.blocking, &sockets[1..])?;
    replace(&streams.printed, &printing)?;
    drop(streams);
    toolhost_wall::wall().map_err(io::Error::other)?;
    let run_timers = move || v8_timers.block_on(std::future::pending::<()>());
    std::thread::Builder::new().stack_size(TIMER_STACK_BYTES).spawn(run_timers)?;
    rand::rng().reseed().map_err(io::Error::other)?;
    Builder::new_current_thread().enable_all().build()?.block_on(driver.serve())
}

/// Every descriptor that is open on the same file as `original`. Deno makes its own copies of the standard ones.
fn copies_of(original: BorrowedFd) -> io::Result<Vec<RawFd>> {
    let identity = |descriptor: BorrowedFd| rustix::fs::fstat(descriptor).map(|file| (file.st_dev, file.st_ino));
    let wanted = identity(original)?;
    // SAFETY: a number that is not open only makes `fstat` fail.
    Ok((0..DESCRIPTORS_AT_BOOT)
        .filter(|number| identity(unsafe { BorrowedFd::borrow_raw(*number) }) == Ok(wanted))
        .collect())
}

/// Makes each of `numbers` a copy of `new`.
fn replace(new: &OwnedFd, numbers: &[RawFd]) -> io::Result<()> {
    for number in numbers {
        // SAFETY: the descriptor is open, and `ManuallyDrop` leaves it open for its real owner.
        let mut old = std::mem::ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(*number) });
        rustix::io::dup2(new.as_fd(), &mut old)?;
    }
    Ok(())
}

fn prepare(options: &LaunchOptions) -> io::Result<()> {
    // Otherwise a tool could use any descriptor that the host's own parent left open.
    // SAFETY: nothing in this process owns a descriptor yet.
    unsafe { platform::close_inherited_descriptors() };
    // The host's sockets arrive as descriptors 0 and 1. Move them, because tools use those as stdin and stdout.
    let aside = |descriptor| rustix::io::fcntl_dupfd_cloexec(descriptor, 3);
    link::open(aside(rustix::stdio::stdin())?, aside(rustix::stdio::stdout())?);
    rustix::stdio::dup2_stdin(checks::null_device()?)?;
    rustix::stdio::dup2_stdout(rustix::stdio::stderr())?;

    // V8's own limit does not count ArrayBuffers.
    let bytes = (options.memory_mb + OVERHEAD_MB) << 20;
    let maximum = Some(bytes + crate::workers::MAX_RESERVED_BYTES);
    setrlimit(Resource::Data, Rlimit { current: Some(bytes), maximum })?;
    // A core file would put secrets on disk.
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    toolhost_wall::hide(&options.hidden).map_err(io::Error::other)
}
