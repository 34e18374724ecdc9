//! Carries large integers through code that reads every number as a double, as a JavaScript hook does.
//!
//! A hook gets numbers and not bigints, so that a guard such as `typeof amount === "number" && amount > 100` still
//! works. Each large integer is rounded to a distinct double, so that it can be restored wherever the hook puts it.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// No integer with fewer digits is rounded.
const MIN_DIGITS: usize = 16;
/// Below `f64::MAX`, so that several huge integers can still get distinct doubles.
const MAX_DOUBLE: f64 = 1e308;

/// A JSON string, or a JSON number with its digits as a group if it is an integer.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|[0-9]+[.eE][-+.eE0-9]+|([0-9]+)"#).expect("a literal pattern")
});
/// A number in any text, strings included, where a hook may have pasted one.
static NUMBERS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[0-9]+(?:(?:\.[0-9]+)?e\+[0-9]+)?").expect("a literal pattern"));

/// The exact digits behind each rounded number of one document.
#[derive(Default)]
pub struct Rounding(HashMap<String, String>);

impl Rounding {
    /// Rounds the large integers in `json`, except those that `is_kept` accepts. Also returns the mapping that undoes
    /// it.
    pub fn apply(json: &str, is_kept: fn(&str) -> bool) -> (Cow<'_, str>, Self) {
        if json.as_bytes().split(|byte| !byte.is_ascii_digit()).all(|run| run.len() < MIN_DIGITS) {
            return (json.into(), Self::default());
        }
        let integers = TOKENS.captures_iter(json).filter_map(|token| Some(token.get(1)?.as_str()));
        let mut large: Vec<_> = integers.filter(|digits| digits.len() >= MIN_DIGITS && !is_kept(digits)).collect();
        large.sort_unstable_by_key(|digits| (digits.len(), *digits));
        large.dedup();

        let present: HashSet<_> = NUMBERS.find_iter(json).map(|number| number.as_str()).collect();
        let (mut rounded, mut previous) = (HashMap::new(), 0f64);
        for digits in large {
            let mut double =
                digits.parse().map_or(MAX_DOUBLE, |near: f64| near.min(MAX_DOUBLE)).max(previous.next_up());
            while present.contains(&*printed(double)) {
                double = double.next_up();
            }
            rounded.insert(digits, printed(double));
            previous = double;
        }
        let text = TOKENS
            .replace_all(json, |token: &Captures| rounded.get(&token[0]).map_or(&token[0], String::as_str).to_owned());
        (text, Self(rounded.into_iter().map(|(exact, rounded)| (rounded, exact.into())).collect()))
    }

    /// `json` with the exact digits in the place of each rounded number.
    pub fn undo<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if self.0.is_empty() {
            return json.into();
        }
        NUMBERS
            .replace_all(json, |number: &Captures| self.0.get(&number[0]).map_or(&number[0], String::as_str).to_owned())
    }
}

/// Whether JavaScript reads these digits and writes them again unchanged.
pub fn survives_javascript(digits: &str) -> bool {
    digits.parse().is_ok_and(|double| printed(double) == digits)
}

/// Whether a `serde_json::Value` holds these digits exactly.
pub fn survives_value(digits: &str) -> bool {
    digits.parse::<u64>().is_ok()
}

/// As JavaScript writes a large double.
fn printed(double: f64) -> String {
    if double < 1e21 { double.to_string() } else { format!("{double:e}").replace('e', "e+") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_stay_apart_wherever_they_are_moved() {
        let sent = r#"[1234567890123456790,-1234567890123456789,"1234567890123456800",123456789012345678901234567891]"#;
        let (seen, rounding) = Rounding::apply(sent, survives_javascript);
        let items: Vec<_> = seen.trim_matches(['[', ']']).split(',').collect();
        assert_eq!(
            items,
            ["1234567890123457300", "-1234567890123457000", r#""1234567890123456800""#, "1.2345678901234568e+29"]
        );
        assert_eq!(
            rounding.undo(&format!(r#"[{},{},{},"/items/{}.json"]"#, items[3], items[2], items[1], items[0])),
            r#"[123456789012345678901234567891,"1234567890123456800",-1234567890123456789,"/items/1234567890123456790.json"]"#
        );
    }

    #[test]
    fn other_numbers_are_left_alone() {
        let sent = r#"[9007199254740991,100000000000000000000,0.12345678901234567891,"a\"12345678901234567891"]"#;
        assert_eq!(Rounding::apply(sent, survives_javascript).0, sent);
    }
}
