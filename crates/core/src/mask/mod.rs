//! Keeps secret values out of text that leaves the host.
//!
//! This stops accidents, such as an echoed header or a logged URL. A tool that holds a secret can always disguise it;
//! providers exist so that it need not hold one.

mod credentials;
mod distinctive;
mod forms;
mod granted;
mod json;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use parking_lot::{RwLock, RwLockReadGuard};
use serde_json::value::RawValue;

pub(crate) use self::credentials::unmasked_by;
use self::distinctive::is_distinctive;
use self::forms::{encodings, excerpts, pieces};
pub(crate) use self::granted::GrantedSecrets;
use self::json::mask_json;

/// What stands in place of a secret.
pub const MASK: &str = "[masked]";

/// Shorter values occur in ordinary text, and the gaps left by masking them would spell them out.
pub const MIN_SECRET_BYTES: usize = 4;

/// A secret of this length is unlikely to occur in ordinary data.
pub(crate) const MIN_UNIQUE_BYTES: usize = 12;

/// Replaces known secrets, in their common encodings, with [`MASK`].
#[derive(Default)]
pub struct Masker(OnceLock<RwLock<Known>>);

#[derive(Default)]
struct Known {
    values: HashSet<String>,
    forms: BTreeSet<String>,
    /// Built at its first use, so that adding many secrets builds it once.
    searcher: OnceLock<AhoCorasick>,
}

impl Known {
    fn searcher(&self) -> Option<&AhoCorasick> {
        let build = || AhoCorasick::new(&self.forms).expect("secrets are far below the searcher's limits");
        (!self.forms.is_empty()).then(|| self.searcher.get_or_init(build))
    }
}

