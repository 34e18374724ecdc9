//! Carries numbers that are too long for a `serde_json::Value` through one, as tagged strings.
//!
//! [`protect`] JSON text before parsing it, and [`restore`] it after serialising it. The tag is random for each process
//! and never leaves it, so no real string can pass for a number.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A number with at most this many digits survives parsing, and a float never prints more significant digits.
const MAX_FLOAT_DIGITS: usize = 17;

static TAG: LazyLock<String> = LazyLock::new(|| format!("{:032x}", rand::random::<u128>()));

/// `json` with each number that parsing would round turned into a tagged string.
pub fn protect(json: &str) -> Cow<'_, str> {
    static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|(-?[0-9]+(?:\.[0-9]+)?)(?:[eE][-+]?[0-9]+)?"#).expect("a literal pattern")
    });
    let is_in_number = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    if json.as_bytes().split(|byte| !is_in_number(byte)).all(|run| run.len() <= MAX_FLOAT_DIGITS) {
        return json.into();
    }
    TOKENS.replace_all(json, |token: &Captures| match token.get(1) {
        Some(mantissa) if would_round(&token[0], mantissa.as_str()) => format!("\"{}{}\"", *TAG, &token[0]),
        _ => token[0].to_owned(),
    })
}

/// Undoes [`protect`].
pub fn restore(json: &str) -> Cow<'_, str> {
    static TAGGED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("\"{}([-+.0-9eE]+)\"", *TAG)).expect("a valid pattern"));
    if json.contains(&*TAG) { TAGGED.replace_all(json, "$1") } else { json.into() }
}

fn would_round(number: &str, mantissa: &str) -> bool {
    let digits = mantissa.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    digits > MAX_FLOAT_DIGITS && number.parse::<i64>().is_err() && number.parse::<u64>().is_err()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn every_number_survives_a_value() {
        let sent = r#"{"a":[18446744073709551616,-9223372036854775809,0.1234567890123456789012,1.00000000000000000001e-7],"fits":18446744073709551615,"float":0.30000000000000004,"text":"\" 123456789012345678901234567890"}"#;
        let value: Value = serde_json::from_str(&protect(sent)).unwrap();
        assert!(value["fits"].is_u64() && value["float"].is_f64());
        assert_eq!(value["text"], "\" 123456789012345678901234567890");
        assert_eq!(restore(&value.to_string()), sent);
    }
}
