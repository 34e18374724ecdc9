//! Showing and matching text that someone else wrote.

use std::borrow::Cow;
use std::fmt::Write;

use sha2::{Digest, Sha256};

/// Escapes what could redraw or reorder a terminal. Line feeds and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_unprintable(c) && c != '\n' && c != '\t')
}

/// Like [`printable`], for text that must stay on one line.
pub fn printable_line(text: &str) -> Cow<'_, str> {
    escape(text, is_unprintable)
}

fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, hidden: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.chars().any(&hidden) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if hidden(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// One shell word that is safe both to print and to paste.
pub fn shell_quote(word: &str) -> Cow<'_, str> {
    if !word.chars().any(is_unprintable)
        && let Ok(quoted) = shlex::try_quote(word)
    {
        return quoted;
    }
    let mut quoted = String::from("$'");
    for c in word.chars() {
        if is_unprintable(c) || c == '\'' || c == '\\' {
            for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                let _ = write!(quoted, "\\{byte:03o}");
            }
        } else {
            quoted.push(c);
        }
    }
    quoted.push('\'');
    quoted.into()
}

/// Whether `pattern` matches all of `text`, where `*` spans anything and `?` is one character.
pub fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    let mut last_star = None;
    loop {
        let wanted = pattern.next();
        if wanted == Some('*') {
            last_star = Some((pattern.clone(), text.clone()));
            continue;
        }
        match (wanted, text.next()) {
            (None, None) => return true,
            (Some(wanted), Some(found)) if wanted == '?' || wanted == found => {}
            _ => {
                let Some((after_star, spanned)) = &mut last_star else { return false };
                if spanned.next().is_none() {
                    return false;
                }
                (pattern, text) = (after_star.clone(), spanned.clone());
            }
        }
    }
}

/// The candidate that `word` is most likely a typo of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// A SHA-256 of several parts, each with its length so that no two lists collide.
pub fn digest(parts: &[&[u8]]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    faster_hex::hex_string(&hasher.finalize())
}
