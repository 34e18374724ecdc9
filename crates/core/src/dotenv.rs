//! Finds the secrets in a `.env` file that a tool was granted, so that they are masked as granted variables are.

use std::path::Path;

use toolhost_policy::{is_sensitive_name, looks_secret};

use crate::mask::Masker;

const MOST_BYTES: u64 = 1 << 20;
/// Each one rebuilds the masker.
const MOST_SECRETS: usize = 200;

/// Does nothing for any other file.
pub fn mask_secrets_in(file: &Path, masker: &Masker) {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_dotenv = name.starts_with(".env") || name.ends_with(".env");
    if is_dotenv
        && is_sensitive_name(file)
        && file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MOST_BYTES)
    {
        let bytes = std::fs::read(file).unwrap_or_default();
        secrets(&String::from_utf8_lossy(&bytes))
            .take(MOST_SECRETS)
            .for_each(|secret| masker.add_if_distinctive(secret));
    }
}

/// Loaders disagree on escapes and expansion, so this takes each value as it is written.
fn secrets(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive('\n')
        .scan(text, |rest, line| Some((line, std::mem::replace(rest, &rest[line.len()..]))))
        .filter_map(|(line, from_here)| {
            let (name, written) = line.split_once('=')?;
            looks_secret(name.split_whitespace().next_back()?.trim_start_matches('\u{feff}')).then_some(())?;
            match from_here[name.len() + 1..].trim_start_matches([' ', '\t']) {
                quoted if quoted.starts_with(['"', '\'', '`']) => quoted[1..].split(&quoted[..1]).next(),
                _ => written.split(" #").next().map(str::trim),
            }
        })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::secrets;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_no_earlier_line_hides_a_secret(before in "(API_KEY|中|[='\"`# \r\n]|a){0,30}") {
            let text = format!("{before}\nLAST_TOKEN=found");
            prop_assert_eq!(secrets(&text).last(), Some("found"));
        }
    }

    #[test]
    fn values_with_secret_names_are_found_however_they_are_written() {
        let text = "\u{feff}API_KEY=one\r\nPORT=80\nexport A_TOKEN = 'two # too' # note\nPASSWORD=three # note\n\
                    PRIVATE_KEY=\"four\nfive\"\nB_TOKEN=";
        assert_eq!(secrets(text).collect::<Vec<_>>(), ["one", "two # too", "three", "four\nfive", ""]);
    }
}
