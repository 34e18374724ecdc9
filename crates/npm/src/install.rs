//! Brings `node_modules` into line with `package.json`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use deno_semver::Version;
use deno_semver::package::PackageNv;
use toolhost_policy::PackageTrust;

use crate::graph::Package;
use crate::layout::{Layout, Record, Scratch};
use crate::manifest::{Manifest, has_built_in, installed_version};
use crate::nesting::nest;
use crate::plan::Plan;
use crate::settings::Settings;
use crate::{Error, registry};

const FOREIGN: &str = "another package manager put a different version in node_modules; run its install command";

/// One run of the installer.
#[derive(Clone)]
pub struct Install {
    /// The folder that holds `package.json`. `node_modules` and `toolhost.lock` are written there.
    pub folder: PathBuf,
    /// Where downloads are kept, for all projects.
    pub cache: PathBuf,
    /// Which of the project's `.npmrc` files and non-registry sources may be used. They need trust because they can
    /// send tokens anywhere and reach any host.
    pub trust: PackageTrust,
    /// How long everything may take, waiting for another install included.
    pub time_limit: Duration,
    /// Receives a line when installing begins, one for each optional package that is left out, and one when it ends.
    pub progress: Arc<dyn Fn(&str) + Send + Sync>,
}

/// Installs what [`missing`](crate::missing) reports. Blocks, so call it outside tokio.
///
/// [`Error::Skipped`] means that every dependency which it does not name was installed.
pub fn install(install: Install) -> Result<(), Error> {
    install_with(&Settings::read(&install.trust)?, &install)
}

pub(crate) fn install_with(settings: &Settings, install: &Install) -> Result<(), Error> {
    registry::block_on(install.time_limit, run(settings, install))
}

async fn run(settings: &Settings, install: &Install) -> Result<(), Error> {
    let folder = install.folder.canonicalize().map_err(Error::io(&install.folder))?;
    let _lock = Layout::lock_folder(&folder).await?;
    let (layout, manifest) = (Layout::new(&folder), Manifest::read(&folder)?);

    let (foreign, wanted): (Vec<_>, Vec<_>) = manifest.missing(&layout).partition(|name| layout.is_foreign(name));
    let mut skipped: BTreeMap<_, _> = foreign.into_iter().map(|name| (name.to_owned(), FOREIGN.to_owned())).collect();
    if !wanted.is_empty() {
        (install.progress)(&format!("Installing {}", wanted.join(", ")));
        skipped.extend(replace_ours(&wanted, &manifest, &layout, settings, install).await?);
    }
    let layout = Layout::new(&folder);
    for name in manifest.dropped(&layout) {
        layout.remove(&name, &layout.scratch()?)?;
    }
    if skipped.is_empty() { Ok(()) } else { Err(Error::Skipped(skipped.into_iter().collect())) }
}

/// Installs `wanted`, and reinstalls every package that we installed before, so that all of them come from one lock
/// file. Returns the names that could not be installed, with the reasons.
async fn replace_ours(
    wanted: &[&str],
    manifest: &Manifest,
    layout: &Layout,
    settings: &Settings,
    install: &Install,
) -> Result<BTreeMap<String, String>, Error> {
    let scratch = layout.scratch()?;
    let ours = manifest.dependencies.keys().map(String::as_str);
    let ours: Vec<_> = ours.filter(|name| wanted.contains(name) || layout.is_ours(name)).collect();
    let plan = Plan::make(&ours, manifest, layout.folder(), &scratch.0, settings, install).await?;

    let mut record = layout.record.clone();
    let (left_out, skipped): (BTreeMap<_, _>, _) =
        plan.skipped.clone().into_iter().partition(|(name, _)| manifest.dependencies[name].is_optional);
    for (name, why) in left_out {
        (install.progress)(&format!("Left out {name}, which is optional: {why}"));
        record.left_out.insert(name.clone(), manifest.dependencies[&name].specifier.clone());
    }
    let installed: Vec<_> = wanted.iter().filter(|name| !plan.skipped.contains_key(**name)).collect();
    if !installed.is_empty() {
        apply_plan(&plan, manifest, layout, &scratch, &mut record)?;
        let releases = installed.into_iter().map(|name| match plan.roots.get(name) {
            Some(id) if manifest.dependencies[*name].request().is_some() => id.nv.to_string(),
            _ => (*name).to_owned(),
        });
        (install.progress)(&format!("Installed {}", releases.collect::<Vec<_>>().join(", ")));
    }
    layout.save_record(&record, &scratch)?;
    Ok(skipped)
}

fn apply_plan(
    plan: &Plan,
    manifest: &Manifest,
    layout: &Layout,
    scratch: &Scratch,
    record: &mut Record,
) -> Result<(), Error> {
    let graph = &plan.graph;
    let (their_peers, mut ours): (Vec<_>, Vec<_>) = (graph.peers(plan.roots.values()).into_iter())
        .filter(|(name, _)| !manifest.dependencies.contains_key(*name) && !has_built_in(name))
        .partition(|(name, _)| layout.is_foreign(name));
    record.peers = ours.iter().map(|(name, _)| (*name).to_owned()).collect();
    ours.extend(plan.roots.iter().map(|(name, id)| (*name, &graph.packages[id])));

    let listed = manifest.dependencies.iter().filter(|(name, _)| layout.is_foreign(name));
    let theirs = listed.filter_map(|(name, dependency)| Some((name.as_str(), &dependency.request()?.name)));
    let theirs = theirs.chain(their_peers.iter().map(|(name, package)| (*name, &package.release.name)));
    let theirs = theirs.filter_map(|(name, published_as)| {
        let version = Version::parse_from_npm(&installed_version(&layout.package(name))?).ok()?;
        Some((name, PackageNv { name: published_as.clone(), version }))
    });
    let top: HashMap<_, _> =
        theirs.chain(ours.iter().map(|(name, package)| (*name, package.release.clone()))).collect();

    let built = |index: usize| scratch.0.join(format!("new-{index}"));
    for (index, (_, package)) in ours.iter().enumerate() {
        nest(package, graph, &top)?
            .iter()
            .try_for_each(|placed| copy(placed.package, &built(index).join(&placed.path)))?;
    }
    layout.save_lock(&plan.lock, scratch)?;
    for (index, (name, _)) in ours.iter().enumerate() {
        layout.put(name, &built(index), &plan.lock, scratch)?;
    }
    for (name, target) in &plan.links {
        layout.link(name, target, scratch)?;
    }
    for &name in ours.iter().map(|(name, _)| name).chain(plan.links.keys()) {
        record.left_out.remove(name);
        match manifest.dependencies.get(name).filter(|dependency| dependency.request().is_none()) {
            Some(dependency) => record.sources.insert(name.into(), dependency.specifier.clone()),
            None => record.sources.remove(name),
        };
    }
    Ok(())
}

/// Copies rather than hard-links, so that an edit in one project cannot affect the others.
fn copy(package: &Package, to: &Path) -> Result<(), Error> {
    copy_folder(&package.folder, to).map_err(Error::io(to))
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => copy_folder(&entry.path(), &to.join(entry.file_name()))?,
            kind if kind.is_file() => drop(fs::copy(entry.path(), to.join(entry.file_name()))?),
            _ => {}
        }
    }
    Ok(())
}
