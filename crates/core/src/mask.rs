//! Keeps secret values out of text that leaves the host.
//!
//! This stops accidents, such as an echoed header or a logged URL. A tool that holds a secret can always disguise it;
//! providers exist so that it need not hold one.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::fmt::{self, Write};
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use parking_lot::RwLock;
use serde::Deserializer;

/// What stands in place of a secret.
pub const MASK: &str = "[masked]";

/// Shorter values occur in ordinary text, and the gaps left by masking them would spell them out.
pub const MIN_SECRET_BYTES: usize = 4;

/// A piece of a secret, or of its encoding, is only recognisable from this length.
const MIN_PIECE_BYTES: usize = 8;

/// From this length a secret is no word that ordinary data might hold.
pub(crate) const MIN_UNIQUE_BYTES: usize = 12;

/// Replaces known secrets, in their common encodings, with [`MASK`].
#[derive(Default)]
pub struct Masker(RwLock<Known>);

#[derive(Default)]
struct Known {
    values: HashSet<String>,
    forms: BTreeSet<String>,
    searcher: Option<AhoCorasick>,
}

impl Masker {
    /// Masks `value` from now on, also when it is base64-, hex-, URL- or JSON-encoded.
    pub fn add(&self, value: &str) {
        if value.trim().len() < MIN_SECRET_BYTES || self.0.read().values.contains(value) {
            return;
        }
        let mut known = self.0.write();
        known.values.insert(value.to_owned());
        known.forms.extend(encodings(value));
        known.forms.extend(encodings(value.trim()));
        known.forms.extend(pieces(value));
        known.searcher = Some(searcher_for(&known.forms));
    }

    /// For a setting that may be a credential. A short one, such as `none` or `ollama`, would spoil ordinary text.
    pub fn add_if_distinctive(&self, value: &str) {
        if value.len() >= 12 {
            self.add(value);
        }
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.0.read().searcher.is_none()
    }

    /// Masks plain text.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.0.read().searcher {
            Some(searcher) => mask_text(searcher, text),
            None => Cow::Borrowed(text),
        }
    }

    /// Masks bytes that need not be text.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match &self.0.read().searcher {
            Some(searcher) => mask_bytes(searcher, bytes),
            None => Cow::Borrowed(bytes),
        }
    }

    /// A masker for only those secrets that occur in `text`, and are too long to occur in data by chance.
    pub(crate) fn narrowed_to(&self, text: &[u8]) -> Self {
        let values = &self.0.read().values;
        let occurs =
            |value: &&str| value.len() >= MIN_UNIQUE_BYTES && memchr::memmem::find(text, value.as_bytes()).is_some();
        let forms: BTreeSet<_> = values.iter().map(|value| value.trim()).filter(occurs).flat_map(encodings).collect();
        let searcher = (!forms.is_empty()).then(|| searcher_for(&forms));
        Self(RwLock::new(Known { values: HashSet::new(), forms, searcher }))
    }

    /// How much of a stream's `bytes` can be masked now, because no secret that starts there is still arriving.
    pub(crate) fn settled_length(&self, bytes: &[u8]) -> usize {
        let known = self.0.read();
        let unfinished = |form: &String| {
            let first = bytes.len().saturating_sub(form.len() - 1);
            (first..bytes.len()).find(|at| form.as_bytes().starts_with(&bytes[*at..]))
        };
        let Some(mut length) = known.forms.iter().filter_map(unfinished).min() else { return bytes.len() };
        // Nor may the cut fall inside a whole one.
        let found: Vec<_> = known.searcher.iter().flat_map(|searcher| searcher.find_overlapping_iter(bytes)).collect();
        for span in found.iter().rev().map(aho_corasick::Match::range) {
            if span.contains(&length) {
                length = span.start;
            }
        }
        length
    }

    /// Masks the keys, strings and numbers of a JSON text, which stays valid. A masked number becomes a string.
    pub fn json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        match &self.0.read().searcher {
            Some(searcher) if json.contains('\\') || searcher.is_match(json) => mask_json(searcher, json),
            _ => Cow::Borrowed(json),
        }
    }
}