impl Masker {
    /// `None` until the first secret is added, so that a host without secrets takes no lock.
    fn known(&self) -> Option<RwLockReadGuard<'_, Known>> {
        self.0.get().map(RwLock::read)
    }

    /// Masks `value` from now on, also when it is base64-, hex-, URL- or JSON-encoded.
    pub fn add(&self, value: &str) {
        self.insert(value, |_| true);
    }

    /// Masks a setting only if it could be a credential. Masking a value such as `true` or `ollama` would damage other
    /// text.
    pub fn add_if_distinctive(&self, value: &str) {
        if is_distinctive(value) {
            self.insert(value, is_distinctive);
        }
    }

    /// Masks what is secret in a variable, judging by its name and its value.
    pub fn add_variable(&self, name: &str, value: &str) {
        credentials::in_variable(name, value).iter().for_each(|secret| self.insert(secret, is_distinctive));
    }

    /// Masks the secrets in a file, if its name says that it holds credentials.
    pub fn add_file(&self, file: &Path) {
        credentials::in_file(file).iter().for_each(|secret| self.insert(secret, is_distinctive));
    }

    fn insert(&self, value: &str, is_secret_piece: fn(&str) -> bool) {
        if value.trim().len() < MIN_SECRET_BYTES || self.known().is_some_and(|known| known.values.contains(value)) {
            return;
        }
        let mut known = self.0.get_or_init(RwLock::default).write();
        known.values.insert(value.to_owned());
        known.forms.extend(encodings(value));
        known.forms.extend(encodings(value.trim()));
        known.forms.extend(excerpts(value));
        known.forms.extend(pieces(value).into_iter().filter(|piece| is_secret_piece(piece)));
        known.searcher.take();
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.known().is_none_or(|known| known.forms.is_empty())
    }

    /// Whether a JSON text holds a mask that may stand for a secret, in any of the encodings that a secret has.
    pub fn finds_mask_in(&self, json: &str) -> bool {
        static MASKS: LazyLock<AhoCorasick> =
            LazyLock::new(|| AhoCorasick::new(BTreeSet::from_iter(encodings(MASK))).expect("a few short patterns"));
        !self.is_empty()
            && (MASKS.is_match(json) || json.contains("\\u") && matches!(mask_json(&MASKS, json), Cow::Owned(_)))
    }

    /// Masks plain text.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.known().as_deref().and_then(Known::searcher) {
            Some(searcher) => mask_text(searcher, text),
            None => Cow::Borrowed(text),
        }
    }

    /// Masks bytes that need not be text.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match self.known().as_deref().and_then(Known::searcher) {
            Some(searcher) => mask_bytes(searcher, bytes),
            None => Cow::Borrowed(bytes),
        }
    }

    /// A masker for only those secrets that occur in `text`, and are too long to occur in data by chance.
    pub(crate) fn narrowed_to(&self, text: &[u8]) -> Self {
        let Some(known) = self.known() else { return Self::default() };
        let values = &known.values;
        let is_unique = |value: &str| value.len() >= MIN_UNIQUE_BYTES || is_distinctive(value);
        let occurs = |value: &&str| is_unique(value) && memchr::memmem::find(text, value.as_bytes()).is_some();
        let forms: BTreeSet<_> = values.iter().map(|value| value.trim()).filter(occurs).flat_map(encodings).collect();
        Self(RwLock::new(Known { forms, ..Known::default() }).into())
    }

    /// How much of a stream's `bytes` can be masked now, because no secret that starts there is still arriving.
    pub(crate) fn settled_length(&self, bytes: &[u8]) -> usize {
        let Some(known) = self.known() else { return bytes.len() };
        let unfinished = |form: &String| {
            let first = bytes.len().saturating_sub(form.len() - 1);
            (first..bytes.len()).find(|at| form.as_bytes().starts_with(&bytes[*at..]))
        };
        let Some(mut length) = known.forms.iter().filter_map(unfinished).min() else { return bytes.len() };
        // The cut must not fall inside a complete match either.
        let found: Vec<_> =
            known.searcher().into_iter().flat_map(|searcher| searcher.find_overlapping_iter(bytes)).collect();
        for span in found.iter().rev().map(aho_corasick::Match::range) {
            if span.contains(&length) {
                length = span.start;
            }
        }
        length
    }

    /// Masks the keys, strings and numbers of a JSON text, which stays valid. A masked number becomes a string.
    pub fn json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        match self.known().as_deref().and_then(Known::searcher) {
            Some(searcher) if json.contains('\\') || searcher.is_match(json) => mask_json(searcher, json),
            _ => Cow::Borrowed(json),
        }
    }

    /// [`json`](Self::json), for text that is known to be JSON.
    pub fn raw_json<'a>(&self, json: &'a RawValue) -> Cow<'a, RawValue> {
        match self.json(json.get()) {
            Cow::Borrowed(_) => Cow::Borrowed(json),
            Cow::Owned(masked) => Cow::Owned(RawValue::from_string(masked).unwrap_or_default()),
        }
    }
}

fn mask_bytes<'a>(searcher: &AhoCorasick, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    // Overlapping matches are joined, or one secret could hide the start of another and leave its end showing.
    let mut spans: Vec<Range<usize>> = Vec::new();
    for found in searcher.find_overlapping_iter(bytes) {
        let mut span = found.range();
        while let Some(earlier) = spans.pop_if(|earlier| earlier.end > span.start) {
            span.start = span.start.min(earlier.start);
        }
        spans.push(span);
    }
    if spans.is_empty() {
        return Cow::Borrowed(bytes);
    }
    let mut masked = Vec::with_capacity(bytes.len());
    let mut copied = 0;
    for span in spans {
        masked.extend_from_slice(&bytes[copied..span.start]);
        masked.extend_from_slice(MASK.as_bytes());
        copied = span.end;
    }
    masked.extend_from_slice(&bytes[copied..]);
    Cow::Owned(masked)
}

