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

use crate::host::Inner;
use crate::permission::{Access, Ledger, Member, Mode, Unit};
use crate::sandbox::Sandbox;

/// For fewer, starting one more sandbox could cost more than it saves.
const FEWEST_FILES: usize = 4;
/// Keeps a sandbox's heap small, and lets a large project use several cores.
const MOST_FILES: usize = 250;
/// Even plain definitions can be made to take long.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Batch {
    unit: Arc<Unit>,
    /// Started by the first file, and held by each in turn.
    sandbox: Mutex<Option<Arc<Sandbox>>>,
}

impl Batch {
    /// The batch for each of `files`, in their order.
    pub fn share_out(host: &Inner, policy: &Arc<Policy>, files: &[(PathBuf, Source)]) -> Vec<Option<Arc<Self>>> {
        let batches = files.chunks(MOST_FILES).flat_map(|files| {
            let members = files.iter().map(|(path, source)| Member {
                source: source.clone(),
                label: host.project.display_path(path),
                tools: Vec::new(),
                file: None,
            });
            let batch = (files.len() >= FEWEST_FILES).then(|| {
                let unit = Unit::new(host, policy, members.collect(), Grants::default(), &Arc::default());
                Arc::new(Self { unit: Arc::new(unit), sandbox: Mutex::default() })
            });
            std::iter::repeat_n(batch, files.len())
        });
        batches.collect()
    }

    pub async fn describe(&self, host: &Arc<Inner>, path: &Path) -> Option<Manifest> {
        let mut turn = self.sandbox.lock().await;
        if turn.is_none() {
            *turn = Some(host.pool.start(host, &self.unit, Flavor::Lean, None).ok()?);
        }
        let sandbox = turn.as_ref()?;
        let ledger = Ledger::unattended(host, &host.project.display_path(path));
        let access = Access::new(&ledger, &self.unit, &sandbox.clock, Mode::Loading, Grants::default());
        let described = tokio::time::timeout(PATIENCE, sandbox.describe(path, FileKind::Tool, true, access)).await;
        let (_, manifest) = described.inspect_err(|_| sandbox.kill("a file took too long".into())).ok()?.ok()?;
        // A second link to one file finds it loaded already, and so learns nothing of what it depends on.
        (manifest.error.is_none() && !manifest.modules.is_empty() && !ledger.has_denial()).then_some(manifest)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.sandbox.get_mut().iter().for_each(|sandbox| sandbox.kill("its files are described".into()));
    }
}
