//! Glob patterns that match by character. globset's own matcher goes by byte, so its `?` misses a Chinese one.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex, RegexBuilder};

/// globset writes what is not ASCII as escaped bytes.
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\\\|(?:\\x[0-9a-f]{2})+").expect("a literal pattern"));

/// A pattern for paths, in which only `**` spans folders.
#[derive(Clone, Debug)]
pub struct Glob {
    pattern: String,
    regex: Regex,
}

/// A pattern is malformed.
#[derive(Debug, thiserror::Error)]
pub enum GlobError {
    #[error(transparent)]
    Syntax(#[from] globset::Error),
    #[error("the glob cannot be used: {0}")]
    Unusable(#[from] regex::Error),
}

impl Glob {
    /// Matches in the pattern's own letter case.
    pub fn new(pattern: &str) -> Result<Self, GlobError> {
        Self::with_case(pattern, false)
    }

    pub(crate) fn with_case(pattern: &str, ignores_case: bool) -> Result<Self, GlobError> {
        let by_byte = globset::GlobBuilder::new(pattern).literal_separator(true).build()?;
        let regex = RegexBuilder::new(&by_character(by_byte.regex()))
            .dot_matches_new_line(true)
            .case_insensitive(ignores_case)
            .build()?;
        Ok(Self { pattern: pattern.into(), regex })
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.pattern
    }

    /// Whether all of `path` fits.
    pub fn is_match(&self, path: impl AsRef<Path>) -> bool {
        self.regex.is_match(&path.as_ref().to_string_lossy())
    }
}

fn by_character(by_byte: &str) -> Cow<'_, str> {
    ESCAPES.replace_all(by_byte.trim_start_matches("(?-u)"), |found: &Captures| match &found[0] {
        backslash @ r"\\" => backslash.to_owned(),
        bytes => {
            let bytes = bytes.split(r"\x").filter_map(|hex| u8::from_str_radix(hex, 16).ok());
            String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::Glob;

    #[test]
    fn wildcards_and_classes_take_whole_characters() {
        for (pattern, matched, missed) in [
            ("第?章.md", "第一章.md", "第十一章.md"),
            ("???.md", "one.md", "中.md"),
            ("[中文].md", "文.md", "丰.md"),
            ("[!中].md", "文.md", "中.md"),
            ("[α-γ]*", "βeta", "δelta"),
            ("**/{é,a}*.md", "x/y/école.md", "x/éc/ole.md"),
            (r"\\xe4", r"\xe4", "ä"),
        ] {
            let matcher = Glob::new(pattern).unwrap();
            assert!(matcher.is_match(matched) && !matcher.is_match(missed), "{pattern}");
        }
    }

    #[test]
    fn letter_case_is_ignored_beyond_ascii() {
        assert!(Glob::with_case("été/*", true).unwrap().is_match("ÉTÉ/a"));
        assert!(!Glob::new("été/*").unwrap().is_match("ÉTÉ/a"));
    }
}
