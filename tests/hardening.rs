//! How the executable is built.

#![cfg(target_os = "linux")]

fn elf_headers() -> String {
    let arguments = ["--wide", "--program-headers", "--dynamic", env!("CARGO_BIN_EXE_toolhost")];
    let printed = std::process::Command::new("readelf").args(arguments).env("LC_ALL", "C").output().unwrap().stdout;
    String::from_utf8(printed).unwrap()
}

#[test]
fn the_executable_is_position_independent() {
    let headers = elf_headers();
    assert!(headers.contains("Elf file type is DYN"), "{headers}");
}

#[test]
fn the_executables_relocations_are_read_only_before_it_runs() {
    let headers = elf_headers();
    assert!(headers.contains("GNU_RELRO") && headers.contains("BIND_NOW"), "{headers}");
}