fn searcher_for(forms: &BTreeSet<String>) -> AhoCorasick {
    AhoCorasick::new(forms).expect("secrets are far below the searcher's limits")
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

/// Goes token by token, so that a secret made of quotes or half an escape cannot damage the structure.
fn mask_json<'a>(searcher: &AhoCorasick, json: &'a str) -> Cow<'a, str> {
    let bytes = json.as_bytes();
    let mut masked = String::new();
    let (mut copied, mut at) = (0, 0);
    while at < bytes.len() {
        let start = at;
        let replacement = match bytes[at] {
            b'"' => {
                at = string_end(bytes, at);
                mask_string(searcher, &json[start..at])
            }
            b'-' | b'0'..=b'9' => {
                at += bytes[at..].iter().take_while(|b| b.is_ascii_digit() || b"+-.eE".contains(b)).count();
                searcher.is_match(&json[start..at]).then(|| quoted(MASK))
            }
            _ => {
                at += 1;
                None
            }
        };
        if let Some(replacement) = replacement {
            masked.push_str(&json[copied..start]);
            masked.push_str(&replacement);
            copied = at;
        }
    }
    if copied == 0 { Cow::Borrowed(json) } else { Cow::Owned(masked + &json[copied..]) }
}

/// The index after the closing quote of the string that opens at `start`.
fn string_end(json: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    json.len()
}

fn mask_string(searcher: &AhoCorasick, literal: &str) -> Option<String> {
    struct Masking<'a>(&'a AhoCorasick);
    impl serde::de::Visitor<'_> for Masking<'_> {
        type Value = Option<String>;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string")
        }
        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
            Ok(match mask_bytes(self.0, bytes) {
                Cow::Borrowed(_) => None,
                Cow::Owned(masked) => Some(quoted(&String::from_utf8_lossy(&masked))),
            })
        }
    }
    // Read as bytes, since JavaScript strings may hold half a surrogate pair.
    serde_json::Deserializer::from_str(literal)
        .deserialize_bytes(Masking(searcher))
        .unwrap_or_else(|_| searcher.is_match(literal).then(|| quoted(MASK)))
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// `value` as common encoders write it.
fn encodings(value: &str) -> Vec<String> {
    let hex = faster_hex::hex_string(value.as_bytes());
    let mut forms = vec![value.to_owned(), hex.to_uppercase(), hex];
    forms.extend(json_forms(value));
    forms.extend(url_forms(value));
    for form in base64_forms(value) {
        forms.push(form.replace('+', "-").replace('/', "_"));
        forms.push(percent_encoded(&form, ""));
        forms.push(form);
    }
    forms
}

fn json_forms(value: &str) -> [String; 5] {
    let escape = |text: &str| {
        let literal = quoted(text);
        literal[1..literal.len() - 1].to_owned()
    };
    let once = escape(value);
    let with_code_units = |escaped: fn(char) -> bool| {
        once.chars().fold(String::new(), |mut text, c| {
            if escaped(c) {
                c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(text, "\\u{unit:04x}"));
            } else {
                text.push(c);
            }
            text
        })
    };
    let (python, go) = (with_code_units(|c| !c.is_ascii()), with_code_units(|c| "<>&".contains(c)));
    [escape(&once), once.replace('/', "\\/"), python, go, once]
}

fn url_forms(value: &str) -> impl Iterator<Item = String> {
    // What each leaves alone: RFC 3986, Python's quote, encodeURIComponent, encodeURI, URLSearchParams, a URL's query.
    let kept = ["~", "~/", "~!*'()", "~!*'();/?:@&=+$,#", "*", "~!*();/?:@&=+$,%[]\\^`{|}"];
    kept.into_iter().map(move |kept| percent_encoded(value, kept)).flat_map(|form| [form.replace("%20", "+"), form])
}

fn percent_encoded(value: &str, kept: &str) -> String {
    value.bytes().fold(String::new(), |mut text, byte| {
        if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) || kept.as_bytes().contains(&byte) {
            text.push(byte.into());
        } else {
            text.push_str(percent_encoding::percent_encode_byte(byte));
        }
        text
    })
}

/// Inside longer data, such as `user:password`, a value starts at any of three offsets. Each gives a run of characters
/// that depend on the value alone.
fn base64_forms(value: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for offset in 0..3 {
        let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
        forms.push(encoded[(offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6].to_owned());
    }
    // `base64` and `openssl` wrap their lines.
    for width in [76, 64] {
        let lines: Vec<_> =
            forms[0].as_bytes().chunks(width).map(|line| String::from_utf8_lossy(line).into()).collect();
        forms.extend::<Vec<String>>(lines);
    }
    forms.extend([STANDARD.encode(value), STANDARD_NO_PAD.encode(value)]);
    forms.retain(|form| form.len() >= MIN_PIECE_BYTES);
    forms
}

/// The parts in which a compound secret leaves: a key file line by line, a JSON credential field by field.
fn pieces(value: &str) -> Vec<String> {
    let fields = serde_json::from_str::<serde_json::Map<_, _>>(value).unwrap_or_default();
    let texts = fields.values().filter_map(|field| field.as_str()).chain([value]);
    texts.flat_map(str::lines).map(str::trim).filter(|line| line.len() >= MIN_PIECE_BYTES).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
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
