//! Linker options that make the executable smaller and quicker to start.

use std::env;
use std::path::Path;
use std::process::Command;

/// The first glibc that can load packed relocations.
const MIN_GLIBC: (u32, u32) = (2, 36);
const MERGE_IDENTICAL_CODE: &str = "-Wl,--icf=all";

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    // Each crate has its own copies of generic functions. lld and mold merge them, and GNU ld does not know how.
    if linker_accepts(MERGE_IDENTICAL_CODE) == Some(true) {
        println!("cargo:rustc-link-arg-bins={MERGE_IDENTICAL_CODE}");
    }
    // With the unwinder built in, a start has one library fewer to load.
    if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name == "gnu") {
        println!("cargo:rustc-link-lib=static:-bundle=gcc_eh");
    }
    // Every start reads the relocations, which take 6 MB unpacked.
    if env::var("HOST") == env::var("TARGET") && glibc_version().is_some_and(|version| version >= MIN_GLIBC) {
        println!("cargo:rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// Links an empty program with `option`, and with the linker and flags of this build.
fn linker_accepts(option: &str) -> Option<bool> {
    let (out, flags) = (env::var("OUT_DIR").ok()?, env::var("CARGO_ENCODED_RUSTFLAGS").ok()?);
    let source = Path::new(&out).join("probe.rs");
    std::fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc
        .arg(source)
        .args(["--out-dir", &out, "--target", &env::var("TARGET").ok()?])
        .arg(format!("-Clink-arg={option}"));
    rustc
        .args(flags.split_terminator('\x1f'))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Some(rustc.output().ok()?.status.success())
}

fn glibc_version() -> Option<(u32, u32)> {
    let printed = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = printed.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
