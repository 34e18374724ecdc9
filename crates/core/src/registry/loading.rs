//! Loads a file in a sandbox of its own to describe it, so that nothing it does can affect another file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::{CancellationToken, DropGuard};
use toolhost_files::{Observation, content_hash};
use toolhost_policy::{FileKind, Grants, Need, Source};
use toolhost_protocol::{ActivityId, Flavor, Level, LoadError, Manifest};

use super::batch::Batch;
use super::freshness::{Freshness, variables_seen};
use super::{Registry, Slot, diagnostics, placeholders};
use crate::packages;
use crate::permission::{Access, CallState, Mode};
use crate::sandbox::{Live, Sandbox};
use crate::unit::{FileDescription, Unit};

pub const MAX_CONCURRENT_LOADS: usize = 4;
/// After this, listings and other tools go ahead without the file.
const SLOW_AFTER: Duration = Duration::from_secs(3);
/// A file may need a second load for the grants that its tools' names bring, and a third if it was saved meanwhile.
const MAX_ATTEMPTS: usize = 3;
/// A failure that may pass, such as a registry being down, is tried again at the first listing or call after this.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// A load in progress. Dropping it cancels the load.
pub struct Loading {
    text: Observation,
    _abandon: DropGuard,
}

impl Loading {
    pub fn is_of_current_text(&self) -> bool {
        self.text.is_current()
    }
}

/// The sandbox that described a file. It is killed on drop, unless the pool takes it to serve calls.
struct LoadSandbox {
    sandbox: Option<Arc<Sandbox>>,
    unit: Arc<Unit>,
    load: ActivityId,
}

impl Drop for LoadSandbox {
    fn drop(&mut self) {
        self.sandbox.take().inspect(|sandbox| sandbox.kill("its load is over".into()));
    }
}

struct Job {
    registry: Arc<Registry>,
    path: PathBuf,
    kind: FileKind,
    source: Source,
    abandoned: CancellationToken,
}

/// Starts loading a file. With `keeps_sandbox`, the sandbox goes on to serve calls, since a file that was just saved is
/// likely to be called next.
pub fn begin(registry: &Arc<Registry>, path: &Path, slot: &mut Slot, batch: Option<Arc<Batch>>, keeps_sandbox: bool) {
    let abandoned = registry.stopped.child_token();
    slot.loading = Some(Loading { text: Observation::content(path), _abandon: abandoned.clone().drop_guard() });
    // A slow file gets another chance to hold up a listing only after an edit.
    let is_unedited = |file: &Arc<FileDescription>| file.manifest.observed.iter().all(Observation::is_current);
    slot.is_slow &= slot.latest.as_ref().map_or(registry.state().catalog.revision == 0, is_unedited);
    let job = Job {
        registry: registry.clone(),
        path: path.into(),
        kind: slot.kind,
        source: slot.source.clone(),
        abandoned: abandoned.clone(),
    };
    let earlier = slot.good.clone().or(slot.saved.take());
    let batch = batch.filter(|_| slot.kind == FileKind::Tool && !slot.is_slow);
    tokio::spawn(abandoned.run_until_cancelled_owned(async move {
        let (file, load_sandbox) = job.describe_until_settled(earlier, batch).await;
        job.finish(Arc::new(file), load_sandbox.filter(|_| keeps_sandbox));
    }));
}

impl Job {
    async fn describe_until_settled(
        &self,
        earlier: Option<Arc<FileDescription>>,
        mut batch: Option<Arc<Batch>>,
    ) -> (FileDescription, Option<LoadSandbox>) {
        let mut tools = earlier.as_ref().map(|file| file.tool_names()).unwrap_or_default();
        // Most files that a batch rejects use Node, which a lean sandbox would have to compile for each of them.
        let guess = if batch.is_some() { Flavor::Full } else { Flavor::Lean };
        let mut flavor = earlier.as_ref().map_or(guess, |file| file.manifest.flavor);
        let mut attempts = 0;
        loop {
            attempts += 1;
            let (mut file, load_sandbox) = match self.describe_in(batch.take()).await {
                Some(file) => (file, None),
                None => self.describe(tools.clone(), flavor, &[]).await,
            };
            let has_installed = attempts < MAX_ATTEMPTS && self.install_packages(&mut file).await;
            let policy = self.registry.state().policy.clone();
            let is_settled =
                !has_installed && Freshness::new(&self.registry, &policy, None).is_fresh(&file, &self.source);
            if attempts >= MAX_ATTEMPTS || is_settled || file.is_transient {
                if let Some(file) = self.describe_with_placeholders(&file, tools.clone()).await {
                    return (file, None);
                }
                let unit = || self.registry.solo_unit(&policy, &self.path, &self.source, tools);
                let is_restored = earlier.is_some_and(|earlier| placeholders::restore_tools(&mut file, &earlier, unit));
                return (file, load_sandbox.filter(|_| !is_restored));
            }
            (tools, flavor) = (file.tool_names(), file.manifest.flavor);
        }
    }

