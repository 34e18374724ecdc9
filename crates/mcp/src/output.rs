//! Validates the result of an after hook or a mounted server against the output schema that clients were shown.

use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::Value;
use serde_json::value::RawValue;
use toolhost_core::{CallError, Output};

pub struct OutputSchema {
    shown: Value,
    /// Compiled on first use. `None` for an invalid schema, which no client can validate against either.
    validator: OnceLock<Option<Validator>>,
}

impl OutputSchema {
    pub fn new(shown: Value) -> Self {
        Self { shown, validator: OnceLock::new() }
    }

    /// Fails if `output` does not fit the schema. The error includes the result's text, so that the model still sees
    /// it.
    pub fn enforce(&self, output: &mut Output) -> Result<(), CallError> {
        // Some hooks can return only text, which may be the JSON of an object that fits.
        let in_text = output.parse::<String>().ok().and_then(|text| serde_json::from_str::<Box<RawValue>>(&text).ok());
        let value = in_text.as_deref().filter(|json| json.get().starts_with('{')).unwrap_or(&output.value);
        match self.mismatch(value) {
            None => {
                output.value = value.to_owned();
                Ok(())
            }
            Some(mismatch) => Err(CallError::Failed(format!(
                "the tool ran, but its result does not fit the tool's output schema ({mismatch}). The result is:\n{}",
                output.to_text()
            ))),
        }
    }

    fn mismatch(&self, json: &RawValue) -> Option<String> {
        if !json.get().starts_with('{') {
            return Some("it is not an object".into());
        }
        let validator = self.validator.get_or_init(|| jsonschema::validator_for(&self.shown).ok()).as_ref()?;
        let value = serde_json::from_str(json.get()).ok()?;
        let error = validator.validate(&value).err()?;
        let field = error.instance_path().to_string().trim_start_matches('/').replace('/', ".");
        Some(if field.is_empty() { error.masked().to_string() } else { format!("{field}: {}", error.masked()) })
    }
}
