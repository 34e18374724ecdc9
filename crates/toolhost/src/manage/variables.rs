//! Which environment variables a project uses, for clients that pass on only those that they are told to.

use std::collections::BTreeSet;

use toolhost_policy::Need;

use super::{Permissions, Secrets};

impl Permissions<'_> {
    /// The names of the variables that the configuration uses, and of those that tools are granted or will ask for,
    /// the ones that supply secrets included. A grant that ends in `*` stands for the matching ones that are set now.
    pub fn variables(self) -> BTreeSet<String> {
        let engine = &self.0.engine;
        let policy = engine.policy();
        let of_tools = engine.sources().into_iter().flat_map(|(source, tools)| {
            let granted: Vec<_> = policy.grants(&source, &tools).iter().cloned().collect();
            granted.into_iter().chain(tools.first().map(|tool| self.will_ask(tool)).unwrap_or_default())
        });
        let set: Vec<_> = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
        let mut names = BTreeSet::new();
        for need in of_tools.chain(policy.config().variables.iter().cloned()) {
            let (name, is_prefix) = match &need {
                Need::Env(name) => (name.trim_end_matches('*').to_owned(), name.ends_with('*')),
                Need::Secret(key) => (Secrets::variable(key.trim_end_matches('*')), key.ends_with('*')),
                _ => continue,
            };
            match is_prefix {
                true => names.extend(set.iter().filter(|candidate| candidate.starts_with(&name)).cloned()),
                false => names.extend([name]),
            }
        }
        // Keep only plain names: a tool's code can supply any text, and clients expand what their configuration files
        // hold.
        names.retain(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
        names
    }
}
