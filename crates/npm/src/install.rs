//! Brings `node_modules` into line with `package.json`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use deno_npm_installer::NpmCacheServices;
use deno_npmrc::ResolvedNpmRc;
use deno_semver::Version;
use deno_semver::package::{PackageNv, PackageReq};
use futures::future::try_join_all;
use sys_traits::impls::RealSys;

use crate::layout::Layout;
use crate::manifest::{Manifest, installed_version};
use crate::nesting::{Placed, nest};
use crate::registry::Http;
use crate::resolution::Resolution;
use crate::{Error, registry};

const NOT_FROM_REGISTRY: &str =
    "only versions from the npm registry install by themselves; run `npm install` for this one";
const OTHER_SYSTEM: &str = "it is not made for this system";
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
    /// Receives a line when installing begins, and one when it ends.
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
        skipped.extend(replace_ours(&wanted, &manifest, &layout, settings, install).await?);
    }
    for name in manifest.dropped(&layout) {
        layout.remove(&name, &layout.scratch()?)?;
    }
    if skipped.is_empty() { Ok(()) } else { Err(Error::Skipped(skipped)) }
}

/// Installs `wanted`, and with them all that we installed before, so that everything comes from one lock file.
/// Returns the names that could not be resolved, with the reasons.
async fn replace_ours(
    wanted: &[String],
    manifest: &Manifest,
    layout: &Layout,
    settings: Arc<ResolvedNpmRc>,
    install: &Install,
) -> Result<Vec<(String, String)>, Error> {
    let scratch = layout.scratch()?;
    let services = registry::connect(&settings, &install.cache)?;
    let registry = services.registry_info_provider().clone();
    let resolution = Resolution::start(manifest, layout.folder(), &scratch.0, settings, registry).await?;

    let ours: Vec<(&String, &PackageReq)> = (manifest.dependencies.iter())
        .filter(|(name, _)| wanted.contains(name) || layout.is_ours(name))
        .filter_map(|(name, request)| Some((name, request.as_ref()?)))
        .collect();
    let unmet = resolution.choose(&ours.iter().map(|(_, request)| (*request).clone()).collect::<Vec<_>>()).await?;
    let graph = resolution.graph();
    let (mut roots, mut skipped) = (Vec::new(), Vec::new());
    for (name, request) in ours {
        match (unmet.get(request), resolution.chosen_for(request).and_then(|id| graph.get(&id))) {
            (None, Some(package)) => roots.push((name.as_str(), package)),
            (why, _) => skipped.push((name.clone(), why.map_or(OTHER_SYSTEM, String::as_str).to_owned())),
        }
    }
    if !roots.iter().any(|(name, _)| wanted.iter().any(|wanted| wanted == name)) {
        return Ok(skipped);
    }

    let theirs =
        manifest.dependencies.iter().filter(|(name, _)| layout.is_foreign(name)).filter_map(|(name, request)| {
            let version = Version::parse_from_npm(&installed_version(&layout.package(name))?).ok()?;
            Some((name.as_str(), PackageNv { name: request.as_ref()?.name.clone(), version }))
        });
    let top = theirs.chain(roots.iter().map(|(name, package)| (*name, package.id.nv.clone()))).collect();
    let built = |index: usize| scratch.0.join(format!("new-{index}"));
    try_join_all(
        roots
            .iter()
            .enumerate()
            .map(async |(index, (_, root))| build(&nest(root, &graph, &top)?, &built(index), &services).await),
    )
    .await?;

    let lock = resolution.lock_text();
    layout.save_lock(&lock, &scratch)?;
    for (index, (name, _)) in roots.iter().enumerate() {
        layout.put(name, &built(index), &lock, &scratch)?;
    }
    let installed = roots.iter().filter(|(name, _)| wanted.iter().any(|wanted| wanted == name));
    let versions: Vec<_> = installed.map(|(_, package)| package.id.nv.to_string()).collect();
    (install.progress)(&format!("Installed {}", versions.join(", ")));
    Ok(skipped)
}

/// Downloads the packages and copies them into place. Hard links would let an edit in one project reach all others.
async fn build(packages: &[Placed<'_>], into: &Path, services: &NpmCacheServices<Http, RealSys>) -> Result<(), Error> {
    let sources = packages.iter().filter_map(|placed| Some((&placed.package.id.nv, placed.package.dist.as_ref()?)));
    let downloads = sources.map(|(package, source)| services.tarball_cache().ensure_package(package, source));
    try_join_all(downloads).await.map_err(Error::registry)?;
    packages.iter().try_for_each(|placed| {
        let to = into.join(&placed.path);
        copy_folder(&services.npm_cache().package_folder_for_nv(&placed.package.id.nv), &to).map_err(Error::io(&to))
    })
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