    /// Describes the file again with placeholders for the variables that `real` lacked, so that its tools are listed
    /// and a call can ask for those variables.
    async fn describe_with_placeholders(&self, real: &FileDescription, tools: Vec<String>) -> Option<FileDescription> {
        if placeholders::has_entries(&real.manifest) || real.manifest.variables.is_empty() || real.is_transient {
            return None;
        }
        let unit = self.registry.solo_unit(&self.registry.state().policy, &self.path, &self.source, tools.clone());
        let (mut names, mut undecided, mut last) = (Vec::new(), Vec::new(), real.manifest.clone());
        for _ in 0..placeholders::MAX_ROUNDS {
            let only_new = |found: Vec<String>| Vec::from_iter(found.into_iter().filter(|name| !names.contains(name)));
            let mut more = only_new(placeholders::undecided(&last, &unit));
            undecided.extend(more.iter().cloned().map(Need::Env));
            if more.is_empty() {
                more = Some(only_new(placeholders::unset(&last))).filter(|unset| !unset.is_empty())?;
            }
            names.extend(more);
            let (mut file, _) = self.describe(tools.clone(), last.flavor, &names).await;
            if !placeholders::has_entries(&file.manifest) {
                last = file.manifest;
                continue;
            }
            if undecided.is_empty() {
                // A file with only hooks has no tool to report the missing variable, so it keeps its load error.
                file.manifest.tools.first()?;
                let (label, cause) = (&unit.members[0].label, &real.manifest.error.as_ref()?.message);
                let message = format!(
                    "{label} does not load without a variable; set {} for toolhost: {cause}",
                    names.join(" or ")
                );
                file.notices.push(message.clone());
                file.lacks_variables = Some(message);
            }
            file.refused.extend(undecided);
            return Some(file);
        }
        None
    }

    /// Installs the packages that the file lacks, and returns whether it did. If the install fails, a file that loaded
    /// without them goes on serving.
    async fn install_packages(&self, file: &mut FileDescription) -> bool {
        let cause = match packages::wanted(&self.path, &file.manifest) {
            Ok(None) => return false,
            Ok(Some(wanted)) => {
                self.mark_slow();
                let Err(cause) = wanted.install(&self.registry.packages).await else { return true };
                file.is_transient |= wanted.is_absent();
                cause
            }
            Err(cause) => Arc::new(cause),
        };
        match &mut file.manifest.error {
            Some(error) => error.message = format!("its packages could not be installed: {cause}"),
            None => drop(self.registry.services.log(
                Level::Warn,
                &self.registry.services.project.display_path(&self.path),
                &cause.to_string(),
                "",
            )),
        }
        false
    }

    async fn describe_in(&self, batch: Option<Arc<Batch>>) -> Option<FileDescription> {
        let manifest = batch?.describe(&self.registry, &self.path).await?;
        let unit = self.registry.solo_unit(&self.registry.state().policy, &self.path, &self.source, Vec::new());
        Some(self.conclude(manifest, &unit, &CallState::unattended(&self.registry.services, "")))
    }

    async fn describe(
        &self,
        tools: Vec<String>,
        flavor: Flavor,
        made_up: &[String],
    ) -> (FileDescription, Option<LoadSandbox>) {
        let turn = self.registry.load_permits.acquire().await;
        let policy = self.registry.state().policy.clone();
        let unit = Arc::new(self.registry.solo_unit(&policy, &self.path, &self.source, tools));
        let sandbox = match self.registry.pool.start(&unit, flavor, Arc::new(Live)) {
            Ok(sandbox) => sandbox,
            Err(cause) => return (self.failure(cause.to_string()), None),
        };
        let mut load_sandbox = LoadSandbox { sandbox: Some(sandbox.clone()), unit: unit.clone(), load: 0 };
        let call_state = CallState::unattended(&self.registry.services, &unit.members[0].label);
        let access = Access::new(&call_state, &unit, &sandbox.instance, Mode::Loading, Grants::default());

        let values = made_up.iter().map(|name| (name.clone(), placeholders::value_for(name).into())).collect();
        let mut loaded = std::pin::pin!(sandbox.describe(&self.path, self.kind, None, values, access));
        let outcome = match tokio::time::timeout(SLOW_AFTER, &mut loaded).await {
            Ok(outcome) => outcome,
            Err(_) => {
                drop(turn);
                self.mark_slow();
                loaded.await
            }
        };
        match outcome {
            Ok((load, manifest)) => {
                load_sandbox.load = load;
                (self.conclude(manifest, &unit, &call_state), Some(load_sandbox))
            }
            Err(cause) => (self.failure(cause.to_string()), None),
        }
    }

