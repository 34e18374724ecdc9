//! What the readers of all formats share.

use std::cell::RefCell;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::server::ServerEntry;
use super::{Limit, Setting};
use crate::jsonc::{Document, JsoncError};
use crate::need::{Need, NeedError};
use crate::paths::{absolute, resolve_path};
use crate::project::{ConfigFile, Format, Project, is_absent};
use crate::rules::Selector;
use crate::template::{Template, Variable};

const MAX_FILE_BYTES: u64 = 4 << 20;

pub(super) type Result<T, E = JsoncError> = std::result::Result<T, E>;

/// The text of a small file, in UTF-8 or in the UTF-16 that Windows tools write. `None` if there is no such file.
pub(crate) fn read_text(path: &Path) -> io::Result<Option<String>> {
    if fs::symlink_metadata(path).is_err_and(|error| is_absent(&error)) {
        return Ok(None);
    }
    // Opening a pipe would wait for ever.
    match fs::metadata(path) {
        Err(error) if is_absent(&error) => return Err(io::Error::other("it is a link to a file that does not exist")),
        Ok(metadata) if !metadata.is_file() => return Err(io::Error::other("it is not a regular file")),
        metadata => metadata?,
    };
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 4 MiB"));
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')),
    };
    text.map(Some).ok_or_else(|| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
}

/// One file being read.
pub(super) struct Reader<'a> {
    pub project: &'a Project,
    pub file: &'a ConfigFile,
    pub document: &'a Document<'a>,
    pub settings: Vec<Setting>,
    /// The variables and secrets in the templates that have been read.
    pub variables: RefCell<Vec<Need>>,
}

impl Reader<'_> {
    pub fn read<T: DeserializeOwned>(&self, keys: &[&str], value: &Value) -> Result<T> {
        self.document.read_at(keys, value)
    }

    pub fn error(&self, keys: &[&str], message: impl ToString) -> JsoncError {
        self.document.error(keys, message)
    }

    /// Rejects a key that differs from a `known` one only in letter case or surrounding spaces, which is probably a
    /// typo. Other unknown keys pass, since other programs' files have many.
    pub fn refuse_miscased(&self, keys: &[&str], value: &Value, known: &[&str]) -> Result<()> {
        for key in value.as_object().into_iter().flat_map(|object| object.keys()) {
            if let Some(meant) = known.iter().find(|known| *known != key && known.eq_ignore_ascii_case(key.trim())) {
                return Err(self.error(&[keys, &[key]].concat(), format!("unknown key; did you mean `{meant}`?")));
            }
        }
        Ok(())
    }

    pub fn template(&self, keys: &[&str], text: &str) -> Result<Template> {
        let template = match self.file.format {
            Format::Opencode => Template::parse_opencode(
                text,
                self.file.path.parent().unwrap_or(&self.project.root),
                &self.project.dirs.home,
            ),
            Format::Toolhost => {
                let template = Template::parse(text);
                if let Some(form) = template.unknown_form() {
                    return Err(
                        self.error(keys, format!("`{form}` is unknown; write `${{env:NAME}}` or `${{secret:KEY}}`"))
                    );
                }
                template
            }
            _ => Template::parse_kition(text),
        };
        self.variables.borrow_mut().extend(template.needs());
        Ok(template)
    }

    /// `text` with its variables filled in now. Errors must quote `text`, never the result.
    pub fn expand(&self, keys: &[&str], text: &str) -> Result<String> {
        let mut lookup = |variable: Variable<'_>| match variable {
            Variable::Env(name) => Ok(env::var(name).ok()),
            Variable::Secret(_) => Err(crate::TemplateError::MisplacedSecret),
        };
        self.template(keys, text)?.render(&mut lookup).map_err(|cause| self.error(keys, cause))
    }

    pub fn path(&self, keys: &[&str], text: &str) -> Result<PathBuf> {
        Ok(resolve_path(&absolute(&self.expand(keys, text)?, &self.project.root, &self.project.dirs.home)))
    }

    pub fn headers(&self, keys: &[&str], headers: &IndexMap<String, String>) -> Result<Vec<(String, Template)>> {
        let is_name =
            |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
        let header = |(name, value): (&String, &String)| {
            let keys = [keys, &["headers", name]].concat();
            match is_name(name) && !value.contains(['\r', '\n']) {
                true => Ok((name.clone(), self.template(&keys, value)?)),
                false => Err(self.error(&keys, "a header has a name without spaces, and a value on one line")),
            }
        };
        headers.iter().map(header).collect()
    }

    /// Adds a grant for each of `texts`, which stand under `keys`.
    pub fn grants(&mut self, keys: &[&str], tools: &Selector, kind: &str, texts: &[String]) -> Result<()> {
        for written in texts {
            let need = self.need(keys, kind, written)?;
            self.settings.push(Setting::Grant { tools: tools.clone(), need, written: written.clone() });
        }
        Ok(())
    }

    pub fn need(&self, keys: &[&str], kind: &str, written: &str) -> Result<Need> {
        let text = self.expand(keys, written)?;
        Need::parse(kind, &text, &self.project.root, &self.project.dirs.home).map_err(|cause| {
            let cause = match cause {
                NeedError::Host(_) => NeedError::Host(written.into()),
                NeedError::Pattern(_) => NeedError::Pattern(written.into()),
                NeedError::Name(_) => NeedError::Name(written.into()),
                other => other,
            };
            self.error(keys, cause)
        })
    }

    pub fn limit(&mut self, keys: &[&str], limit: Limit, value: Option<u64>) -> Result<()> {
        let least = if matches!(limit, Limit::MemoryMb) { 16 } else { 1 };
        if let Some(value) = self.in_range(keys, value, least)? {
            self.settings.push(Setting::Limit(limit, value));
        }
        Ok(())
    }

    pub fn in_range(&self, keys: &[&str], value: Option<u64>, least: u64) -> Result<Option<u64>> {
        const MAX: u64 = i32::MAX as u64;
        match value.is_none_or(|value| (least..=MAX).contains(&value)) {
            true => Ok(value),
            false => Err(self.error(keys, format!("expected a number from {least} to {MAX}"))),
        }
    }

    /// Adds a server from another program's file, where a bad entry affects no other. That program may list
    /// toolhost itself, which must not be mounted inside itself.
    pub fn foreign_server(&mut self, keys: &[&str], name: &str, entry: Result<ServerEntry>) {
        let is_toolhost = |word: &String| Path::new(word).file_stem().is_some_and(|stem| stem == "toolhost");
        let serves = |entry: &ServerEntry| {
            entry.command.iter().chain(&entry.args).skip_while(|word| !is_toolhost(word)).any(|word| word == "serve")
        };
        if name != "toolhost" && !entry.as_ref().is_ok_and(serves) {
            let setting = entry.and_then(|entry| self.server(keys, name, entry));
            self.settings.push(setting.unwrap_or_else(|error| Setting::Skipped(error.to_string())));
        }
    }
}
