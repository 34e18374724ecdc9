//! Validates the definitions that a sandbox reports for a file, and formats load errors with a position and a code
//! frame.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;
use toolhost_policy::Project;
use toolhost_protocol::{LoadError, Manifest, Position, ToolDefinition};

use crate::catalog::LoadProblem;
use crate::schema::{self, SchemaError};
use crate::unit::{FileDescription, Unit, parse_permissions};

const MAX_NAME_BYTES: usize = 128;
const MAX_TOOLS_PER_FILE: usize = 1000;
const FRAME_COLUMNS: usize = 160;

/// Turns an unusable definition into the file's load error, and drops claims about files that it could not have read.
pub fn validate(manifest: &mut Manifest, unit: &Unit) {
    let readable = unit.capabilities().read_scope();
    manifest.modules.retain(|module| readable.check(&module.path).is_allowed());

    let mut names = HashSet::new();
    let fault = manifest.tools.iter_mut().find_map(|tool| {
        let checked = match names.insert(tool.name.clone()) {
            _ if names.len() > MAX_TOOLS_PER_FILE => {
                Err(("name", format!("a file may hold {MAX_TOOLS_PER_FILE} tools at most")))
            }
            true => validate_tool(tool, unit),
            false => Err(("name", format!("this file already has a tool named `{}`; rename one", tool.name))),
        };
        let (key, message) = checked.err()?;
        let message = format!("export `{}`: {message}", tool.entry);
        Some(LoadError { message, export: Some(tool.entry.clone()), key: Some(key.into()), ..LoadError::default() })
    });
    manifest.error = manifest.error.take().or(fault);
    if manifest.error.is_some() {
        manifest.tools.clear();
    }
}

fn validate_tool(tool: &mut ToolDefinition, unit: &Unit) -> Result<(), (&'static str, String)> {
    if tool.name.len() > MAX_NAME_BYTES || tool.name.contains(char::is_control) || tool.name == "*" {
        return Err((
            "name",
            format!("a name has {MAX_NAME_BYTES} bytes at most and no control characters, and is not `*`"),
        ));
    }
    let mut input = validate_schema(&tool.input_schema, tool.host_checks_input)
        .map_err(|cause| ("input", format!("its input schema {cause}")))?;
    match input.as_object_mut().map(|schema| schema.entry("type").or_insert("object".into())) {
        Some(kind) if kind == "object" => tool.input_schema = input.to_string(),
        _ => return Err(("input", "its input schema must describe an object, such as z.object({ ... })".into())),
    }
    if let Some(schema) = &mut tool.output_schema {
        *schema = validate_schema(schema, tool.host_checks_output)
            .map_err(|cause| ("output", format!("its output schema {cause}")))?
            .to_string();
    }
    if tool
        .annotations
        .as_ref()
        .is_some_and(|json| !serde_json::from_str::<Value>(json).is_ok_and(|value| value.is_object()))
    {
        return Err(("annotations", "`annotations` must be an object".into()));
    }
    let declared = tool.permissions.as_ref().map(|json| parse_permissions(json, &unit.policy)).transpose();
    declared.map(drop).map_err(|cause| ("permissions", format!("`permissions` is not valid: {cause}")))
}

fn validate_schema(json: &str, is_plain: bool) -> Result<Value, SchemaError> {
    let mut schema: Value = serde_json::from_str(json)?;
    if is_plain {
        schema::compile(&schema)?;
    } else if let Some(fields) = schema.as_object_mut() {
        fields.shift_remove("$schema");
    }
    Ok(schema)
}

/// Why the file did not load, if it did not.
pub fn explain(file: &FileDescription, project: &Project) -> Option<LoadProblem> {
    let mut problem = locate(file, file.manifest.error.as_ref()?, project);
    file.notices.iter().for_each(|notice| problem.message += &format!("\n{notice}"));
    Some(problem)
}

/// `error` with its place and a code frame.
pub fn locate(file: &FileDescription, error: &LoadError, project: &Project) -> LoadProblem {
    // A stack is text that the tool controls, so only files that it really imported are shown.
    let is_imported = |at: &Position| file.manifest.modules.iter().any(|module| module.path == at.path);
    let position = error.position.clone().filter(is_imported).or_else(|| find_export(&file.path, error));
    let place = position.map(|Position { path, line, column }| {
        format!(
            "\n  at {}:{line}:{column}\n{}",
            project.display_path(&path),
            code_frame(&path, line as usize, column as usize)
        )
    });
    let message = format!("{}{}", error.message, place.unwrap_or_default()).trim_end().into();
    LoadProblem { source: project.display_path(&file.path), message }
}

/// Where the key of an export is written, or else the export, by a search of the text.
fn find_export(path: &Path, error: &LoadError) -> Option<Position> {
    let (export, text) = (error.export.as_deref()?, std::fs::read_to_string(path).ok()?);
    let lines = || (1..).zip(text.lines());
    let has_word = |line: &str, word: &str| {
        line.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '$').any(|part| part == word)
    };
    let (start, _) = lines().find(|(_, line)| has_word(line, "export") && has_word(line, export)).unwrap_or((1, ""));
    let key = error.key.as_ref().and_then(|key| {
        lines()
            .skip(start as usize - 1)
            .find_map(|(number, line)| Some((number, line[..line.find(&format!("{key}:"))?].chars().count())))
    });
    let (line, before) = key.unwrap_or((start, 0));
    Some(Position { path: path.into(), line, column: before as u32 + 1 })
}

/// The line at fault with one before it, and a caret under the column. Empty if the file cannot be read.
pub fn code_frame(path: &Path, line: usize, column: usize) -> String {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    // A minified line is shown around the column.
    let skipped = column.saturating_sub(FRAME_COLUMNS * 3 / 4);
    let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines()).take(line).skip(line.saturating_sub(2));
    let mut frame = String::new();
    for (number, source) in numbered {
        let shown: String = source.chars().skip(skipped).take(FRAME_COLUMNS).collect();
        frame += &format!("{number:>5} | {shown}\n");
        if number == line {
            let before = shown.chars().take(column.saturating_sub(skipped + 1));
            frame += &format!("      | {}^\n", before.map(|c| if c == '\t' { c } else { ' ' }).collect::<String>());
        }
    }
    frame
}
