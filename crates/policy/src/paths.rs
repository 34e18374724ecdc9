//! Turning paths as people write them into paths that can be compared.

use std::path::{Component, Path, PathBuf};

/// The most links that Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// `path`, which is absolute, with symlinks resolved as far as it exists. A dangling link is followed too, since a
/// write through it would land at its target.
pub fn resolve_path(path: &Path) -> PathBuf {
    let (mut resolved, mut links_left) = (PathBuf::new(), MAX_LINKS);
    follow(&mut resolved, path, &mut links_left);
    resolved
}

/// [`resolve_path`] for a path that may start with `base`, which is known to be resolved already.
pub(crate) fn resolve_beneath(base: &Path, path: &Path) -> PathBuf {
    let (mut resolved, mut links_left) = (base.to_owned(), MAX_LINKS);
    follow(&mut resolved, path.strip_prefix(base).unwrap_or(path), &mut links_left);
    resolved
}

fn follow(resolved: &mut PathBuf, rest: &Path, links_left: &mut u32) {
    for component in rest.components() {
        step(resolved, component);
        if matches!(component, Component::Normal(_))
            && *links_left > 0
            && let Ok(target) = resolved.read_link()
        {
            *links_left -= 1;
            resolved.pop();
            follow(resolved, &target, links_left);
        }
    }
}

fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::CurDir => {}
        Component::ParentDir => drop(path.pop()),
        other => path.push(other),
    }
}

/// `path` without `.` and `..`, judged by its text alone.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    path.components().for_each(|component| step(&mut normal, component));
    normal
}

/// A path as written, made absolute: `~` is `home`, and anything relative starts at `base`.
pub(crate) fn absolute(text: &str, base: &Path, home: &Path) -> PathBuf {
    match Path::new(text).strip_prefix("~") {
        Ok(rest) => home.join(rest),
        Err(_) => base.join(text),
    }
}

/// The shortest spelling that [`absolute`] turns back into `path` and that no command takes for a flag.
pub(crate) fn relative_text(path: &Path, root: &Path) -> String {
    match path.strip_prefix(root).map(Path::to_string_lossy) {
        Ok(rest) if rest.is_empty() => ".".into(),
        Ok(rest) if rest.starts_with(['-', '~']) => format!("./{rest}"),
        Ok(rest) => rest.into(),
        Err(_) => path.to_string_lossy().into(),
    }
}

/// `paths` sorted, without duplicates.
pub(crate) fn sorted(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = paths.collect();
    paths.sort();
    paths.dedup();
    paths
}
