//! Builds a [`State`] from described files, native tools and servers: resolves name clashes, groups files into units,
//! and applies the call rules.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::value::RawValue;
use toolhost_policy::{CallAction, FileKind, Grants, Source, digest, may_guard_calls};
use toolhost_protocol::{LoadError, ShapeMismatch, ToolDefinition};

use super::state::FileStatus;
use super::{Files, Hook, Implementation, Registry, Slot, State, Tool, diagnostics};
use crate::catalog::{Catalog, LoadProblem, Permission, ToolInfo};
use crate::external::{ExternalTool, ServerTools};
use crate::json;
use crate::schema::SchemaCheck;
use crate::services::Services;
use crate::unit::{FileDescription, Member, Unit};

/// Tools that clients have built in. opencode lets a file replace them, but over MCP the client keeps its own as well.
const CLIENT_BUILT_INS: [&str; 9] = ["bash", "edit", "glob", "grep", "read", "shell", "webfetch", "websearch", "write"];

/// A tool before its rule is known.
struct Candidate {
    info: ToolInfo,
    source: Source,
    unit: Arc<Unit>,
    implementation: Implementation,
    checks: [bool; 2],
    file_notice: Option<String>,
    latest: Option<Arc<FileDescription>>,
}

struct Assembly<'a> {
    services: &'a Services,
    files: &'a Files,
    all_code: Arc<[PathBuf]>,
    candidates: BTreeMap<String, Candidate>,
    units: Vec<Arc<Unit>>,
    errors: Vec<LoadProblem>,
}

pub fn assemble(registry: &Registry, files: &Files, before: &State) -> State {
    let (services, project) = (&*registry.services, &registry.services.project);
    let described = files.slots.values().flat_map(|slot| [&slot.latest, &slot.good]).flatten();
    let all_code: BTreeSet<_> = described
        .flat_map(|file| file.manifest.modules.iter().map(|module| &module.path).chain(&file.manifest.resolution_paths))
        .collect();
    let imports_project_code = |file: &&Arc<FileDescription>| {
        let is_elsewhere = |path: &Path| !file.path.parent().is_some_and(|folder| path.starts_with(folder));
        file.manifest.modules.iter().any(|module| project.is_own_file(&module.path) && is_elsewhere(&module.path))
    };
    let importers = files.slots.values().filter_map(|slot| slot.good.as_ref()).filter(imports_project_code);
    *services.importers.lock() = importers.map(|file| project.display_path(&file.path)).collect();
    let problems = files.policy.problems().iter();
    let errors = problems
        .map(|problem| LoadProblem { source: project.display_path(&problem.source), message: problem.message.clone() });
    let mut assembly = Assembly {
        services,
        files,
        all_code: all_code.into_iter().cloned().collect(),
        candidates: BTreeMap::new(),
        units: Vec::new(),
        errors: errors.chain(files.folder_problems.iter().cloned()).collect(),
    };

    let unit_of = assembly.group_files();
    let (mut statuses, mut hooks, mut broken_hook) = (Vec::new(), Vec::new(), None);
    for (path, slot) in &files.slots {
        let problem = slot.latest.as_ref().and_then(|file| diagnostics::explain(file, project));
        let mismatch = slot.latest.as_ref().and_then(|file| file.manifest.error.as_ref()?.mismatch);
        let is_helper = || mismatch == Some(ShapeMismatch::NothingKnown) && assembly.is_imported_by_another(path);
        let problem = problem.filter(|_| !assembly.is_switched_off(path, slot) && !is_helper());
        if let Some(problem) = problem.as_ref().filter(|_| mismatch.is_some() || may_guard_calls(path, slot.kind)) {
            broken_hook = Some(format!("the hook {} did not load: {}", problem.source, problem.message));
        }
        if let (Some(file), Some(unit)) = (&slot.good, unit_of.get(path.as_path())) {
            assembly.add_file(slot, file, unit, problem.as_ref());
            if file.manifest.has_before_hook || file.manifest.has_after_hook {
                hooks.push(Hook { file: file.clone(), unit: unit.clone(), label: project.display_path(path) });
            }
        }
        statuses.push(FileStatus {
            path: path.clone(),
            source: slot.source.clone(),
            kind: slot.kind,
            is_loading: slot.loading.is_some(),
            is_slow: slot.is_slow,
            is_first_load: slot.latest.is_none() && slot.was_there_at_start,
            problem: problem.as_ref().map(|problem| problem.message.clone()),
        });
        assembly.errors.extend(problem);
    }
    for tool in &files.native {
        assembly.add_external(Source::Native(tool.name.clone()), "native", std::slice::from_ref(tool));
    }
    for (name, status) in &files.servers {
        let label = format!("server:{name}");
        match status {
            Some(Ok(ServerTools { tools, left_out })) => {
                assembly.add_external(Source::Server(name.clone()), &label, tools);
                assembly
                    .errors
                    .extend(left_out.iter().map(|why| LoadProblem { source: label.clone(), message: why.clone() }));
            }
            Some(Err(message)) => assembly.errors.push(LoadProblem { source: label, message: message.clone() }),
            None => {}
        }
    }

    let Assembly { candidates, units, mut errors, all_code, .. } = assembly;
    errors.iter_mut().for_each(|error| error.message = services.masker.text(&error.message).into_owned());
    let is_absent = |file: &&FileStatus| {
        file.kind == FileKind::Tool
            && files.slots[&file.path].good.is_none()
            && (file.problem.is_some() || file.is_slow)
    };
    let absent: Vec<_> = statuses.iter().filter(is_absent).collect();
    let tools = candidates.into_values().map(|candidate| {
        let tool = with_rule(candidate, files);
        Arc::new(Tool {
            block_reason: tool.block_reason.clone().or_else(|| unloaded_override(&tool, &absent, files)),
            ..tool
        })
    });
    let tools: Vec<Arc<Tool>> = tools.collect();
    let infos: Vec<_> = tools.iter().map(|tool| tool.info.clone()).collect();
    let has_after_hooks = hooks.iter().any(|hook| hook.file.manifest.has_after_hook)
        || registry.has_own_after_hooks
        || files.policy.config().command_hooks.iter().any(|hook| hook.event == toolhost_policy::HookEvent::After);
    let is_same = before.catalog.revision > 0
        && before.catalog.tools == infos
        && before.catalog.errors == errors
        && before.catalog.has_after_hooks == has_after_hooks;
    State {
        policy: files.policy.clone(),
        catalog: match is_same {
            true => before.catalog.clone(),
            false => Arc::new(Catalog { tools: infos, errors, has_after_hooks, revision: before.catalog.revision + 1 }),
        },
        tools: tools.into_iter().map(|tool| (tool.info.name.clone(), tool)).collect(),
        hooks,
        broken_hook,
        units,
        all_code,
        has_loading_files: statuses.iter().any(|file| file.is_loading),
        has_starting_servers: files.servers.values().any(Option::is_none),
        files: statuses,
    }
}

