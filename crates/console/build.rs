//! Bundles the page with esbuild, and makes a table of its files for the binary to embed.
//!
//! esbuild and the page's libraries are fetched as `package-lock.json` pins them, so the build needs no Node.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const LOCK_FILE: &str = "package-lock.json";

#[derive(serde::Deserialize)]
struct Lock {
    /// By folder, such as `node_modules/react`.
    packages: BTreeMap<String, Package>,
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Package {
    version: String,
    integrity: String,
    dev: bool,
    /// Set on the builds of esbuild, one for each platform.
    optional: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=ui");
    println!("cargo:rerun-if-changed={LOCK_FILE}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let esbuild = fetch_packages(&out)?;

    // From a copy, so that imports never resolve to the `node_modules` that `make lint` installs here.
    copy_afresh(Path::new("ui"), &out.join("ui"))?;
    let bundled = Command::new(esbuild)
        .current_dir(&out)
        .args(["ui/main.ts", "ui/styles/main.css", "--outdir=page", "--entry-names=[name]"])
        .args(["--bundle", "--minify", "--format=esm", "--jsx=automatic", "--tsconfig-raw={}", "--log-level=warning"])
        .status()?;
    if !bundled.success() {
        return Err("esbuild could not bundle the page".into());
    }

    let mut table = String::new();
    for (folder, name, media_type) in [
        ("ui", "index.html", "text/html; charset=utf-8"),
        ("ui", "icon.svg", "image/svg+xml"),
        ("page", "main.js", "text/javascript; charset=utf-8"),
        ("page", "main.css", "text/css; charset=utf-8"),
    ] {
        writeln!(table, "({name:?}, {media_type:?}, include_str!({:?})),", out.join(folder).join(name))?;
    }
    Ok(fs::write(out.join("assets.rs"), format!("&[{table}]"))?)
}

/// Fills `out/node_modules`, and gives the path of esbuild's executable.
fn fetch_packages(out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let os = if cfg!(target_os = "macos") { "darwin" } else { env::consts::OS };
    let cpu = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let esbuild = format!("@esbuild/{os}-{cpu}");

    let lock: Lock = serde_json::from_slice(&fs::read(LOCK_FILE)?)?;
    for (folder, package) in lock.packages {
        let Some((_, name)) = folder.rsplit_once("node_modules/") else { continue };
        if !package.dev && (!package.optional || name == esbuild) {
            toolhost_npm::download(name, &package.version, &package.integrity, &out.join(&folder))?;
        }
    }
    Ok(out.join("node_modules").join(esbuild).join("bin/esbuild"))
}

fn copy_afresh(from: &Path, to: &Path) -> Result<(), Box<dyn Error>> {
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}
