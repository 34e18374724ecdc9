//! `process.env`, `Bun.env` and `Deno.env`: the granted variables, and a request to the host for any other.

use std::collections::BTreeMap;

use deno_core::op2;
use deno_error::JsErrorBox;
use toolhost_protocol::{EXTRA_CA_CERTS_VARIABLE, Reply, Request};

use super::js_error;
use crate::process_state::{self, process_state, try_process_state};
use crate::{activity, link};

fn peek(name: &str) -> Option<String> {
    try_process_state()?.variables.lock().get(name).cloned()
}

#[op2]
#[string]
pub fn op_read_variable(#[string] name: &str) -> Result<Option<String>, JsErrorBox> {
    process_state::note(|manifest| manifest.variables.push(name.into()));
    if !try_process_state().is_some_and(|process| process.withheld.lock().contains(name)) {
        return Ok(peek(name));
    }
    match link::ask_blocking(Request::Variable(name.into()), &[]) {
        Ok(Reply::Text(value)) => Ok(Some(value)),
        // Treat the variable as unset: the file must load before its tools can be listed and prompted for. A later
        // grant reloads it.
        Err(_) if activity::load().is_some() => Ok(None),
        other => Err(js_error(other.err().unwrap_or_else(link::unexpected))),
    }
}

/// Reads a variable without prompting, for Deno's own look-ups.
#[op2]
#[string]
pub fn op_peek_variable(#[string] name: &str) -> Option<String> {
    // If Deno saw this variable, it would trust its built-in certificate list instead of the machine's.
    peek(name).filter(|_| name != EXTRA_CA_CERTS_VARIABLE)
}

#[op2]
#[serde]
pub fn op_list_variables() -> BTreeMap<String, String> {
    process_state::note(|manifest| manifest.variables.push("*".into()));
    try_process_state().map(|process| process.variables.lock().clone()).unwrap_or_default()
}

#[op2(fast)]
pub fn op_set_variable(#[string] name: &str, #[string] value: &str) {
    process_state().withheld.lock().remove(name);
    process_state().variables.lock().insert(name.into(), value.into());
}

#[op2(fast)]
pub fn op_delete_variable(#[string] name: &str) {
    process_state().withheld.lock().remove(name);
    process_state().variables.lock().remove(name);
}