/// Why `tool` must not run: a file of higher precedence would override it, but has not loaded.
fn unloaded_override(tool: &Tool, absent: &[&FileStatus], files: &Files) -> Option<String> {
    let own = if let Implementation::File { file, .. } = &tool.implementation { Some(&file.path) } else { None };
    let stronger = absent.iter().find(|file| match own {
        Some(own) => {
            file.path.parent() != own.parent()
                && files.slots.get_index_of(&file.path) < files.slots.get_index_of(own)
                && (file.path.file_stem() == own.file_stem() || file.would_define(&tool.info.name))
        }
        None => file.would_define(&tool.info.name),
    })?;
    let (label, cause) = (files.policy.project().display_path(&stronger.path), stronger.problem.as_deref());
    Some(format!(
        "{label} would override {}, but has not loaded: {}",
        tool.info.source,
        cause.unwrap_or("it is still loading")
    ))
}

fn with_rule(candidate: Candidate, files: &Files) -> Tool {
    let Candidate {
        mut info,
        source,
        unit,
        implementation,
        checks: [checks_input, checks_output],
        file_notice,
        latest,
    } = candidate;
    let mut rule = files.policy.call_rule(&source, &info.name);
    if let Implementation::External { definition: Some(hash), .. } = &implementation
        && rule.action == CallAction::Allow
        && files.policy.definition_changed(&source, &info.name, hash)
    {
        (rule.action, rule.reason) = (CallAction::AskOnce, "its definition changed after it was allowed".into());
    }
    let (file, entry) = match &implementation {
        Implementation::File { file, entry } => (Some(file), Some(entry)),
        Implementation::External { .. } => (None, None),
    };
    let mut definitions = file.iter().flat_map(|file| &file.manifest.tools);
    if rule.action < CallAction::AskAlways && definitions.any(|tool| tool.always_asks && Some(&tool.entry) == entry) {
        (rule.action, rule.reason) =
            (CallAction::AskAlways, format!("{} says that each call needs approval", info.source));
    }
    info.permission = match rule.action {
        CallAction::Allow => Permission::Allow,
        CallAction::AskOnce | CallAction::AskAlways => Permission::Ask,
        CallAction::Deny => Permission::Deny,
    };
    let unset = unit.unset_variables().join(", ");
    Tool {
        variable_notice: (!unset.is_empty()).then(|| {
            format!(
                "granted, but not set for toolhost: {}. If a client starts toolhost, set it there and run `toolhost install` again",
                toolhost_policy::printable_line(&unset)
            )
        }),
        block_reason: files.policy.refusal_reason(&info.name).or_else(|| file?.lacks_variables.clone()),
        input_check: checks_input.then(|| SchemaCheck::new(&info.input_schema)),
        output_check: info.output_schema.as_deref().filter(|_| checks_output).map(SchemaCheck::new),
        info: Arc::new(info),
        source,
        unit,
        implementation,
        rule,
        file_notice,
        latest,
    }
}

