fn main() {
    // Relocating a position-independent executable of this size takes a fifth of a one-shot call, in the host and again
    // in each sandbox. Libraries, the stack and V8's heap are still placed at random.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo:rustc-link-arg-bins=-no-pie");
        // See `boot_heap.rs` in the sandbox crate.
        println!("cargo:rustc-link-arg-bins=-Wl,--wrap=mmap,--wrap=munmap");
    }
    println!("cargo:rerun-if-changed=build.rs");
}
