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
    /// The indexes of this copy and its ancestors, nearest first. Node searches their `node_modules` in that order.
    ancestors: Vec<usize>,
    /// The packages in this copy's own `node_modules`.
    children: HashMap<&'a str, &'a PackageNv>,
}

/// Places `root` and its transitive dependencies, parents first. A matching package in `top`, the top level of
/// `node_modules`, is shared, as peer dependencies require.
pub(crate) fn nest<'a>(
    root: &'a Package,
    graph: &'a Graph,
    top: &HashMap<&str, PackageNv>,
) -> Result<Vec<Placed<'a>>, Error> {
    let mut placed = vec![Placed { package: root, path: PathBuf::new(), ancestors: vec![0], children: HashMap::new() }];
    let mut next = 0;
    while let Some(&Placed { package, .. }) = placed.get(next) {
        if placed.len() > MAX_FOLDERS || placed[next].ancestors.len() > MAX_LEVELS {
            return Err(Error::Registry(format!(
                "the dependencies of {} nest too deeply; run `npm install`",
                root.release
            )));
        }
        for (name, needed) in graph.needs_of(package) {
            let nested = placed[next].ancestors.iter().find_map(|&above| placed[above].children.get(name).copied());
            let parent = match nested.or(top.get(name)) {
                Some(found) if *found == needed.release => continue,
                Some(_) => next,
                None => 0,
            };
            placed[parent].children.insert(name, &needed.release);
            let path = placed[parent].path.join("node_modules").join(name);
            let ancestors = [&[placed.len()], &placed[parent].ancestors[..]].concat();
            placed.push(Placed { package: needed, path, ancestors, children: HashMap::new() });
        }
        next += 1;
    }
    Ok(placed)
}