fn mask_text<'a>(searcher: &AhoCorasick, text: &'a str) -> Cow<'a, str> {
    match mask_bytes(searcher, text.as_bytes()) {
        Cow::Borrowed(_) => Cow::Borrowed(text),
        Cow::Owned(masked) => Cow::Owned(String::from_utf8_lossy(&masked).into_owned()),
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn masker(secrets: &[&str]) -> Masker {
        let masker = Masker::default();
        secrets.iter().for_each(|secret| masker.add(secret));
        masker
    }

    #[test]
    fn masks_each_encoding() {
        let masker = masker(&["p@ss w/rd\"é+1"]);
        for form in [
            "p@ss w/rd\"é+1",
            "p%40ss%20w%2Frd%22%C3%A9%2B1",
            "p%40ss+w%2Frd%22%C3%A9%2B1",
            r#"p@ss w/rd\"é+1"#,
            r#"p@ss w/rd\"\u00e9+1"#,
            &STANDARD.encode("p@ss w/rd\"é+1"),
        ] {
            assert_eq!(masker.text(&format!("<{form}>")), "<[masked]>", "{form}");
        }
    }

    #[test]
    fn overlapping_secrets_leave_nothing() {
        assert_eq!(masker(&["abcdef", "defghi", "cdef"]).text("-abcdefghi-"), "-[masked]-");
    }

    #[test]
    fn untouched_text_is_not_copied() {
        assert!(matches!(masker(&["hunter22"]).json(r#"{"a":"b\n"}"#), Cow::Borrowed(_)));
        assert!(matches!(masker(&["", "a"]).text("a banana"), Cow::Borrowed(_)));
    }

    #[test]
    fn json_keeps_its_structure() {
        let masker = masker(&["123456", "\":\"b", "nabcd", "true"]);
        let masked = masker.json(r#"{"a":"b","n":-1234567,"s":"\nabcd","t":true,"\u003123456":"\ud800 123456"}"#);
        let masked: Value = serde_json::from_str(&masked).unwrap();
        assert_eq!(
            masked,
            json!({"a": "b", "n": MASK, "s": "\nabcd", "t": true, MASK: "\u{fffd}\u{fffd}\u{fffd} [masked]"})
        );
    }

    #[test]
    fn compound_secrets_are_masked_in_parts() {
        let masker = masker(&["first line of key\r\nsecond line of key\n", r#"{"password":"correct horse"}"#]);
        assert_eq!(masker.text("> second line of key"), "> [masked]");
        assert_eq!(masker.json(r#"{"password":"correct horse"}"#), r#"{"password":"[masked]"}"#);
    }

    #[test]
    fn a_credential_in_a_variable_leaves_its_ordinary_fields_alone() {
        let masker = Masker::default();
        masker.add_variable("GOOGLE_CREDENTIALS", r#"{"type":"service_account","id":"9f8e7d6c5b4a"}"#);
        assert_eq!(masker.text("service_account 9f8e7d6c5b4a"), "service_account [masked]");
    }

    #[test]
    fn a_mask_is_found_however_it_is_written_once_there_is_a_secret() {
        for json in [r#"{"a":["x [masked]"]}"#, r#"{"[masked]":1}"#, r#""\u005bm\u0061sked]""#, r#""?t=%5Bmasked%5D""#]
        {
            assert!(masker(&["hunter22"]).finds_mask_in(json) && !masker(&[]).finds_mask_in(json), "{json}");
        }
        assert!(!masker(&["hunter22"]).finds_mask_in(r#"["masked", "\u00e9"]"#));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_secret_leaves_valid_json_without_it(secret in "[!-~é\u{1f511}]{8,24}", before in "[ -~\n]{0,7}") {
            let masker = masker(&[&secret]);
            let text = format!("{before}{secret}{before}");
            let input = json!([text, json!({ "nested": text }).to_string(), STANDARD.encode(&text)]).to_string();
            let output: Vec<String> = serde_json::from_str(&masker.json(&input)).unwrap();
            prop_assert!(output.iter().all(|text| text.contains(MASK) && !text.contains(&secret)), "{output:?}");
        }
    }
}
