//! Glob patterns that match by character. globset's own matcher goes by byte, so its `?` misses a Chinese one.

use std::sync::LazyLock;

use regex::{Captures, Regex, RegexBuilder};

/// globset writes what is not ASCII as escaped bytes.
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\\\|(?:\\x[0-9a-f]{2})+").expect("a literal pattern"));

pub fn matcher(pattern: &str) -> Result<Regex, String> {
    let glob = globset::GlobBuilder::new(pattern).literal_separator(true).build().map_err(|error| error.to_string())?;
    let by_byte = glob.regex().trim_start_matches("(?-u)");
    let by_character = ESCAPES.replace_all(by_byte, |found: &Captures| match &found[0] {
        backslash @ r"\\" => backslash.to_owned(),
        bytes => {
            let bytes = bytes.split(r"\x").filter_map(|hex| u8::from_str_radix(hex, 16).ok());
            String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
        }
    });
    RegexBuilder::new(&by_character).dot_matches_new_line(true).build().map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::matcher;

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
            let matcher = matcher(pattern).unwrap();
            assert!(matcher.is_match(matched) && !matcher.is_match(missed), "{pattern}");
        }
    }
}
