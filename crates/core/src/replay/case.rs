//! A recorded call as it is kept on disk: JSON for people to read, review and edit.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use toolhost_policy::{FileKind, Project, Scope};

use super::effect::Effect;
use crate::audit::Status;
use crate::numbers;

/// The newest format. A case is stored in the oldest one that holds it, so that older releases can replay it.
const VERSION: u32 = 2;
const FOLDER: &str = "cases";

/// One recorded call: its input, its effects with their responses, and its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub(super) version: u32,
    /// The tool's name.
    pub tool: String,
    pub(super) input: Value,
    #[serde(default)]
    pub(super) effects: Vec<Effect>,
    pub(super) result: Outcome,
    #[serde(default)]
    pub(super) held: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Outcome {
    pub status: Status,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub output: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Value>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub error: Value,
}

/// The time, locale, random seed and session, which a replay fixes at their recorded values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Environment {
    pub time: String,
    pub time_zone: String,
    /// Such as `de_DE`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub locale: String,
    /// See [`super::clock`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub clock: String,
    pub seed: String,
    pub session: Value,
}

/// A case cannot be read, written or made.
#[derive(Debug, thiserror::Error)]
pub enum CaseError {
    #[error("`{0}` cannot name a case; use up to 100 letters, digits, `-` and `_`")]
    Name(String),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{0}; repair it, or record it again")]
    Malformed(String),
    #[error("it was recorded by a newer toolhost (format {0}); upgrade to replay it")]
    Newer(u64),
    #[error("{0}")]
    Unrecordable(String),
}

impl Case {
    /// Where the case `name` of `tool` belongs: beside the tool, or in the project's own folder for one from elsewhere.
    pub fn path(project: &Project, source: &str, tool: &str, name: &str) -> Result<PathBuf, CaseError> {
        let is_plain = |c: char| c.is_alphanumeric() || "-_".contains(c);
        if !(1..=100).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err(CaseError::Name(toolhost_policy::printable_line(name).into()));
        }
        let file = project.root.join(source);
        let own = tool_folders(project).find(|folder| file.parent() == Some(folder));
        let folder = own.unwrap_or_else(|| project.root.join(".toolhost/tools"));
        Ok(folder.join(FOLDER).join(format!("{}.{name}.json", tool.replace(|c| !is_plain(c), "_"))))
    }

    /// The files of all the project's cases, in order.
    pub fn find(project: &Project) -> Result<Vec<PathBuf>, CaseError> {
        let mut files = Vec::new();
        for folder in tool_folders(project).map(|folder| folder.join(FOLDER)).filter(|folder| folder.is_dir()) {
            let failed = |cause| CaseError::File { path: folder.clone(), cause };
            for entry in fs::read_dir(&folder).map_err(failed)? {
                let name = entry.map_err(failed)?.file_name();
                let text = name.to_string_lossy().to_lowercase();
                if text.ends_with(".json") && !text.starts_with('.') {
                    files.push(folder.join(name));
                }
            }
        }
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// Reads a case's file.
    pub fn load(path: &Path) -> Result<Self, CaseError> {
        let failed = |cause| CaseError::File { path: path.into(), cause };
        if !fs::metadata(path).map_err(failed)?.is_file() {
            return Err(failed(io::Error::other("it is not a regular file")));
        }
        let text = fs::read_to_string(path).map_err(failed)?;
        let malformed = |error: &dyn std::fmt::Display| CaseError::Malformed(error.to_string());
        // A hand-edited case may have comments. The strict parser is tried first, because it is faster.
        let text = match serde_json::from_str::<&RawValue>(&text) {
            Ok(_) => text,
            Err(_) => toolhost_policy::strict_json(&text).map_err(|error| malformed(&error))?,
        };
        let mut value: Value = serde_json::from_str(&text).map_err(|error| malformed(&error))?;
        // The tool must get every digit of its input's numbers again.
        if let (Some(input), Ok(exact)) =
            (value.get_mut("input"), serde_json::from_str::<Value>(&numbers::protect(&text)))
        {
            *input = exact["input"].clone();
        }
        match value["version"].as_u64() {
            Some(version) if version > VERSION.into() => Err(CaseError::Newer(version)),
            _ => serde_path_to_error::deserialize(value).map_err(|error| malformed(&error)),
        }
    }

    /// Writes the case atomically. The file is not owner-only, because it is meant to be committed.
    pub fn save(&self, path: &Path) -> Result<(), CaseError> {
        let write = || {
            let folder = path.parent().unwrap_or(Path::new("."));
            fs::create_dir_all(folder)?;
            let draft = toolhost_files::Draft::new(folder, 0o666)?;
            draft.file().write_all(self.to_text().as_bytes())?;
            draft.publish(path)
        };
        write().map_err(|cause| CaseError::File { path: path.into(), cause })
    }

    /// Whether both hold the same call, whatever format each is stored in.
    pub(super) fn is_same_call(&self, other: &Self) -> bool {
        let Self { version: _, tool, input, effects, result, held } = self;
        (tool, input, effects, result, held) == (&other.tool, &other.input, &other.effects, &other.result, &other.held)
    }

    /// A unified diff from this case to `other`.
    pub fn diff(&self, other: &Self) -> String {
        let (old, new) = (self.to_text(), other.to_text());
        let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&old, &new);
        diff.unified_diff().header("recorded", "now").to_string()
    }

    fn to_text(&self) -> String {
        numbers::restore(&serde_json::to_string_pretty(self).expect("a case is plain data")).into_owned() + "\n"
    }
}

fn tool_folders(project: &Project) -> impl Iterator<Item = PathBuf> {
    let folders = project.folders().into_iter();
    folders.filter(|folder| folder.scope == Scope::Project && folder.kind == FileKind::Tool).map(|folder| folder.path)
}
