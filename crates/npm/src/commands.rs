//! The links in `node_modules/.bin`, by which tools and scripts start a package's programs.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path};

use serde_json::Value;

use crate::Error;
use crate::layout::make_folder;
use crate::manifest::read_json;

/// Links the programs of the installed package `name` into `.bin`. An existing link of the same name is kept.
pub(crate) fn link(modules: &Path, name: &str) -> Result<(), Error> {
    let (package, links) = (modules.join(name), modules.join(".bin"));
    let manifest = read_json(&package.join("package.json")).ok().flatten().unwrap_or_default();
    for (command, file) in declared(&manifest).filter(|(_, file)| package.join(file).is_file()) {
        let (program, link) = (package.join(file), links.join(command));
        make_folder(&links)?;
        // Do not change files in a linked folder, which belongs to the user and could be anywhere.
        if !package.is_symlink() {
            fs::set_permissions(&program, Permissions::from_mode(0o755)).map_err(Error::io(&program))?;
        }
        if link.symlink_metadata().is_err() {
            symlink(Path::new("..").join(name).join(file), &link).map_err(Error::io(&link))?;
        }
    }
    Ok(())
}

/// Removes the links into the package `name`.
pub(crate) fn unlink(modules: &Path, name: &str) -> Result<(), Error> {
    let (links, package) = (modules.join(".bin"), Path::new("..").join(name));
    let entries = links.read_dir().into_iter().filter(|_| !links.is_symlink()).flatten().flatten();
    let mut ours =
        entries.map(|entry| entry.path()).filter(|link| link.read_link().is_ok_and(|to| to.starts_with(&package)));
    ours.try_for_each(|link| fs::remove_file(&link).map_err(Error::io(&link)))
}

/// The file that `npx` would run for `package`: its only `bin` file, or the one for the command named after the
/// package.
pub fn main_command(package: &Path) -> Option<std::path::PathBuf> {
    let manifest = read_json(&package.join("package.json")).ok()??;
    let (commands, own_name): (Vec<_>, _) =
        (declared(&manifest).collect(), manifest["name"].as_str()?.rsplit('/').next()?);
    let is_one_file = commands.iter().all(|(_, file)| *file == commands[0].1);
    let (_, file) = commands.iter().find(|(command, _)| is_one_file || *command == own_name)?;
    Some(package.join(file).components().collect())
}

/// Each command with its file, leaving out any that would lead out of `.bin` or the package.
fn declared(manifest: &Value) -> impl Iterator<Item = (&str, &str)> {
    let lone = manifest["name"].as_str().and_then(|name| name.rsplit('/').next()).zip(manifest["bin"].as_str());
    let named = manifest["bin"].as_object().into_iter().flatten();
    let named = named.filter_map(|(command, file)| Some((command.as_str(), file.as_str()?)));
    let stays_inside =
        |file: &str| Path::new(file).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    let is_name = |command: &str| Path::new(command).file_name().is_some_and(|name| name == command);
    lone.into_iter().chain(named).filter(move |(command, file)| is_name(command) && stays_inside(file))
}
