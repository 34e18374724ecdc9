//! From `main` to the message loop: descriptors, limits and the kernel wall, all before V8 starts a thread.

use std::io;

use rustix::process::{Resource, Rlimit, setrlimit};
use toolhost_protocol::LaunchOptions;

use crate::{Images, checks, driver, link, platform, runtime};

/// Thread stacks, V8's code range and the runtime's own memory, on top of what the tool may use.
const OVERHEAD_MB: u64 = 192;

pub fn run(options: &LaunchOptions, images: &'static Images) -> ! {
    let outcome = prepare(options).and_then(|()| {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        tokio.block_on(async { driver::serve(runtime::start(options, images)).await })
    });
    if let Err(error) = outcome {
        eprintln!("the sandbox stopped: {error}");
    }
    link::exit()
}

fn prepare(options: &LaunchOptions) -> io::Result<()> {
    // Whatever the host's own parent left open would be the tool's to adopt.
    // SAFETY: nothing in this process owns a descriptor yet.
    unsafe { platform::close_inherited_descriptors() };
    // The host's sockets arrive as descriptors 0 and 1, which tools treat as theirs.
    let aside = |descriptor| rustix::io::fcntl_dupfd_cloexec(descriptor, 3);
    link::open(aside(rustix::stdio::stdin())?, aside(rustix::stdio::stdout())?);
    rustix::stdio::dup2_stdin(checks::null_device()?)?;
    rustix::stdio::dup2_stdout(rustix::stdio::stderr())?;

    // V8's own limit does not count ArrayBuffers.
    let limit = |resource, value| setrlimit(resource, Rlimit { current: Some(value), maximum: Some(value) });
    limit(Resource::Data, (options.memory_mb + OVERHEAD_MB) << 20)?;
    // A core file would put secrets on disk.
    limit(Resource::Core, 0)?;
    toolhost_wall::wall(&options.hidden).map_err(io::Error::other)
}
