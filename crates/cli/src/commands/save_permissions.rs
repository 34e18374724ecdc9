//! `toolhost permissions --save`: writes the person's answers into the project's configuration, for teammates to trust.

use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp};
use serde_json::Value;
use toolhost::Need;
use toolhost::manage::{CallAction, Grant, Holder, HolderState, Project};

use crate::cli::Global;
use crate::commands::install::edit::json_object;
use crate::config_file::{ConfigFile, with_original_encoding};
use crate::exit::Usage;
use crate::output;

/// One value under `permissions`.
struct Saved {
    /// `tools`, or `without`.
    section: &'static str,
    name: String,
    key: &'static str,
    /// `None` for a key that is simply `true`.
    value: Option<String>,
}

/// Saves the answers for `name`, which is a tool, a file, a server or `*`.
pub async fn run(global: &Global, name: &str) -> anyhow::Result<()> {
    let host = global.host()?;
    let project = host.project();
    if project.fell_back_to_home() {
        return Err(Usage::new("this is not a project's folder; run this inside one, or give --root").into());
    }
    let file = ConfigFile::new(&project, &project.root().join(".toolhost/config.json"), "Fix that first");
    file.check_is_within(project.worktree())?;
    let (before, trust_before) = (file.read()?, project.trust());
    if let Some(problem) = trust_before.problems().first().filter(|_| trust_before.is_broken()) {
        return Err(file.unchanged(format!("{}: {}", problem.source, problem.message)).into());
    }

    let mut left_out = Vec::new();
    let holders = host.permissions().of(name).await?;
    let shared = holders.iter().filter(|holder| holder.is_project_source);
    let saved: Vec<_> = shared.flat_map(|holder| answers_of(holder, &project, &mut left_out)).collect();
    let after = with_answers(&before, &saved).map_err(|error| file.unchanged(error))?;
    if saved.is_empty() || after == before {
        output::tell(&format!("There is no answer to add to {}.", file.shown));
    } else {
        file.replace(&after)?;
        project.trust().accept_since(&trust_before)?;
        output::tell(&format!("Saved your answers to {}. Teammates accept them with `toolhost trust`.", file.shown));
    }
    left_out.iter().for_each(|reason| output::tell(&format!("note: not saved: {reason}")));
    Ok(())
}

/// The configuration entries for one holder's answers. Each tool is named in full, since a pattern would also cover
/// hooks, servers and later tools.
fn answers_of(holder: &Holder, project: &Project, left_out: &mut Vec<String>) -> Vec<Saved> {
    if holder.state != HolderState::InUse {
        left_out.push(format!("the answers for {}, which is not loaded", holder.source));
        return Vec::new();
    }
    // Grants go under the holder's name for a server, which starts before its tools are known, and for a hook, which
    // has no tools.
    let tools = holder.rules.iter().map(|rule| &rule.tool);
    let names: Vec<_> =
        if holder.file.is_some() && !holder.rules.is_empty() { tools.collect() } else { vec![&holder.name] };
    if names.iter().copied().chain(holder.rules.iter().map(|rule| &rule.tool)).any(|name| name.contains(['*', '?'])) {
        left_out.push(format!("the answers for {}, since a rule would read its name as a pattern", holder.source));
        return Vec::new();
    }
    let mut saved = Vec::new();
    let mut add = |section, name: &str, (key, value)| saved.push(Saved { section, name: name.into(), key, value });
    for rule in holder.rules.iter().filter(|rule| rule.answer.is_some()) {
        let action = if rule.action == CallAction::Deny { "deny" } else { "allow" };
        add("tools", &rule.tool, ("default", Some(action.into())));
    }
    let (name, mut unshared) = (&holder.name, Vec::new());
    for (need, answer) in holder.withheld.iter().filter_map(|no| Some((&no.need, no.answer.as_ref()?))) {
        match in_config(need, project).filter(|(_, value)| answer.is_waiver() && value.is_some()) {
            Some(entry) => add("without", name, entry),
            None => unshared.push(need),
        }
    }
    for Grant { need, .. } in holder.grants.iter().filter(|grant| grant.answer.is_some()) {
        match (in_config(need, project), unshared.iter().find(|no| need.covers(no))) {
            (_, Some(no)) => left_out.push(format!("{name} may {need}, but you made an exception: {no}")),
            (None, _) => left_out.push(format!("{name} may {need}, which is a path of this machine")),
            (Some(entry), None) => names.iter().for_each(|name| add("tools", name, entry.clone())),
        }
    }
    left_out.extend(unshared.iter().map(|no| format!("{name} may not {no}; teammates will be asked")));
    saved
}

/// The key and value that grant `need`. `None` for a path that would not be the same on a teammate's machine.
fn in_config(need: &Need, project: &Project) -> Option<(&'static str, Option<String>)> {
    let path = |path: &Path| match project.portable_path(path) {
        // A bare name would mean a program on PATH, and `~` the home folder.
        Some(relative) if relative.starts_with("~") || matches!(need, Need::Run(_) | Need::Unconfined(_)) => {
            Some(format!("./{}", relative.to_str()?))
        }
        Some(relative) => relative.to_str().map(Into::into),
        None => Some(format!("~/{}", path.strip_prefix(project.home()).ok()?.to_str()?)),
    };
    let program = |name: &String| if name.contains('/') { path(Path::new(name)) } else { Some(name.clone()) };
    let (key, value) = match need {
        Need::Read(file) => ("read", path(file)?),
        Need::Write(file) => ("write", path(file)?),
        Need::Net(endpoint) => ("net", endpoint.to_string()),
        Need::Run(name) => ("run", program(name)?),
        Need::Unconfined(name) => ("runUnconfined", program(name)?),
        Need::Env(name) => ("env", name.clone()),
        Need::Secret(key) => ("secrets", key.clone()),
        Need::Develop => return Some(("develop", None)),
    };
    Some((key, Some(value.replace("${", "$${"))))
}

/// Adds to `original`, and leaves all else as it was written.
fn with_answers(original: &str, saved: &[Saved]) -> anyhow::Result<String> {
    let (root, permissions) = json_object(original, &["permissions"])?;
    for Saved { section, name, key, value } in saved {
        let section = permissions.object_value_or_set(section);
        let old = section.get(name).as_ref().and_then(CstObjectProp::to_serde_value);
        if *key == "default" && old.as_ref().and_then(Value::as_str) == value.as_deref() {
            continue;
        }
        let entry = section.object_value_or_set(name);
        // The short form, `"tool": "ask"`, has no room for grants.
        if let Some(Value::String(action)) = &old {
            set(&entry, "default", action.as_str().into());
        }
        match value.as_deref() {
            None => set(&entry, key, true.into()),
            Some(action) if *key == "default" => set(&entry, key, action.into()),
            Some(value) => {
                let list = entry.array_value_or_set(key);
                if !list.elements().iter().any(|listed| listed.to_serde_value().is_some_and(|listed| listed == value)) {
                    list.append(value.into());
                }
            }
        }
    }
    Ok(with_original_encoding(original, &root.to_string()))
}

fn set(object: &CstObject, key: &str, value: CstInputValue) {
    match object.get(key) {
        Some(old) => old.set_value(value),
        None => drop(object.append(key, value)),
    }
}
