//! Type-checks a project's files, for `toolhost check` and in the background of a running server.

use std::time::Duration;

use toolhost::manage::{FileKind, Project, Scope};
use toolhost::text::code_frame;
use toolhost::{Host, Level};
use toolhost_typecheck::{Compiler, Error, TypeError};

use super::{Diagnostic, Location, Severity};
use crate::output;

/// Delays the background check, so that it does not compete with a client's first listing and first call.
const BACKGROUND_CHECK_DELAY: Duration = Duration::from_secs(3);
/// The compiler's code for a package without type declarations. Such a package still works, so it is only a warning.
const UNTYPED_PACKAGE: &str = "TS7016";

/// Type-checks the project, after downloading the compiler if it is not cached.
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
        tokio::time::sleep(BACKGROUND_CHECK_DELAY).await;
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
    // Check one folder at a time, since each may have its own packages and import paths. Skip pi's extensions: pi
    // supplies their packages itself, so their types are not in the project.
    for folder in project.code_folders().into_iter().filter(|folder| folder.kind != FileKind::Extension) {
        let mut files = folder.files().unwrap_or_default();
        // One syntax error would keep the compiler from checking any types, and the loader has reported it.
        files.retain(|file| !catalog.errors.iter().any(|error| error.source == project.display_path(file)));
        if !files.is_empty() {
            let found = compiler.check(&folder.path, &files).await?;
            // Errors are only warnings in the user's global tools, and in imported source that has its own compiler
            // settings.
            let home = folder.path.parent().filter(|up| *up != project.root()).unwrap_or(&folder.path);
            let is_warning = |error: &TypeError| folder.scope == Scope::User || !error.path.starts_with(home);
            errors.extend(found.into_iter().map(|error| (is_warning(&error), error)));
        }
    }
    errors.sort_by(|one, other| (&one.1, one.0).cmp(&(&other.1, other.0)));
    errors.dedup_by(|later, earlier| later.1 == earlier.1);
    Ok(errors.into_iter().map(|(is_warning, error)| diagnose(error, is_warning, &project)).collect())
}

fn diagnose(
    TypeError { path, line, column, code, message }: TypeError,
    is_warning: bool,
    project: &Project,
) -> Diagnostic {
    let severity = if code == UNTYPED_PACKAGE || is_warning { Severity::Warning } else { Severity::Error };
    let location = Some(Location { line, column, frame: code_frame(&path, line, column) });
    Diagnostic { severity, code, source: project.display_path(&path), message, location }
}
