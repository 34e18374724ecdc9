//! The type check of a project's files, on demand and behind a running server.

use std::time::Duration;

use toolhost::manage::{FileKind, Project, Scope};
use toolhost::text::code_frame;
use toolhost::{Host, Level};
use toolhost_typecheck::{Compiler, Error, TypeError};

use super::{Diagnostic, Place, Severity};
use crate::output;

/// A client's first listing and first call come before the compiler gets a core.
const HEAD_START: Duration = Duration::from_secs(3);
/// A package without declarations, which works all the same.
const UNTYPED_PACKAGE: &str = "TS7016";

/// Fetches the compiler if this is the first time.
pub(super) async fn check(host: &Host) -> Result<Vec<Diagnostic>, Error> {
    let project = host.project();
    let compiler = match Compiler::installed(project.cache_folder()) {
        Some(compiler) => compiler,
        None => {
            output::tell("Downloading the TypeScript compiler, once");
            Compiler::fetch(project.cache_folder()).await?
        }
    };
    check_with(&compiler, host).await
}

/// Logs the type errors of a server's files soon after it starts, if `check` has ever fetched the compiler.
pub fn check_in_background(host: &Host) {
    let host = host.clone();
    tokio::spawn(async move {
        tokio::time::sleep(HEAD_START).await;
        let Some(compiler) = Compiler::installed(host.project().cache_folder()) else { return };
        match check_with(&compiler, &host).await {
            Ok(found) => found.iter().for_each(|found| host.log(Level::Warn, &found.code, &found.details())),
            Err(cause) => host.log(Level::Warn, "types", &format!("not checked: {cause}")),
        }
    });
}

async fn check_with(compiler: &Compiler, host: &Host) -> Result<Vec<Diagnostic>, Error> {
    // Loading installs the packages whose types the compiler needs.
    let (catalog, project) = (host.list_complete().await, host.project());
    let mut errors = Vec::new();
    // A folder at a time, since each may have its own packages and import paths.
    // pi's types are in no project, since pi supplies its packages itself.
    for folder in project.code_folders().into_iter().filter(|folder| folder.kind != FileKind::Extension) {
        let mut files = folder.files().unwrap_or_default();
        // One syntax error would keep the compiler from checking any types, and the loader has reported it.
        files.retain(|file| !catalog.errors.iter().any(|error| error.source == project.display_path(file)));
        if !files.is_empty() {
            let found = compiler.check(&folder.path, &files).await?;
            // Neither a person's tools for every project, nor source that has its own compiler settings, fail the check.
            let home = folder.path.parent().filter(|up| *up != project.root()).unwrap_or(&folder.path);
            let is_advice = |error: &TypeError| folder.scope == Scope::User || !error.path.starts_with(home);
            errors.extend(found.into_iter().map(|error| (is_advice(&error), error)));
        }
    }
    errors.sort_by(|one, other| (&one.1, one.0).cmp(&(&other.1, other.0)));
    errors.dedup_by(|later, earlier| later.1 == earlier.1);
    Ok(errors.into_iter().map(|(is_advice, error)| diagnose(error, is_advice, &project)).collect())
}

fn diagnose(
    TypeError { path, line, column, code, message }: TypeError,
    is_advice: bool,
    project: &Project,
) -> Diagnostic {
    let severity = if code == UNTYPED_PACKAGE || is_advice { Severity::Warning } else { Severity::Error };
    let place = Some(Place { line, column, frame: code_frame(&path, line, column) });
    Diagnostic { severity, code, source: project.display_path(&path), message, place }
}
