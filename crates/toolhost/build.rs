//! Fetches the built-in npm packages and makes the V8 snapshots.

use std::error::Error;
use std::path::PathBuf;

use toolhost_sandbox::snapshot;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let runtime_js = PathBuf::from("../../runtime-js/src");
    println!("cargo:rerun-if-changed={}", runtime_js.display());
    for package in snapshot::PACKAGES {
        let folder = package.folder(&out);
        if !folder.exists() {
            toolhost_npm::download(package.name, package.version, package.integrity, &folder)?;
        }
    }
    Ok(snapshot::build(&out, &runtime_js)?)
}
