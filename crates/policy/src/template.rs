//! Configuration strings with variables in them.
//!
//! Substitution happens after parsing, so a value arrives whole whatever it holds, and no error can print one.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::need::Need;
use crate::paths::absolute;

/// A string as written, with the places where a variable, secret or file goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    written: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Env { name: String, fallback: Option<String> },
    Secret(String),
    File(PathBuf),
}

/// What a template asks its caller for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable<'a> {
    Env(&'a str),
    Secret(&'a str),
}

/// A template that cannot be filled in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("the variable {0} is not set")]
    MissingVariable(String),
    #[error("the secret {0} is not set; run `toolhost secrets set {0}`")]
    MissingSecret(String),
    #[error("cannot read {}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("a secret can stand only in a header, or in a server's settings")]
    MisplacedSecret,
}

impl Template {
    /// Reads `${env:NAME}`, `${env:NAME:-fallback}` and `${secret:KEY}`. `$${` stands for `${`.
    pub fn parse(text: &str) -> Self {
        Self::scan(text, own_form)
    }

    /// Also reads Kition's `$NAME`, `${NAME}`, `${NAME:-fallback}` and `${kition:secret:KEY}`.
    pub(crate) fn parse_kition(text: &str) -> Self {
        Self::scan(text, |text| {
            own_form(text)
                .or_else(|| enclosed(text, "${kition:secret:").map(|(key, rest)| (Part::Secret(key.into()), rest)))
                .or_else(|| enclosed(text, "${").map(|(inside, rest)| (variable(inside), rest)))
                .or_else(|| {
                    let text =
                        text.strip_prefix('$').filter(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))?;
                    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
                    Some((variable(&text[..end]), &text[end..]))
                })
        })
    }

    /// Also reads opencode's `{env:NAME}`, which is empty when unset, and `{file:PATH}` from `folder`.
    pub(crate) fn parse_opencode(text: &str, folder: &Path, home: &Path) -> Self {
        Self::scan(text, |text| {
            let unset_is_empty = |name: &str| Part::Env { name: name.into(), fallback: Some(String::new()) };
            own_form(text).or_else(|| enclosed(text, "{env:").map(|(name, rest)| (unset_is_empty(name), rest))).or_else(
                || enclosed(text, "{file:").map(|(path, rest)| (Part::File(absolute(path, folder, home)), rest)),
            )
        })
    }

    fn scan(written: &str, form: impl Fn(&str) -> Option<(Part, &str)>) -> Self {
        let (mut parts, mut rest) = (Vec::new(), written);
        while let Some(next) = rest.chars().next() {
            if let Some((part, after)) = form(rest) {
                parts.push(part);
                rest = after;
                continue;
            }
            match parts.last_mut() {
                Some(Part::Text(text)) => text.push(next),
                _ => parts.push(Part::Text(next.into())),
            }
            rest = &rest[next.len_utf8()..];
        }
        Self { written: written.into(), parts }
    }

    /// Fills the template in. `lookup` gives `None` for what is not set.
    pub fn render(
        &self,
        lookup: &mut dyn FnMut(Variable<'_>) -> Result<Option<String>, TemplateError>,
    ) -> Result<String, TemplateError> {
        let mut rendered = String::new();
        for part in &self.parts {
            rendered += &match part {
                Part::Text(text) => text.clone(),
                Part::Env { name, fallback } => lookup(Variable::Env(name))?
                    .filter(|value| !value.is_empty() || fallback.is_none())
                    .or_else(|| fallback.clone())
                    .ok_or_else(|| TemplateError::MissingVariable(name.clone()))?,
                Part::Secret(key) => {
                    lookup(Variable::Secret(key))?.ok_or_else(|| TemplateError::MissingSecret(key.clone()))?
                }
                Part::File(path) => std::fs::read_to_string(path)
                    .map_err(|cause| TemplateError::File { path: path.clone(), cause: cause.to_string() })?
                    .trim_start_matches('\u{feff}')
                    .trim()
                    .to_owned(),
            };
        }
        Ok(rendered)
    }

    /// The keys of the secrets that it uses.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| if let Part::Secret(key) = part { Some(key.as_str()) } else { None })
    }

    /// The variables and secrets that it uses.
    pub fn needs(&self) -> impl Iterator<Item = Need> {
        self.parts.iter().filter_map(|part| match part {
            Part::Env { name, .. } => Some(Need::Env(name.clone())),
            Part::Secret(key) => Some(Need::Secret(key.clone())),
            Part::Text(_) | Part::File(_) => None,
        })
    }

    /// The files that it takes text from.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().filter_map(|part| if let Part::File(path) = part { Some(path.as_path()) } else { None })
    }

    /// The start of a `${word:` that was probably meant as a form and is none. A shell's `${NAME:-x}` is not one.
    pub(crate) fn unknown_form(&self) -> Option<String> {
        self.written.split("$${").flat_map(|piece| piece.split("${").skip(1)).find_map(|after| {
            let (word, rest) = after.split_once(':')?;
            let is_form = word.chars().all(|c| c.is_ascii_alphabetic()) && rest.starts_with(char::is_alphabetic);
            let is_known = matches!(word, "env" | "secret") && rest.contains('}');
            (is_form && !is_known).then(|| format!("${{{word}:"))
        })
    }

    /// Whether it is all plain text.
    pub fn is_literal(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::Text(_)))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

fn own_form(text: &str) -> Option<(Part, &str)> {
    (text.strip_prefix("$${").map(|rest| (Part::Text("${".into()), rest)))
        .or_else(|| enclosed(text, "${env:").map(|(inside, rest)| (variable(inside), rest)))
        .or_else(|| enclosed(text, "${secret:").map(|(key, rest)| (Part::Secret(key.into()), rest)))
}

/// What stands between `opening` and the next `}`, and the text after that.
fn enclosed<'a>(text: &'a str, opening: &str) -> Option<(&'a str, &'a str)> {
    let text = text.strip_prefix(opening)?;
    // Stopping at the next opening brace keeps the time linear for a string of unclosed braces.
    let (inside, rest) = text.split_at(text.find(['{', '}'])?);
    Some((inside, rest.strip_prefix('}')?)).filter(|_| !inside.is_empty())
}

fn variable(inside: &str) -> Part {
    match inside.split_once(":-") {
        Some((name, fallback)) => Part::Env { name: name.into(), fallback: Some(fallback.into()) },
        None => Part::Env { name: inside.into(), fallback: None },
    }
}
