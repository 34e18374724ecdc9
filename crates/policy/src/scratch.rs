//! Files that are written under a new name each time, and then renamed into place.

use std::path::Path;

/// The folder to ask for in place of `path`, if a grant on `path` itself would never be used again.
///
/// It is never the home folder or one above it, nor one as shallow as `/tmp`.
pub fn scratch_folder<'a>(path: &'a Path, home: &Path) -> Option<&'a Path> {
    let folder = path.parent().filter(|folder| !home.starts_with(folder) && folder.components().count() > 2)?;
    (is_generated(path.file_name()?.to_str()?) && path.symlink_metadata().is_err()).then_some(folder)
}

fn is_generated(name: &str) -> bool {
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).count();
    // What `mkstemp` adds to the prefixes of GNU sed and of Rust's tempfile.
    let is_filled_in = |rest: &str| rest.len() == 6 && is_word(rest) && !rest.chars().all(|c| c.is_ascii_lowercase());
    ["sed", ".tmp"].iter().any(|prefix| name.strip_prefix(prefix).is_some_and(is_filled_in))
        || name.strip_suffix(".tmp").is_some_and(|stem| digits(stem) >= 3)
        || name.rsplit_once(['.', '-']).is_some_and(|(_, end)| end.len() >= 8 && is_word(end) && digits(end) >= 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_generated_name_in_an_ordinary_folder_stands_for_that_folder() {
        let folder_of = |path: &str| scratch_folder(Path::new(path), Path::new("/absent/me")).map(Path::to_owned);
        for name in ["a.json.2626964934", "a.json.4711.tmp", ".tmpKddLlT", "sedX7a0Qz", "cache-files-54o0cvrf"] {
            assert_eq!(folder_of(&format!("/absent/me/out/{name}")), Some("/absent/me/out".into()), "{name}");
            for folder in ["/absent/me", "/absent", "/tmp"] {
                assert_eq!(folder_of(&format!("{folder}/{name}")), None, "{folder}/{name}");
            }
        }
        for name in ["a.json", "a.tmp", "a.sqlite3", "a.sha256", "note-20270101.md", "sedimentx", "20270101", "日记"]
        {
            assert_eq!(folder_of(&format!("/absent/me/out/{name}")), None, "{name}");
        }
    }
}
