//! Validates input and output in the host for plain JSON Schemas, which the sandbox has no validator for.

use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::call::CallError;
use crate::numbers;

const MAX_PROBLEMS: usize = 20;
const MAX_PROBLEM_BYTES: usize = 300;

/// Why a schema cannot check anything.
#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("cannot be read: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("is not valid JSON Schema at `{place}`: {cause}")]
    Invalid { place: String, cause: String },
}

pub fn compile(schema: &Value) -> Result<Validator, SchemaError> {
    jsonschema::validator_for(schema)
        .map_err(|error| SchemaError::Invalid { place: error.instance_path().to_string(), cause: error.to_string() })
}

/// A validator for one schema. It is compiled on first use, since listing tools does not need it.
pub struct SchemaCheck {
    text: Box<RawValue>,
    compiled: OnceLock<Result<(Value, Validator), SchemaError>>,
}

impl SchemaCheck {
    pub fn new(schema: &RawValue) -> Self {
        Self { text: schema.to_owned(), compiled: OnceLock::new() }
    }

    /// The input with the schema's defaults filled in.
    pub fn parse_input(&self, input: &RawValue, tool: &str) -> Result<Box<RawValue>, CallError> {
        let (schema, validator) = self.compiled()?;
        let invalid = |problems| CallError::Invalid(format!("invalid arguments for {tool}: {problems}"));
        let mut value = serde_json::from_str(input.get()).map_err(|error| invalid(error.to_string()))?;
        let has_defaults = fill_defaults(schema, &mut value);
        problems(validator, &value).map_or(Ok(()), |problems| Err(invalid(problems)))?;
        if !has_defaults {
            return Ok(input.to_owned());
        }
        // `value` has rounded its longest numbers.
        let mut exact =
            serde_json::from_str(&numbers::protect(input.get())).map_err(|error| invalid(error.to_string()))?;
        fill_defaults(schema, &mut exact);
        RawValue::from_string(numbers::restore(&exact.to_string()).into_owned())
            .map_err(|error| invalid(error.to_string()))
    }

    /// Whether the schema is valid, so that anything can be checked against it.
    pub fn is_usable(&self) -> bool {
        self.compiled().is_ok()
    }

    pub fn check_output(&self, output: &RawValue) -> Result<(), CallError> {
        let (_, validator) = self.compiled()?;
        let value = serde_json::from_str(output.get());
        match value.map_or_else(|error| Some(error.to_string()), |value| problems(validator, &value)) {
            Some(problems) => {
                Err(CallError::Failed(format!("the tool ran, but the result does not match `output`: {problems}")))
            }
            None => Ok(()),
        }
    }

    fn compiled(&self) -> Result<&(Value, Validator), CallError> {
        let compiled = self.compiled.get_or_init(|| {
            let schema = serde_json::from_str(self.text.get())?;
            compile(&schema).map(|validator| (schema, validator))
        });
        compiled.as_ref().map_err(|cause| CallError::Failed(format!("the tool's schema {cause}")))
    }
}

/// What is wrong with `value`, if anything is.
fn problems(validator: &Validator, value: &Value) -> Option<String> {
    let problems = validator.iter_errors(value).take(MAX_PROBLEMS).map(|error| {
        let field = error.instance_path().to_string().trim_start_matches('/').replace('/', ".");
        // The message quotes the value, which may be megabytes.
        let message = Some(error.to_string()).filter(|message| message.len() <= MAX_PROBLEM_BYTES);
        let message = message.unwrap_or_else(|| error.masked().to_string());
        if field.is_empty() { message } else { format!("{field}: {message}") }
    });
    let problems: Vec<_> = problems.collect();
    (!problems.is_empty()).then(|| problems.join("; "))
}

/// Fills in the schema's defaults. Returns whether it added any.
fn fill_defaults(schema: &Value, value: &mut Value) -> bool {
    let mut has_added = false;
    match (value, schema.get("properties").and_then(Value::as_object), schema.get("items")) {
        (Value::Object(fields), Some(properties), _) => {
            for (name, property) in properties {
                if let Some(default) =
                    property.get("default").filter(|default| !default.is_null() && !fields.contains_key(name))
                {
                    fields.insert(name.clone(), default.clone());
                    has_added = true;
                }
                has_added |= fields.get_mut(name).is_some_and(|field| fill_defaults(property, field));
            }
        }
        (Value::Array(items), _, Some(item_schema)) => {
            items.iter_mut().for_each(|item| has_added |= fill_defaults(item_schema, item))
        }
        _ => {}
    }
    has_added
}