impl<'a> Assembly<'a> {
    /// Tool files that share a local module and hold the same grants share a unit, and so that module's state.
    fn group_files(&mut self) -> HashMap<&'a Path, Arc<Unit>> {
        let mut groups: Vec<(Grants, Vec<Member>)> = Vec::new();
        let mut group_of: HashMap<(&Path, FileKind, (Grants, Grants)), usize> = HashMap::new();
        for (path, slot) in &self.files.slots {
            let is_used = |file: &&Arc<FileDescription>| {
                !file.manifest.tools.is_empty() || file.manifest.has_before_hook || file.manifest.has_after_hook
            };
            let Some(file) = slot.good.as_ref().filter(is_used) else { continue };
            let tools = file.tool_names();
            let grants = self.files.policy.grants(&slot.source, &tools);
            let member = Member {
                source: slot.source.clone(),
                label: self.services.project.display_path(path),
                tools,
                file: Some(file.clone()),
                refused: slot.latest.as_ref().unwrap_or(file).refused.clone(),
            };

            // The last good version of a broken file needs its own copies of what it imports.
            let may_share = slot.latest.as_ref().is_some_and(|latest| Arc::ptr_eq(latest, file));
            let modules = file.manifest.modules.iter().filter(|_| may_share);
            let held = (grants.clone(), self.files.policy.waivers(&slot.source));
            let keys: Vec<_> = modules.map(|module| (module.path.as_path(), slot.kind, held.clone())).collect();
            let joined: BTreeSet<usize> = keys.iter().filter_map(|key| group_of.get(key).copied()).collect();
            let own = joined.first().copied().unwrap_or(groups.len());
            groups.extend(joined.is_empty().then(|| (grants, Vec::new())));
            for &other in joined.iter().skip(1) {
                let moved = std::mem::take(&mut groups[other].1);
                groups[own].1.extend(moved);
                group_of.values_mut().filter(|group| **group == other).for_each(|group| *group = own);
            }
            groups[own].1.push(member);
            group_of.extend(keys.into_iter().map(|key| (key, own)));
        }

