//! Decides where, inside a dependency's folder, each package that it needs goes for Node's resolution to find it.

use std::collections::HashMap;
use std::path::PathBuf;

use deno_semver::package::PackageNv;

use crate::Error;
use crate::graph::{Graph, Package};

/// Version conflicts that form a cycle would nest for ever.
const MAX_FOLDERS: usize = 10_000;
const MAX_LEVELS: usize = 40;

/// One copy of a package.
pub(crate) struct Placed<'a> {
    pub package: &'a Package,
    /// Relative to the dependency's own folder.
    pub path: PathBuf,
    /// The copies whose `node_modules` it sees, by index, nearest first.
    sees: Vec<usize>,
    holds: HashMap<&'a str, &'a PackageNv>,
}

/// `root` and all that it needs, parents first. What `top` already has is shared, which peer dependencies rely on.
pub(crate) fn nest<'a>(
    root: &'a Package,
    graph: &'a Graph,
    top: &HashMap<&str, PackageNv>,
) -> Result<Vec<Placed<'a>>, Error> {
    let mut placed = vec![Placed { package: root, path: PathBuf::new(), sees: vec![0], holds: HashMap::new() }];
    let mut next = 0;
    while let Some(&Placed { package, .. }) = placed.get(next) {
        if placed.len() > MAX_FOLDERS || placed[next].sees.len() > MAX_LEVELS {
            return Err(Error::Registry(format!(
                "the dependencies of {} nest too deeply; run `npm install`",
                root.release
            )));
        }
        for (name, needed) in graph.needs_of(package) {
            let nested = placed[next].sees.iter().find_map(|&above| placed[above].holds.get(name).copied());
            let holder = match nested.or(top.get(name)) {
                Some(found) if *found == needed.release => continue,
                Some(_) => next,
                None => 0,
            };
            placed[holder].holds.insert(name, &needed.release);
            let path = placed[holder].path.join("node_modules").join(name);
            let sees = [&[placed.len()], &placed[holder].sees[..]].concat();
            placed.push(Placed { package: needed, path, sees, holds: HashMap::new() });
        }
        next += 1;
    }
    Ok(placed)
}
