//! Downloads the native TypeScript compiler, runs it, and parses its errors.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex::Regex;
use serde_json::json;
use toolhost_policy::{Decorators, Transforms};

use crate::Error;
use crate::declarations::{Declarations, compiler_options, import_paths, read_config};

const VERSION: &str = "7.1.2";
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The name of this machine's build, and its checksum.
fn build_for_this_machine() -> Option<(&'static str, &'static str)> {
    Some(match (OS, ARCH) {
        ("linux", "x86_64") => (
            "linux-x64",
            "sha512-LSv/JtN5OWFCbptROBUlqgGaYF1f7oF8jDCvrZiGIUQJZZEfCWI6QPVzV3L/o8at0PavPSzrjVhfUPdpJvg0cg==",
        ),
        ("linux", "aarch64") => (
            "linux-arm64",
            "sha512-zq0kYEeJC23DfgGqh8muxOJEAhNxbWpsHpjz1iSex7sO7mX5tGZsLPmIGQO7IkJPQYNLxSQRX4FHpvH094uT1w==",
        ),
        ("macos", "x86_64") => (
            "darwin-x64",
            "sha512-M6lYqP/RRk/R7qhC1/1w529Ta9j+xPmPC07VVqJffPRDcSeV6gapFu3z6kpjv8pt5D3ukjjonG7OZ+6laa4A9Q==",
        ),
        ("macos", "aarch64") => (
            "darwin-arm64",
            "sha512-ROVgh8dtipoZEPF/9iT0KXjmSYYqEvJkE0lZ04hCOXuJM7aaZk/cqorkjTTxTg5flNNmgTkinIMKLso7xsqQAA==",
        ),
        _ => return None,
    })
}

/// One error that the compiler reports.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct TypeError {
    pub path: PathBuf,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// Such as `TS2322`.
    pub code: String,
    pub message: String,
}

/// A compiler that is ready to run.
pub struct Compiler {
    cache: PathBuf,
}

impl Compiler {
    /// The compiler in `cache`, if it has been downloaded.
    pub fn installed(cache: &Path) -> Option<Self> {
        Some(Self { cache: cache.into() }).filter(|compiler| compiler.program().is_file())
    }

    /// Downloads the compiler from the npm registry into `cache`.
    pub async fn fetch(cache: &Path) -> Result<Self, Error> {
        let (build, integrity) =
            build_for_this_machine().ok_or_else(|| Error::Download(format!("none is known for {OS} on {ARCH}")))?;
        let compiler = Self { cache: cache.into() };
        let (name, into) = (format!("@typescript/typescript-{build}"), compiler.folder());
        let download = tokio::task::spawn_blocking(move || toolhost_npm::download(&name, VERSION, integrity, &into));
        let outcome = download.await.map_err(|crash| Error::Download(crash.to_string()))?;
        outcome.map(|()| compiler).map_err(|error| Error::Download(error.to_string()))
    }

    fn folder(&self) -> PathBuf {
        self.cache.join("typescript").join(VERSION)
    }

    fn program(&self) -> PathBuf {
        self.folder().join("lib/tsc")
    }

    /// Checks `files`, which are in `folder`, and all that they import.
    pub async fn check(&self, folder: &Path, files: &[PathBuf]) -> Result<Vec<TypeError>, Error> {
        let declarations = Declarations::for_code_in(folder);
        let types = self.cache.join("types").join(declarations.fingerprint());
        declarations.write(&types)?;

        let mut imports = import_paths(folder);
        if let Some(base) = imports.base_url {
            // TypeScript 7 has no `baseUrl`; this means the same.
            imports.paths.entry("*".into()).or_default().push(base.join("*"));
        }
        let mut options = compiler_options();
        options["paths"] = json!(imports.paths);
        let transforms = Transforms::find(folder, read_config);
        options["experimentalDecorators"] = json!(transforms.decorators != Decorators::Standard);
        options["useDefineForClassFields"] = json!(!transforms.assigns_fields);
        options["typeRoots"] = json!([types.join("node_modules/@types").to_string_lossy()]);
        let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
        let include = [&types, folder].map(|folder| folder.join("*.d.ts").to_string_lossy().into_owned());
        let settings = json!({ "compilerOptions": options, "files": files, "include": include, "exclude": [] });
        let config = tempfile::Builder::new().suffix(".json").tempfile_in(&types).map_err(Error::io(&types))?;
        fs::write(&config, settings.to_string()).map_err(Error::io(config.path()))?;

        let mut command = tokio::process::Command::new(self.program());
        // Paths are printed relative to the working directory.
        command.current_dir("/").env_clear().kill_on_drop(true).stdin(std::process::Stdio::null());
        let output = command.args(["--pretty", "false", "--project"]).arg(config.path()).output();
        let output = tokio::time::timeout(TIME_LIMIT, output).await;
        let output = output.map_err(|_| Error::Compiler(format!("it did not finish within {TIME_LIMIT:?}")))?;
        let output = output.map_err(Error::io(&self.program()))?;

        let said = String::from_utf8_lossy(&output.stdout);
        let errors = parse(&said);
        // An error in the settings stops the compiler before it has looked at any code.
        if !output.status.success() && errors.iter().all(|error| error.path == config.path()) {
            return Err(Error::Compiler(format!("{said}{}", String::from_utf8_lossy(&output.stderr)).trim().into()));
        }
        Ok(errors)
    }
}

fn parse(output: &str) -> Vec<TypeError> {
    let pattern = Regex::new(r"(?m)^(\S.*?)\((\d+),(\d+)\): error (TS\d+): (.*(?:\n .*)*)").expect("a valid pattern");
    let errors = pattern.captures_iter(output).filter_map(|found| {
        let (_, [path, line, column, code, message]) = found.extract();
        let (path, line) = (Path::new("/").join(path), line.parse().ok()?);
        let column = in_characters(&path, line, column.parse().ok()?);
        Some(TypeError { path, line, column, code: code.into(), message: message.into() })
    });
    errors.collect()
}

/// The compiler counts columns in UTF-16 units.
fn in_characters(path: &Path, line: usize, column: usize) -> usize {
    let text = fs::read_to_string(path).unwrap_or_default();
    let Some(line) = text.trim_start_matches('\u{feff}').lines().nth(line.saturating_sub(1)) else { return column };
    char::decode_utf16(line.encode_utf16().take(column.saturating_sub(1))).count() + 1
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn reads_errors_with_their_explanations() {
        let output =
            "tmp/a (1).ts(3,66): error TS2322: No.\n  Because (1,2): error TS1: x.\nb.ts(1,1): error TS7: Nor.\n";
        let errors = parse(output);
        let places: Vec<_> =
            errors.iter().map(|error| (error.path.to_str().unwrap(), error.line, error.column)).collect();
        assert_eq!(places, [("/tmp/a (1).ts", 3, 66), ("/b.ts", 1, 1)]);
        assert_eq!(errors[0].message, "No.\n  Because (1,2): error TS1: x.");
    }
}
