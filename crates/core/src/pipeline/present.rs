//! The "mask" and "truncate" steps.

use std::borrow::Cow;
use std::cell::Cell;

use serde_json::Value;
use toolhost_policy::Limits;

use crate::call::{CallError, Output};
use crate::mask::Masker;
use crate::permission::CallState;

/// Masks secrets in a result. Returns whether the result contains a mask.
pub fn mask(masker: &Masker, result: &mut Result<Output, CallError>) -> bool {
    if masker.is_empty() {
        return false;
    }
    let shows_mask = Cell::new(false);
    let note = |masked: &str| shows_mask.set(shows_mask.get() || masker.finds_mask_in(masked));
    let mask_text = |text: &mut String| {
        *text = masker.text(text).into_owned();
        note(text);
    };
    let mask_value = |value: &mut Value| {
        let masked = masker.json(&value.to_string()).into_owned();
        note(&masked);
        *value = serde_json::from_str(&masked).unwrap_or_default();
    };
    match result {
        Ok(output) => {
            if let Cow::Owned(masked) = masker.raw_json(&output.value) {
                output.value = masked;
            }
            note(output.value.get());
            output.text.iter_mut().chain(&mut output.title).for_each(mask_text);
            output.attachments.iter_mut().chain(&mut output.metadata).for_each(mask_value);
        }
        // The error that refuses masked arguments contains the mask itself, so only a newly added mask counts.
        Err(error) => {
            if let Cow::Owned(masked) = masker.text(error.message_mut()) {
                *error.message_mut() = masked;
                shows_mask.set(true);
            }
        }
    }
    shows_mask.get()
}

/// Keeps leading whole lines within the limits, and the whole text in a file.
pub fn truncate(call_state: &CallState, limits: &Limits, output: &mut Output) {
    if output.attachments.iter().any(|block| block["type"] == "text") {
        gather_text_if_long(limits, output);
    }
    // JSON is never shorter than its text, and each line takes at least a byte.
    if output.text.as_deref().unwrap_or(output.value.get()).len() <= limits.output_bytes.min(limits.output_lines) {
        return;
    }
    let text = output.to_text();
    let kept = leading_lines(&text, limits);
    if kept.len() == text.len() {
        return;
    }
    let whereabouts = match crate::full_text::save(&call_state.services.project.output_folder(), &call_state.id, &text)
    {
        Ok(file) => format!("The full text is in {}", file.display()),
        Err(error) => format!("The full text could not be saved: {error}"),
    };
    let notice = format!("[truncated: {} of {} bytes shown. {whereabouts}]", kept.len(), text.len());
    output.text = Some(format!("{}\n\n{notice}", kept.trim_end_matches('\n')));
    output.is_truncated = true;
}

/// Merges text attachments into the main text if together they exceed the limits, so that they are truncated as one.
fn gather_text_if_long(limits: &Limits, output: &mut Output) {
    let later = output.attachments.iter().filter_map(|block| block["text"].as_str());
    let all = std::iter::once(&*output.to_text()).chain(later).collect::<Vec<_>>().join("\n");
    if leading_lines(&all, limits).len() < all.len() {
        output.attachments.retain(|block| block["text"].as_str().is_none());
        output.text = Some(all);
    }
}

fn leading_lines<'a>(text: &'a str, limits: &Limits) -> &'a str {
    let fits = &text[..text.floor_char_boundary(limits.output_bytes)];
    let mut line_ends = memchr::memchr_iter(b'\n', fits.as_bytes());
    match line_ends.nth(limits.output_lines.saturating_sub(1)) {
        Some(end) => &text[..=end],
        None if fits.len() == text.len() => text,
        // One long line, such as JSON, is cut inside rather than dropped.
        None => fits.rfind('\n').map_or(fits, |end| &text[..=end]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_lines_are_kept_within_both_limits() {
        let limits = Limits { output_lines: 2, output_bytes: 8, ..Limits::default() };
        assert_eq!(leading_lines("a\nb", &limits), "a\nb");
        assert_eq!(leading_lines("a\nb\n", &limits), "a\nb\n");
        assert_eq!(leading_lines("a\nb\nc", &limits), "a\nb\n");
        assert_eq!(leading_lines("abcde\nfghij", &limits), "abcde\n");
        assert_eq!(leading_lines("中文中文", &limits), "中文");
    }
}
