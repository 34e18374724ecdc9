//! How the executable is built.

use std::io::Read;

#[test]
#[cfg(target_os = "linux")]
fn the_executable_is_position_independent() {
    const ET_DYN: u16 = 3;
    let mut header = [0; 18];
    std::fs::File::open(env!("CARGO_BIN_EXE_toolhost")).unwrap().read_exact(&mut header).unwrap();
    assert_eq!((&header[..4], u16::from_ne_bytes([header[16], header[17]])), (&b"\x7fELF"[..], ET_DYN));
}

#[test]
#[cfg(target_os = "linux")]
fn the_executables_relocations_are_read_only_before_it_runs() {
    let arguments = ["--wide", "--program-headers", "--dynamic", env!("CARGO_BIN_EXE_toolhost")];
    let headers = std::process::Command::new("readelf").args(arguments).output().unwrap().stdout;
    let headers = String::from_utf8_lossy(&headers);
    assert!(headers.contains("GNU_RELRO") && headers.contains("BIND_NOW"), "{headers}");
}