        let mut unit_of = HashMap::new();
        for (grants, members) in groups.into_iter().filter(|(_, members)| !members.is_empty()) {
            let unit = self.add_unit(members, grants);
            let paths = unit.files().filter_map(|file| self.files.slots.get_key_value(&file.path));
            unit_of.extend(paths.map(|(path, _)| (path.as_path(), unit.clone())));
        }
        unit_of
    }

    fn add_unit(&mut self, members: Vec<Member>, grants: Grants) -> Arc<Unit> {
        let unit = Arc::new(Unit::new(self.services.session.id(), &self.files.policy, members, grants, &self.all_code));
        self.units.push(unit.clone());
        unit
    }

    /// Whether a rule denies the file by its name, in which case its load error is not reported.
    fn is_switched_off(&self, path: &Path, slot: &Slot) -> bool {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        slot.kind == FileKind::Tool && self.files.policy.call_rule(&slot.source, &stem).action == CallAction::Deny
    }

    fn is_imported_by_another(&self, path: &Path) -> bool {
        let real = toolhost_policy::resolve_path(path);
        let others = self.files.slots.values().filter_map(|slot| slot.latest.as_ref()).filter(|file| file.path != path);
        others.flat_map(|file| &file.manifest.modules).any(|module| module.path == real)
    }

    /// Whether `file` only re-exports a tool of another listed file, as an `index.ts` does.
    fn is_reexport(&self, file: &FileDescription, tool: &ToolDefinition) -> bool {
        let imported =
            file.manifest.modules.iter().filter_map(|module| self.files.slots.get(&module.path)?.good.as_ref());
        let is_same = |other: &ToolDefinition| {
            other.name == tool.name && *tool == ToolDefinition { entry: tool.entry.clone(), ..other.clone() }
        };
        imported
            .filter(|other| {
                other.path != file.path && other.manifest.modules.iter().all(|module| module.path != file.path)
            })
            .any(|other| other.path.parent() == file.path.parent() && other.manifest.tools.iter().any(is_same))
    }

    fn add_file(&mut self, slot: &Slot, file: &Arc<FileDescription>, unit: &Arc<Unit>, problem: Option<&LoadProblem>) {
        let label = self.services.project.display_path(&file.path);
        let tools: Vec<_> = file.manifest.tools.iter().filter(|tool| !self.is_reexport(file, tool)).collect();
        // Between folders a clash is an override. Inside one it is a mistake.
        let clash = tools.iter().find_map(|tool| match &self.candidates.get(&tool.name)?.implementation {
            Implementation::File { file: other, .. } if other.path.parent() == file.path.parent() => {
                Some((tool, &other.path))
            }
            _ => None,
        });
        if let Some((tool, other)) = clash {
            let other = self.services.project.display_path(other);
            let message = format!("the name `{}` is already taken by {other}; rename one", tool.name);
            if let Some(winner) = self.candidates.get_mut(&tool.name) {
                let notice = format!("this result comes from {other}, but {label} defines the same name; rename one");
                winner.file_notice.get_or_insert(notice);
            }
            let error = LoadError {
                message,
                export: Some(tool.entry.clone()),
                key: Some("name".into()),
                ..LoadError::default()
            };
            return self.errors.push(diagnostics::locate(file, &error, &self.services.project));
        }
        for tool in tools {
            // A file that failed for lack of a grant gets a prompt and no notice, since its earlier version needs the
            // grant too.
            let file_notice = problem.filter(|_| unit.refused_at_load().is_empty()).map(|problem| {
                format!("{label} has an error, so this result comes from its last good version: {}", problem.message)
            });
            self.add(Candidate {
                info: self.info_of(tool, &label, &file.notices),
                source: slot.source.clone(),
                unit: unit.clone(),
                implementation: Implementation::File { file: file.clone(), entry: tool.entry.clone() },
                checks: [tool.host_checks_input, tool.host_checks_output],
                file_notice,
                latest: slot.latest.clone(),
            });
        }
    }

    fn info_of(&self, tool: &ToolDefinition, source: &str, load_notices: &[String]) -> ToolInfo {
        let masker = &self.services.masker;
        let raw = |text: &String| masker.raw_json(serde_json::from_str(text).unwrap_or(RawValue::NULL)).into_owned();
        let built_in = CLIENT_BUILT_INS.contains(&tool.name.as_str()).then(|| {
            format!(
                "over MCP this cannot replace the client's own `{}`; deny that one in the client's settings",
                tool.name
            )
        });
        ToolInfo {
            name: tool.name.clone(),
            title: tool.title.as_ref().map(|title| masker.text(title).into_owned()),
            description: masker.text(&tool.description).into_owned(),
            input_schema: raw(&tool.input_schema),
            output_schema: tool.output_schema.as_ref().map(raw),
            annotations: tool.annotations.as_ref().map(raw),
            meta: None,
            source: source.into(),
            permission: Permission::Ask,
            shadows: Vec::new(),
            warnings: built_in
                .into_iter()
                .chain(load_notices.iter().map(|notice| format!("while loading: {notice}")))
                .collect(),
        }
    }

    fn add_external(&mut self, source: Source, label: &str, tools: &[ExternalTool]) {
        let names: Vec<_> = tools.iter().map(|tool| tool.name.clone()).collect();
        let grants = self.files.policy.grants(&source, &names);
        let unit = self.add_unit(vec![Member::new(source.clone(), label.into(), names)], grants);
        for tool in tools {
            let info = ToolInfo {
                name: tool.name.clone(),
                title: tool.title.clone(),
                description: tool.description.clone(),
                input_schema: json::raw(&tool.input_schema),
                output_schema: tool.output_schema.as_ref().map(json::raw),
                annotations: tool.annotations.as_ref().map(json::raw),
                meta: tool.meta.clone(),
                source: label.into(),
                permission: Permission::Ask,
                shadows: Vec::new(),
                warnings: Vec::new(),
            };
            let definition = matches!(source, Source::Server(_)).then(|| {
                // Some servers order their keys differently in each run.
                let mut shown = serde_json::json!(info);
                shown.sort_all_objects();
                digest(&[shown.to_string().as_bytes()])
            });
            let implementation = Implementation::External { runner: tool.runner.clone(), definition };
            self.add(Candidate {
                info,
                source: source.clone(),
                unit: unit.clone(),
                implementation,
                checks: [true; 2],
                file_notice: None,
                latest: None,
            });
        }
    }

    /// Adds a candidate, or records it as shadowed. Candidates must be added in order of precedence.
    fn add(&mut self, candidate: Candidate) {
        match self.candidates.get_mut(&candidate.info.name) {
            Some(stronger) => stronger.info.shadows.push(candidate.info.source),
            None => drop(self.candidates.insert(candidate.info.name.clone(), candidate)),
        }
    }
}
