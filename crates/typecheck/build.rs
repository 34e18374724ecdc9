//! Packs our type declarations, and those of zod and Node, into one archive for the binary to carry.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;

/// Each package's name, version, checksum and name in the archive. zod is renamed so that a project's own zod and the
/// built-in one are never mistaken for each other.
const PACKAGES: [[&str; 4]; 3] = [
    ["zod", toolhost_npm::ZOD_VERSION, toolhost_npm::ZOD_INTEGRITY, "built-in-zod"],
    [
        "@types/node",
        "24.19.3",
        "sha512-oGTg5CEII0QAZVprxcT2xjcfKtZWOVSCk8nM5r3GwR1urRibeo2pj4pbYox9A326cJe6AzaV9DiC1uxiRSno2A==",
        "@types/node",
    ],
    [
        "undici-types",
        "7.24.6",
        "sha512-WRNW+sJgj5OBN4/0JpHFqtqzhpbnV0GuB+OozA9gCL7a993SmU+1JBZCzLNxYsbMfIeDL+lTsphD5jN5N+n0zg==",
        "undici-types",
    ],
];

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
    let mut add = |path: &Path, text: &str| {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, text.as_bytes())
    };

    for folder in ["../../runtime-js/types", "types"] {
        println!("cargo:rerun-if-changed={folder}");
        for file in files_in(Path::new(folder))? {
            let text = fs::read_to_string(Path::new(folder).join(&file))?;
            add(&file, &text.replace("from \"zod", "from \"built-in-zod"))?;
        }
    }
    for [name, version, integrity, packed_name] in PACKAGES {
        let folder = out.join(name);
        toolhost_npm::download(name, version, integrity, &folder)?;
        let declarations = if name == "zod" { ".d.cts" } else { ".d.ts" };
        for file in files_in(&folder)? {
            if [declarations, "package.json", "LICENSE"].iter().any(|end| file.to_string_lossy().ends_with(end)) {
                add(
                    &Path::new("node_modules").join(packed_name).join(&file),
                    &fs::read_to_string(folder.join(&file))?,
                )?;
            }
        }
    }

    let bytes = archive.into_inner()?.finish()?;
    println!("cargo:rustc-env=TYPES_HASH={:016x}", twox_hash::XxHash3_128::oneshot(&bytes) as u64);
    Ok(fs::write(out.join("types.tar.gz"), bytes)?)
}

/// Relative to `folder`, and sorted so that the archive's hash depends on its content alone.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Box<dyn Error>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push(entry.path().strip_prefix(folder)?.to_owned());
        }
    }
    Ok(files)
}
