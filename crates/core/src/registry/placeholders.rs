//! Lists the tools of a file that does not load without a variable or a read, such as the key of a client at its top
//! level. A call can then ask for it.
//!
//! Invariant: a sandbox that was given a placeholder only describes. No call ever runs in it.

use toolhost_policy::{Need, Verdict, is_harmless_variable, looks_secret};
use toolhost_protocol::Manifest;

use crate::unit::{FileDescription, Unit};

/// Limits the reloads, since each one may reveal just one more variable that the file needs.
pub const MAX_ROUNDS: usize = 8;

/// The variables that `manifest` read and a person has yet to decide about.
pub fn undecided(manifest: &Manifest, unit: &Unit) -> Vec<String> {
    let is_undecided = |name: &&String| {
        is_set(name)
            && !unit.holds_variable(name)
            && unit.capabilities().check(&Need::Env((*name).clone())) == Verdict::Ask
    };
    manifest.variables.iter().filter(is_undecided).cloned().collect()
}

/// The unset variables that a failed load read and probably needs: secrets, addresses, and any that its error names.
pub fn unset(manifest: &Manifest) -> Vec<String> {
    let Some(error) = &manifest.error else { return Vec::new() };
    let is_named =
        |name: &str| error.message.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
    let may_be_needed = |name: &&String| {
        !is_set(name) && !is_harmless_variable(name) && (looks_secret(name) || is_address(name) || is_named(name))
    };
    manifest.variables.iter().filter(may_be_needed).cloned().collect()
}

/// A value of the form that clients check for. `.invalid` names never resolve.
pub fn value_for(name: &str) -> &'static str {
    let has = |word| name.to_ascii_uppercase().contains(word);
    match is_address(name) {
        true if has("DATABASE") || has("POSTGRES") => "postgresql://user:password@placeholder.invalid/database",
        true => "https://placeholder.invalid",
        false => "placeholder",
    }
}

/// A refused read has no placeholder, so a file that failed after one gets the tools that the same code had `earlier`.
/// Returns whether they were restored.
pub fn restore_tools(file: &mut FileDescription, earlier: &FileDescription, unit: impl FnOnce() -> Unit) -> bool {
    let (now, then) = (&file.manifest, &earlier.manifest);
    let is_same_code = !now.modules.is_empty() && now.modules.iter().all(|module| then.modules.contains(module));
    if now.error.is_none() || then.tools.is_empty() || !is_same_code {
        return false;
    }
    let unit = unit();
    let would_ask = file
        .refused
        .iter()
        .any(|need| matches!(need, Need::Read(_)) && unit.capabilities().check(need) == Verdict::Ask);
    if would_ask {
        let Manifest { tools, has_before_hook, has_after_hook, .. } = then.clone();
        file.manifest = Manifest { tools, has_before_hook, has_after_hook, error: None, ..now.clone() };
    }
    would_ask
}

pub fn has_entries(manifest: &Manifest) -> bool {
    !manifest.tools.is_empty() || manifest.has_before_hook || manifest.has_after_hook
}

fn is_set(name: &str) -> bool {
    !name.is_empty() && !name.contains(['=', '\0']) && std::env::var_os(name).is_some()
}

fn is_address(name: &str) -> bool {
    ["URL", "URI", "ENDPOINT"].iter().any(|end| name.to_ascii_uppercase().ends_with(end))
}
