//! The keeper: a tiny process that stands between the host and one program, and ends the program's whole tree when
//! the host says so or dies.
//!
//! It is the first process of a confined program's PID namespace, and the subreaper of an unconfined one, so
//! daemonising does not escape it. It shares the host's memory: see [`super::script`] for what that forbids.

use std::ffi::{c_int, c_void};

use super::script::{Script, raw};

/// Asks for a TCP socket in the program's network namespace. Smaller bytes are signals for the program.
pub const OPEN_IPV4_SOCKET: u8 = 0xf4;
pub const OPEN_IPV6_SOCKET: u8 = 0xf6;
/// Says that the host has taken that socket.
pub const FORGET_SOCKET: u8 = 0xf0;
/// Added to a signal to send it to the program's process group.
pub const TO_GROUP: u8 = 0x80;
pub const STACK_BYTES: usize = 64 * 1024;

/// All that the keeper reads. The host keeps it alive and unchanged until the keeper is reaped.
pub struct Orders {
    /// Run by the keeper.
    pub setup: Script,
    /// Run by the program's process; ends in `execve`.
    pub program: Script,
    pub program_stack: usize,
    pub confined: bool,
    /// Commands arrive here and numbers go back, the program's process id first. Closing it ends the tree.
    pub control: usize,
    /// Takes the program's wait status.
    pub status: usize,
}

macro_rules! sys {
    ($number:ident $(, $arg:expr)*) => {
        // SAFETY: every pointer passed in this file is to a live local of the size that the call expects.
        unsafe { raw(libc::$number, &[$($arg as usize),*]) }
    };
}

/// The keeper's entry point. Every signal is blocked on entry and stays so.
pub extern "C" fn main(orders: *mut c_void) -> c_int {
    // SAFETY: see `Orders`.
    let shared = unsafe { &*orders.cast::<Orders>() };
    // SAFETY: this is a new process.
    if !unsafe { shared.setup.run() } {
        return 1;
    }
    // Descriptors are shared until `execve`, which leaves the keeper holding the seccomp listener.
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
    // SAFETY: the stack is reserved for this. On failure libc sets `errno` of the host thread, which is waiting for us.
    let program = unsafe { libc::clone(become_program, shared.program_stack as *mut c_void, flags, orders) };
    if program < 0 {
        return 1;
    }
    sys!(SYS_close_range, 0, 2, 0);
    send(shared.control, program);
    let mut tree = Tree { orders: shared, program, running: true };
    tree.watch();
    tree.end();
    0
}

extern "C" fn become_program(orders: *mut c_void) -> c_int {
    // SAFETY: see `Orders`; this is a new process.
    unsafe { (*orders.cast::<Orders>()).program.run() };
    127
}

fn send(descriptor: usize, number: i32) {
    sys!(SYS_write, descriptor, &raw const number, 4);
}

struct Tree<'a> {
    orders: &'a Orders,
    program: i32,
    running: bool,
}

impl Tree<'_> {
    /// Obeys the host until it hangs up or no process is left.
    fn watch(&mut self) {
        let all = u64::MAX;
        let signals = sys!(SYS_signalfd4, -1i32, &raw const all, 8, 0);
        let mut socket = -1;
        loop {
            let sources = [self.orders.control as i32, signals as i32];
            let mut polls = sources.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            sys!(SYS_ppoll, polls.as_mut_ptr(), 2, 0, 0, 0);
            if polls[0].revents != 0 {
                let mut command = 0u8;
                if sys!(SYS_read, self.orders.control, &raw mut command, 1) != 1 {
                    return;
                }
                if let OPEN_IPV4_SOCKET | OPEN_IPV6_SOCKET = command {
                    let family = if command == OPEN_IPV4_SOCKET { libc::AF_INET } else { libc::AF_INET6 };
                    sys!(SYS_close, socket);
                    socket = sys!(SYS_socket, family, libc::SOCK_STREAM | libc::SOCK_NONBLOCK, 0);
                    send(self.orders.control, socket as i32);
                } else if command == FORGET_SOCKET {
                    sys!(SYS_close, socket);
                    socket = -1;
                } else if command & TO_GROUP != 0 {
                    // Once the program is reaped, its id is only certain to be ours inside a namespace.
                    if self.running || self.orders.confined {
                        sys!(SYS_kill, -self.program, command & !TO_GROUP);
                    }
                } else {
                    self.signal(command.into());
                }
            }
            if polls[1].revents != 0 {
                let mut info = [0i32; 32];
                sys!(SYS_read, signals, info.as_mut_ptr(), size_of_val(&info));
                if info[0] != libc::SIGCHLD {
                    self.signal(info[0]);
                } else if !self.reap() {
                    return;
                }
            }
        }
    }

    fn signal(&self, signal: i32) {
        if self.running {
            sys!(SYS_kill, self.program, signal);
        }
    }

    /// Collects the children that have ended. False once there are none left.
    fn reap(&mut self) -> bool {
        loop {
            let mut status = 0i32;
            let child = sys!(SYS_wait4, -1i32, &raw mut status, libc::WNOHANG | libc::__WALL, 0);
            if child <= 0 {
                return child == 0;
            }
            if self.running && child == self.program as isize {
                self.running = false;
                send(self.orders.status, status);
            }
        }
    }

    /// Kills what is left. For a confined program, leaving is enough: the kernel empties the namespace.
    fn end(&self) {
        if self.orders.confined {
            return;
        }
        if self.running {
            sys!(SYS_kill, -self.program, libc::SIGKILL);
        }
        // Each death hands us its orphans, so go round until there is nobody that we may kill.
        while kill_children() {
            sys!(SYS_wait4, -1i32, 0, libc::__WALL, 0);
            while sys!(SYS_wait4, -1i32, 0, libc::WNOHANG | libc::__WALL, 0) > 0 {}
        }
    }
}

fn kill_children() -> bool {
    let mut list = [0u8; 4096];
    let file = sys!(SYS_openat, libc::AT_FDCWD, c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
    let length = sys!(SYS_read, file, list.as_mut_ptr(), list.len()).max(0) as usize;
    sys!(SYS_close, file);
    let (mut child, mut killed) = (0usize, false);
    // A space follows each id, so one that the buffer cut short is never used.
    for byte in list.iter().take(length) {
        if byte.is_ascii_digit() {
            child = child * 10 + usize::from(byte - b'0');
        } else if child != 0 {
            killed |= sys!(SYS_kill, child, libc::SIGKILL) == 0;
            child = 0;
        }
    }
    killed
}