    /// Combines the sandbox's manifest with the effects that the host saw during the load.
    fn conclude(&self, mut manifest: Manifest, unit: &Unit, call_state: &CallState) -> FileDescription {
        diagnostics::validate(&mut manifest, unit);
        manifest.observed.extend(packages::observe(&self.path));
        if manifest.error.is_some() {
            manifest.observed.push(Observation::content(&self.path));
        }

        let effects = call_state.effects();
        let refused: Vec<Need> =
            effects.iter().filter(|effect| !effect.allowed).map(|effect| effect.need.clone()).collect();
        let has_read = effects.iter().any(|effect| effect.allowed);
        let relied_on = unit
            .grants
            .iter()
            .filter(|need| has_read && matches!(need, Need::Read(_) | Need::Write(_)))
            .cloned()
            .collect();
        let variables_seen = variables_seen(unit, &manifest.variables);
        let version =
            content_hash(format!("{:?}", (&self.path, &manifest.observed, &refused, variables_seen)).as_bytes());
        let (path, kind, notices) = (self.path.clone(), self.kind, call_state.take_notices());
        let waivers = unit.waivers();
        FileDescription {
            path,
            kind,
            manifest,
            refused,
            notices,
            relied_on,
            waivers,
            variables_seen,
            version,
            is_transient: false,
            lacks_variables: None,
        }
    }

    fn failure(&self, message: String) -> FileDescription {
        let mut observed = packages::observe(&self.path);
        observed.push(Observation::content(&self.path));
        let earlier = self.registry.files.lock().slots.get(&self.path).and_then(|slot| slot.good.clone());
        observed.extend(
            earlier.iter().flat_map(|file| &file.manifest.modules).map(|module| Observation::content(&module.path)),
        );
        FileDescription {
            path: self.path.clone(),
            kind: self.kind,
            manifest: Manifest {
                error: Some(LoadError { message, ..LoadError::default() }),
                observed,
                ..Manifest::default()
            },
            refused: Vec::new(),
            notices: Vec::new(),
            relied_on: Grants::default(),
            waivers: self.registry.state().policy.waivers(&self.source),
            variables_seen: 0,
            version: rand::random(),
            is_transient: true,
            lacks_variables: None,
        }
    }

    fn mark_slow(&self) {
        let files = &mut *self.registry.files.lock();
        if let Some(slot) = files.slots.get_mut(&self.path).filter(|slot| !slot.is_slow) {
            slot.is_slow = true;
            files.publish(&self.registry);
            files.save(&self.registry);
        }
    }

    fn finish(&self, file: Arc<FileDescription>, load_sandbox: Option<LoadSandbox>) {
        let registry = &self.registry;
        let files = &mut *registry.files.lock();
        let Some(slot) = files.slots.get_mut(&self.path).filter(|_| !self.abandoned.is_cancelled()) else { return };
        let was_slow = slot.is_slow;
        slot.loading = None;
        slot.is_slow &= file.is_transient;
        slot.retry_at = file.is_transient.then(|| Instant::now() + RETRY_AFTER);
        slot.latest = Some(file.clone());
        match diagnostics::explain(&file, &registry.services.project) {
            None => slot.good = Some(file.clone()),
            Some(problem) if registry.services.is_long_lived => {
                drop(registry.services.log(Level::Error, &problem.source, &problem.message, ""))
            }
            Some(_) => {}
        }

        // Publishing after each of a thousand files would take longer than loading them.
        if was_slow || files.slots.values().all(|slot| slot.loading.is_none() || slot.is_slow) {
            files.publish(registry);
            files.save(registry);
        }
        let state = registry.state();
        let is_its_own = |unit: &&Arc<Unit>| unit.members.len() == 1 && unit.files().any(|own| Arc::ptr_eq(own, &file));
        if let (Some(mut load_sandbox), Some(unit)) = (load_sandbox, state.units.iter().find(is_its_own))
            && let Some(sandbox) = load_sandbox
                .sandbox
                .take_if(|sandbox| load_sandbox.unit.grants == unit.grants && sandbox.update_policy(unit))
        {
            sandbox.keep_load(file.version, load_sandbox.load);
            registry.pool.keep(unit.key(), sandbox);
        }
    }
}
