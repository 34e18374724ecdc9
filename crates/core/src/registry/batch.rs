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
    sandbox: Mutex<Option<Arc<Sandbox>>>,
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
                Arc::new(Self { unit: Arc::new(unit), sandbox: Mutex::default() })
            });
            std::iter::repeat_n(batch, files.len())
        });
        batches.collect()
    }

    pub async fn describe(&self, registry: &Registry, path: &Path) -> Option<Manifest> {
        let mut turn = self.sandbox.lock().await;
        if turn.is_none() {
            *turn = Some(registry.pool.start(&self.unit, Flavor::Lean, Arc::new(Live)).ok()?);
        }
        let sandbox = turn.as_ref()?;
        let call_state = CallState::unattended(&registry.services, &registry.services.project.display_path(path));
        let access = Access::new(&call_state, &self.unit, &sandbox.instance, Mode::Loading, Grants::default());
        let described =
            tokio::time::timeout(DESCRIBE_TIMEOUT, sandbox.describe(path, FileKind::Tool, true, Vec::new(), access))
                .await;
        let (_, manifest) = described.inspect_err(|_| sandbox.kill("a file took too long".into())).ok()?.ok()?;
        // A second link to a file finds it already loaded, and so reports no modules. That manifest is rejected.
        (manifest.error.is_none() && !manifest.modules.is_empty() && !call_state.has_denial()).then_some(manifest)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.sandbox.get_mut().iter().for_each(|sandbox| sandbox.kill("its files are described".into()));
    }
}
