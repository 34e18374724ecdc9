//! YAML and TOML, read as Bun reads them.
//!
//! The result is JavaScript that builds the value, because JSON has no dates, infinities or shared parts. One
//! translation then serves `Bun.YAML.parse` and `import`, which must know the names to export before any code runs.
//!
//! Invariant: text from the document reaches that code only through [`string`].

mod toml;
mod yaml;

use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Toml,
    Yaml,
}

/// Defines the global `Temporal` where V8 has none. It is large, so only a document with a date or time loads it.
const TEMPORAL: &str = "node:/temporal-polyfill/global.js";

/// A document as JavaScript.
#[derive(Serialize)]
pub struct Translation {
    /// The body of a function that returns the value.
    pub code: String,
    /// The document's top-level keys.
    #[serde(skip)]
    pub keys: Vec<String>,
    /// A module that must be loaded first.
    pub needs: Option<&'static str>,
}

/// An error in a document. Lines and columns count from 1.
pub struct SyntaxError {
    pub message: String,
    pub line: usize,
    pub column: usize,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "toml" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Toml => "TOML",
            Self::Yaml => "YAML",
        }
    }

    pub fn translate(self, text: &str) -> Result<Translation, SyntaxError> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        match self {
            Self::Toml => toml::translate(&text),
            Self::Yaml => yaml::translate(&text),
        }
    }
}

/// `text` as a JavaScript string literal.
fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn number(value: f64) -> String {
    if value.is_infinite() { format!("{}Infinity", if value < 0.0 { "-" } else { "" }) } else { value.to_string() }
}

fn array(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

fn object<'a>(entries: impl Iterator<Item = (&'a str, String)>) -> String {
    let entries = entries.map(|(key, value)| match key {
        // Written plainly, this key would set the prototype.
        "__proto__" => format!("[{}]:{value}", string(key)),
        _ => format!("{}:{value}", string(key)),
    });
    format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
}
