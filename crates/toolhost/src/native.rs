//! Adapts an async Rust function with typed arguments to a tool in the pipeline.

use std::error::Error;
use std::sync::Arc;

use futures::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use toolhost_core::{CallError, Context, ExternalTool, Output, Runner};

type Started = BoxFuture<'static, Result<Output, CallError>>;

struct Native<S>(S);

impl<S: Fn(&RawValue, Context) -> Result<Started, CallError> + Send + Sync> Runner for Native<S> {
    fn run<'a>(&'a self, input: &'a RawValue, context: Context) -> BoxFuture<'a, Result<Output, CallError>> {
        // Started inside the future, where the pipeline catches a panic.
        Box::pin(async move { self.0(input, context)?.await })
    }
}

pub fn tool<A, R, E, F>(name: &str, run: impl Fn(A, Context) -> F + Send + Sync + 'static) -> ExternalTool
where
    A: DeserializeOwned + JsonSchema,
    R: Serialize + JsonSchema,
    E: Into<Box<dyn Error + Send + Sync>>,
    F: Future<Output = Result<R, E>> + Send + 'static,
{
    let mut input_schema = schema_of::<A>(SchemaSettings::draft2020_12().for_deserialize());
    let description = input_schema.shift_remove("description");
    // An enum of structs names no type of its own.
    input_schema.entry("type").or_insert("object".into());
    let output_schema = Value::Object(schema_of::<R>(SchemaSettings::draft2020_12().for_serialize()));

    let own_name = name.to_owned();
    let start = move |input: &RawValue, context| -> Result<Started, CallError> {
        let arguments = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(input.get()));
        let running = run(
            arguments.map_err(|error| CallError::Invalid(format!("invalid arguments for {own_name}: {error}")))?,
            context,
        );
        Ok(Box::pin(async move {
            let result = running.await.map_err(|error| failure(error.into()))?;
            Output::new(&result).map_err(|error| CallError::Failed(format!("the result cannot be JSON: {error}")))
        }))
    };
    ExternalTool {
        name: name.into(),
        title: None,
        description: description.as_ref().and_then(Value::as_str).unwrap_or_default().into(),
        input_schema: input_schema.into(),
        output_schema: Some(output_schema).filter(|schema| schema["type"] == "object"),
        annotations: None,
        meta: None,
        runner: Arc::new(Native(start)),
    }
}

/// The JSON Schema of `T`, without the Rust type's name. Subschemas are inlined, since several model providers do not
/// follow `$ref`.
fn schema_of<T: JsonSchema>(mut settings: SchemaSettings) -> serde_json::Map<String, Value> {
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object());
    schema.shift_remove("title");
    schema
}

fn failure(error: Box<dyn Error + Send + Sync>) -> CallError {
    error.downcast().map_or_else(|error| CallError::Failed(crate::with_causes(&*error)), |chosen| *chosen)
}
