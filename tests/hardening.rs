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
