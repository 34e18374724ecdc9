//! A sandbox that runs one script as a process: with standard streams of its own, and no calls. The JavaScript half is
//! `runtime-js/src/node/program.ts`.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};

use toolhost_protocol::Request;

use crate::link;

static IS_PROGRAM: AtomicBool = AtomicBool::new(false);

/// Puts pipes in place of the standard streams, and gives the host their other ends.
pub fn open_streams() -> io::Result<()> {
    let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let theirs = [input.1.as_fd(), output.0.as_fd(), errors.0.as_fd()];
    link::ask_blocking(Request::Streams, &theirs).map_err(link::io_error)?;
    rustix::stdio::dup2_stdin(input.0)?;
    rustix::stdio::dup2_stdout(output.1)?;
    rustix::stdio::dup2_stderr(errors.1)?;
    IS_PROGRAM.store(true, Ordering::Relaxed);
    Ok(())
}

pub fn is_program() -> bool {
    IS_PROGRAM.load(Ordering::Relaxed)
}
