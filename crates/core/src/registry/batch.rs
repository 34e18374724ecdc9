//! One sandbox that describes many files in turn, for a start with empty caches.
//!
//! It takes only files whose loading runs none of their own code, so none can affect another. Any other file, and any
//! that fails here for whatever reason, gets a sandbox of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use toolhost_policy::{FileKind, Grants, Policy, Source};
use toolhost_protocol::{Flavor, Manifest};

use super::Registry;
use crate::permission::{Access, CallState, Mode};
use crate::sandbox::{Live, Sandbox};
use crate::services::Services;
use crate::temp;
use crate::unit::{Member, Unit};

/// For fewer, starting one more sandbox could cost more than it saves.
const MIN_FILES: usize = 4;
/// Fewer are not worth a second core.
const MIN_FILES_PER_CORE: usize = 16;
/// Keeps a sandbox's heap small.
const MAX_FILES: usize = 250;
/// Even plain definitions can be made to take long.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Batch {
    unit: Arc<Unit>,
    /// Started by the first file, and locked by each file in turn.
    describer: Mutex<Option<Describer>>,
}

/// A batch's sandbox, which is killed on drop.
struct Describer {
    sandbox: Arc<Sandbox>,
    flavor: Flavor,
}

impl Batch {
    /// The batch for each of `files`, in their order.
    pub fn assign(services: &Services, policy: &Arc<Policy>, files: &[(PathBuf, Source)]) -> Vec<Option<Arc<Self>>> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let size = if files.len() > MIN_FILES_PER_CORE { files.len().div_ceil(cores()) } else { files.len() };
        let batches = files.chunks(size.clamp(MIN_FILES_PER_CORE, MAX_FILES)).flat_map(|files| {
            let members = files
                .iter()
                .map(|(path, source)| Member::new(source.clone(), services.project.display_path(path), Vec::new()));
            let batch = (files.len() >= MIN_FILES).then(|| {
                let unit =
                    Unit::new(services.session.id(), policy, members.collect(), Grants::default(), &Arc::default());
                Arc::new(Self { unit: Arc::new(unit), describer: Mutex::default() })
            });
            std::iter::repeat_n(batch, files.len())
        });
        batches.collect()
    }

    /// Starts with a lean sandbox, and moves to a full one at the first file that it refuses. Booting that takes far
    /// less than compiling Node's modules in the lean one.
    pub async fn describe(&self, registry: &Registry, path: &Path) -> Option<Manifest> {
        let mut turn = self.describer.lock().await;
        for flavor in [Flavor::Lean, Flavor::Full] {
            if turn.as_ref().is_none_or(|describer| describer.flavor < flavor) {
                *turn =
                    Some(Describer { sandbox: registry.pool.start(&self.unit, flavor, Arc::new(Live)).ok()?, flavor });
            }
            if let Some(describer) = turn.as_ref().filter(|describer| describer.flavor == flavor)
                && let Some(manifest) = self.describe_in(describer, registry, path).await
            {
                return Some(manifest);
            }
        }
        None
    }

    async fn describe_in(&self, describer: &Describer, registry: &Registry, path: &Path) -> Option<Manifest> {
        let Describer { sandbox, flavor } = describer;
        let call_state = CallState::unattended(&registry.services, &registry.services.project.display_path(path));
        let access = Access::new(&call_state, &self.unit, &sandbox.instance, Mode::Loading, Grants::default());
        let described = sandbox.describe(path, FileKind::Tool, Some(*flavor), Vec::new(), access);
        let described = tokio::time::timeout(DESCRIBE_TIMEOUT, described).await;
        let (_, manifest) = described.inspect_err(|_| sandbox.kill("a file took too long".into())).ok()?.ok()?;
        // A second link to a file finds it already loaded, and so reports no modules. That manifest is rejected.
        let is_whole = manifest.error.is_none() && !manifest.modules.is_empty() && !call_state.has_denial();
        (is_whole && !temp::is_named_in(&manifest)).then_some(manifest)
    }
}

impl Drop for Describer {
    fn drop(&mut self) {
        self.sandbox.kill("its files are described".into());
    }
}
