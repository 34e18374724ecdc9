//! `process.env`, `Bun.env` and `Deno.env`: the granted variables, and a question to the host for any other.

use std::collections::BTreeMap;

use deno_core::op2;
use deno_error::JsErrorBox;
use toolhost_protocol::{EXTRA_AUTHORITIES, Reply, Request};

use super::js_error;
use crate::world::{self, try_world, world};
use crate::{activity, link};

fn peek(name: &str) -> Option<String> {
    try_world()?.variables.lock().get(name).cloned()
}

#[op2]
#[string]
pub fn op_read_variable(#[string] name: &str) -> Result<Option<String>, JsErrorBox> {
    world::note(|manifest| manifest.variables.push(name.into()));
    if !try_world().is_some_and(|world| world.withheld.lock().contains(name)) {
        return Ok(peek(name));
    }
    match link::ask_blocking(Request::Variable(name.into()), &[]) {
        Ok(Reply::Text(value)) => Ok(Some(value)),
        // The file must load for its tools to be listed and asked about; a grant then loads it again.
        Err(_) if activity::load().is_some() => Ok(None),
        other => Err(js_error(other.err().unwrap_or_else(link::unexpected))),
    }
}

/// For Deno's own look-ups, which must never ask.
#[op2]
#[string]
pub fn op_peek_variable(#[string] name: &str) -> Option<String> {
    // Seeing that one, Deno would trust its built-in list in place of the machine's.
    peek(name).filter(|_| name != EXTRA_AUTHORITIES)
}

#[op2]
#[serde]
pub fn op_list_variables() -> BTreeMap<String, String> {
    world::note(|manifest| manifest.variables.push("*".into()));
    try_world().map(|world| world.variables.lock().clone()).unwrap_or_default()
}

#[op2(fast)]
pub fn op_set_variable(#[string] name: &str, #[string] value: &str) {
    world().withheld.lock().remove(name);
    world().variables.lock().insert(name.into(), value.into());
}

#[op2(fast)]
pub fn op_delete_variable(#[string] name: &str) {
    world().withheld.lock().remove(name);
    world().variables.lock().remove(name);
}
