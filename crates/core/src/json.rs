//! Questions about JSON text that are quicker to answer without parsing it.

use serde_json::value::RawValue;

/// Whether arrays and objects nest more than `limit` deep in valid JSON.
pub fn nests_deeper(json: &str, limit: usize) -> bool {
    let bytes = json.as_bytes();
    if memchr::memchr2_iter(b'[', b'{', bytes).nth(limit).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut is_escaped) = (0usize, false, false);
    bytes.iter().any(|byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limit
    })
}

/// Serialises a value that cannot fail to serialise, such as a string or a JSON value.
pub fn raw(value: &(impl serde::Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("JSON serialises")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_nesting_counts() {
        assert!(nests_deeper("[[[1]]]", 2));
        assert!(!nests_deeper("[[1],[2],[3]]", 2));
        assert!(!nests_deeper(r#"["[[[\"[[["]"#, 2));
    }
}
