//! Brings `node_modules` into line with `package.json`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use deno_npm_cache::TarballCacheReporter;
use deno_npmrc::ResolvedNpmRc;
use deno_semver::package::{PackageNv, PackageReq};

use crate::layout::Layout;
use crate::manifest::Manifest;
use crate::resolution::Resolution;
use crate::{Error, registry};

const NOT_FROM_REGISTRY: &str =
    "only versions from the npm registry install by themselves; run `npm install` for this one";
const FOREIGN: &str = "another package manager put a different version in node_modules; run its install command";

/// One run of the installer.
#[derive(Clone)]
pub struct Install {
    /// The folder that holds `package.json`. `node_modules` and `toolhost.lock` are written there.
    pub folder: PathBuf,
    /// Where downloads are kept, for all projects.
    pub cache: PathBuf,
    /// Whether the folder's `.npmrc` counts. It can send tokens anywhere, so set this only once it is trusted.
    pub use_project_npmrc: bool,
    /// How long everything may take, waiting for another install included.
    pub time_limit: Duration,
    /// Receives a short line at each step.
    pub progress: Arc<dyn Fn(&str) + Send + Sync>,
}

/// Installs what [`missing`](crate::missing) reports. Blocks, so call it outside tokio.
///
/// [`Error::Skipped`] means that every dependency which it does not name was installed.
pub fn install(install: Install) -> Result<(), Error> {
    let settings = registry::settings(install.use_project_npmrc.then_some(&install.folder))?;
    install_with(settings, &install)
}

pub(crate) fn install_with(settings: ResolvedNpmRc, install: &Install) -> Result<(), Error> {
    registry::block_on(install.time_limit, run(Arc::new(settings), install))
}

async fn run(settings: Arc<ResolvedNpmRc>, install: &Install) -> Result<(), Error> {
    let folder = install.folder.canonicalize().map_err(Error::io(&install.folder))?;
    let layout = Layout::new(&folder);
    let _turn = layout.take_turn().await?;
    let manifest = Manifest::read(&folder)?;

    manifest.dropped(&layout).iter().try_for_each(|name| layout.unlink(name))?;

    let mut skipped = Vec::new();
    let mut wanted = Vec::new();
    for name in manifest.missing(&layout) {
        match &manifest.dependencies[name] {
            None => skipped.push((name.to_owned(), NOT_FROM_REGISTRY.to_owned())),
            Some(_) if layout.is_foreign(name) => skipped.push((name.to_owned(), FOREIGN.to_owned())),
            Some(_) => wanted.push(name.to_owned()),
        }
    }
    if !wanted.is_empty() {
        (install.progress)(&format!("Installing {}", wanted.join(", ")));
        skipped.extend(switch_to_new_tree(wanted, &manifest, &layout, settings, install).await?);
    }
    if skipped.is_empty() { Ok(()) } else { Err(Error::Skipped(skipped)) }
}

/// Returns the names that could not be resolved, with the reasons.
async fn switch_to_new_tree(
    wanted: Vec<String>,
    manifest: &Manifest,
    layout: &Layout,
    settings: Arc<ResolvedNpmRc>,
    install: &Install,
) -> Result<Vec<(String, String)>, Error> {
    let tree = layout.new_tree()?;
    let services = registry::connect(&settings, &install.cache, Some(Arc::new(Progress(install.progress.clone()))))?;
    let resolution = Resolution::start(manifest, layout.folder(), tree.path(), settings, &services).await?;

    // What is already linked moves too, so that packages with a common dependency share one copy of it.
    let linked = layout.linked();
    let ours = (manifest.dependencies.iter())
        .filter(|(name, _)| wanted.contains(name) || linked.contains(name))
        .filter_map(|(name, request)| Some((name, request.as_ref()?)));
    let ours: Vec<_> = ours.collect();
    let requests =
        |list: &[(&String, &PackageReq)]| -> Vec<_> { list.iter().map(|(_, request)| (*request).clone()).collect() };
    let unmet = resolution.choose(&requests(&ours)).await?;
    let (failed, met): (Vec<_>, Vec<_>) = ours.into_iter().partition(|(_, request)| unmet.contains_key(request));

    if met.iter().any(|(name, _)| wanted.contains(name)) {
        resolution.unpack(&requests(&met)).await?;
        layout.save_lock(tree.path(), &resolution.lock_text())?;
        let tree = tree.keep();
        for (name, request) in &met {
            layout.link(name, &tree, &resolution.location(request)?)?;
        }
    }
    Ok(failed.into_iter().map(|(name, request)| (name.clone(), unmet[request].clone())).collect())
}

struct Progress(Arc<dyn Fn(&str) + Send + Sync>);

impl std::fmt::Debug for Progress {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Progress")
    }
}

impl TarballCacheReporter for Progress {
    fn download_started(&self, package: &PackageNv) {
        (self.0)(&format!("Downloading {package}"));
    }
}
