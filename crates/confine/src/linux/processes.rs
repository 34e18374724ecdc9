//! Limits signals, priority changes and System V IPC to the tool's own programs.
//!
//! The arguments checked here are passed in registers, which a second thread cannot change, so the kernel can safely
//! continue the call.

use std::collections::HashSet;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::call::{Call, DONE, Outcome, Reply};
use super::checked;
use super::procfs::Status;
use super::tree::Tree;
use crate::Forbidden;

/// The System V objects that one tool's programs have created. Each is the number of the creating system call, and the
/// object's id.
#[derive(Default)]
pub struct Ipc(Mutex<HashSet<(i64, i32)>>);

/// Whether `target` is a process of the tree or, if negative, one of its process groups.
fn is_in_tree(tree: &Tree, target: i32) -> bool {
    if target < 0 { target != -1 && tree.has_group(target.saturating_neg()) } else { target == 0 || tree.has(target) }
}

pub fn kill(call: &Call) -> Outcome {
    let (target, signal) = (call.int(0), call.int(1));
    if is_in_tree(&call.tree, target) {
        return Ok(Reply::Continue);
    }
    // Landlock keeps a program's signals within its own tree, so the host sends those for the tool's other trees.
    // Signal 0 only asks whether the process exists, which `stat` on `/proc` would tell too.
    if signal == 0 || call.tree.family.any_tree(|tree| is_in_tree(tree, target)) {
        // SAFETY: this touches no memory.
        return checked(unsafe { libc::kill(target, signal) }).map(Reply::Value);
    }
    outside(call, target)
}

/// Lets a call on another process, or on a process group, go on if that is one of the tool's.
pub fn continue_if_own(call: &Call, target: i32) -> Outcome {
    match is_in_tree(&call.tree, target) || call.tree.family.any_tree(|tree| is_in_tree(tree, target)) {
        true => Ok(Reply::Continue),
        false => outside(call, target),
    }
}

/// Answers a call whose target is not one of the tool's live processes.
fn outside(call: &Call, target: i32) -> Outcome {
    // SAFETY: signal 0 only asks.
    if checked(unsafe { libc::kill(target, 0) }) == Err(Errno::SRCH) {
        return Err(Errno::SRCH);
    }
    // The tracer has let go of a child that has exited and that its parent has not collected yet.
    if Status::of(target.unsigned_abs()).is_some_and(|status| status.is_zombie()) {
        let is_harmless = target > 0 && call.number == libc::SYS_pidfd_open;
        return Ok(if is_harmless { Reply::Continue } else { DONE });
    }
    call.refuse(Forbidden::OtherProcess);
    Err(Errno::PERM)
}

/// `kind` is as for `setpriority`.
pub fn set_priority(call: &Call, kind: i32) -> Outcome {
    match (kind as u32, call.int(1)) {
        (libc::PRIO_PROCESS, target @ 0..) => continue_if_own(call, target),
        (libc::PRIO_PGRP, target @ 0..) => continue_if_own(call, -target),
        _ => Err(Errno::PERM),
    }
}

/// Performs `shmget`, `semget` or `msgget`. The host creates the object itself, so that it can record which tool owns
/// it.
pub fn get_ipc(call: &Call) -> Outcome {
    let flags_at = if call.number == libc::SYS_msgget { 1 } else { 2 };
    let get = |more: i32| {
        let mut args = call.args;
        args[flags_at] |= more as u64;
        // SAFETY: these calls take only numbers.
        checked(unsafe { libc::syscall(call.number, args[0], args[1], args[2]) })
    };
    let mut own = call.tree.family.ipc.0.lock();
    if call.int(0) == libc::IPC_PRIVATE || call.int(flags_at) & libc::IPC_CREAT != 0 {
        match get(libc::IPC_EXCL) {
            Err(Errno::EXIST) => {}
            made => return made.inspect(|id| _ = own.insert((call.number, *id as i32))).map(Reply::Value),
        }
    }
    match get(0)? {
        id if own.contains(&(call.number, id as i32)) => Ok(Reply::Value(id)),
        _ => Err(call.refuse(Forbidden::OtherProcess)),
    }
}

/// Lets a call on a System V object continue if the tool owns the object. `kind` is the system call that creates such
/// objects.
pub fn use_ipc(call: &Call, kind: i64) -> Outcome {
    match call.tree.family.ipc.0.lock().contains(&(kind, call.int(0))) {
        true => Ok(Reply::Continue),
        false => Err(call.refuse(Forbidden::OtherProcess)),
    }
}
