//! The encoded and partial forms in which a secret may appear in output.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use super::json::quoted;

/// A piece of a secret, or of its encoding, is only recognisable from this length.
const MIN_PIECE_BYTES: usize = 8;

/// `value` as common encoders write it.
pub fn encodings(value: &str) -> Vec<String> {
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
    // The characters left unescaped by RFC 3986, Python's quote, encodeURIComponent, encodeURI, URLSearchParams and a
    // URL's query, in that order.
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

/// The starts of `value` that the runtime's errors quote. `JSON.parse` shows ten characters from where it stops, which
/// may be partway through a word such as `false`. An argument of the wrong type shows 24.
pub fn excerpts(value: &str) -> impl Iterator<Item = String> {
    let cuts = (10..15).map(|length| (length, "\"...")).chain([(24, "...")]);
    cuts.filter_map(|(length, ellipsis)| Some(format!("{}{ellipsis}", &value[..value.char_indices().nth(length)?.0])))
}

/// The parts of a compound secret that may appear separately: a key file's lines, or a JSON credential's fields.
pub fn pieces(value: &str) -> Vec<String> {
    let fields = serde_json::from_str::<serde_json::Map<_, _>>(value).unwrap_or_default();
    let texts = fields.values().filter_map(|field| field.as_str()).chain([value]);
    texts.flat_map(str::lines).map(str::trim).filter(|line| line.len() >= MIN_PIECE_BYTES).map(str::to_owned).collect()
}
