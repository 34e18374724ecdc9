//! Links the executable for a quick start, which the host pays once and every sandbox again.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// The functions that a start runs. `scripts/order-symbols` writes it; names that have since changed are passed over.
const ORDER: &str = "startup-symbols.gz";

fn main() -> io::Result<()> {
    println!("cargo:rerun-if-changed={ORDER}");
    let target = env::var("TARGET").unwrap_or_default();
    if !target.ends_with("linux-gnu") {
        return Ok(());
    }
    let link_with = |argument: &str| println!("cargo:rustc-link-arg-bins={argument}");
    // Relocation would take a fifth of a one-shot call. Libraries, stacks and heaps are still placed at random.
    link_with("-no-pie");
    // See `boot_heap.rs` in the sandbox crate.
    link_with("-Wl,--wrap=mmap64,--wrap=munmap");

    if links_with_lld(&target)? {
        // Side by side, those functions take a few pages to map instead of a few from every part of the file.
        let order = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("order");
        io::copy(&mut flate2::read::GzDecoder::new(fs::File::open(ORDER)?), &mut fs::File::create(&order)?)?;
        link_with(&format!("-Wl,--symbol-ordering-file={},--no-warn-symbol-ordering", order.display()));
        // A file written through a mapping stays cached in small pages, which are slower to map again.
        link_with("-Wl,--no-mmap-output-file");
    }
    Ok(())
}

/// rustup's toolchain does on this target, unless it is told otherwise.
fn links_with_lld(target: &str) -> io::Result<bool> {
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let is_overridden = env::var_os("RUSTC_LINKER").is_some() || flags.contains("link");
    let printed = Command::new(env::var_os("RUSTC").unwrap_or_default()).args(["--print", "target-libdir"]).output()?;
    let has_lld = Path::new(String::from_utf8_lossy(&printed.stdout).trim()).with_file_name("bin/gcc-ld").exists();
    Ok(target.starts_with("x86_64") && has_lld && !is_overridden)
}
