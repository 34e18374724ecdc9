//! Finds the secrets in the variables and the credential files that tools are granted.

use std::path::Path;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use toolhost_policy::{Need, is_sensitive_name, looks_secret, wildcard_matches};

use super::distinctive::is_distinctive;
use crate::secrets::Secrets;

type Variable = (String, String);

/// The secrets in a variable: the value if its name looks secret, and any password or token inside a URL or a
/// connection string, whatever the name.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    let mut secrets = in_urls(value);
    let parameters = value.split(['?', '&', ';']).filter_map(|parameter| parameter.split_once('='));
    let tokens = parameters.filter(|(name, value)| is_name(name.trim()) && looks_secret(name) && is_distinctive(value));
    secrets.extend(tokens.map(|(_, value)| value.to_owned()));
    if looks_secret(name) {
        // A DSN can hold its key in the place of a user's name.
        let users = logins(value).filter(|(_, login)| !login.contains(':')).map(|(_, user)| user);
        secrets.extend(users.chain([value]).filter(|part| is_distinctive(part)).map(str::to_owned));
    }
    secrets
}

/// The secrets in a credential file. Empty unless the file's name says that it holds credentials.
pub fn in_file(file: &Path) -> Vec<String> {
    let Some(text) = read(file) else { return Vec::new() };
    let mut secrets = in_urls(&text);
    secrets.extend(variables(&text).iter().flat_map(|(name, value)| in_variable(name, value)));
    // In PEM, the key is the lines after such a heading.
    let keys = text.split("PRIVATE KEY-----\n").skip(1).filter_map(|rest| rest.split_once("-----END"));
    secrets.extend(keys.map(|(key, _)| key.to_owned()));
    secrets
}

/// The variables that `need` exposes whose names look secret, but whose values are too ordinary to mask.
pub fn unmasked_by(need: &Need) -> Vec<String> {
    let opened = match need {
        Need::Env(pattern) => variables_like(pattern),
        Need::Read(file) | Need::Write(file) => read(file).map(|text| variables(&text)).unwrap_or_default(),
        _ => Vec::new(),
    };
    let (masked, shown): (Vec<_>, Vec<_>) = (opened.into_iter())
        .filter(|(name, value)| looks_secret(name) && !value.is_empty())
        .partition(|(name, value)| !in_variable(name, value).is_empty());
    let mut names: Vec<_> = shown.into_iter().map(|(name, _)| name).collect();
    // `variables` may return one name several times, parsed in different ways.
    names.retain(|name| !masked.iter().any(|(other, _)| other == name));
    names.sort();
    names.dedup();
    names
}

/// The host's variables that a grant for `pattern` exposes.
pub fn variables_like(pattern: &str) -> Vec<Variable> {
    let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    all.filter(|(name, _)| wildcard_matches(pattern, name) && !Secrets::is_secret_variable(name)).collect()
}

/// Reads a credential file, decoding by its byte order mark and turning all line ends into line feeds.
fn read(file: &Path) -> Option<String> {
    let bytes = (is_sensitive_name(file) && file.is_file()).then(|| std::fs::read(file).ok())??;
    Some(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The named values of a JSON document, or of a file with `NAME=value` lines such as `.env` and `.npmrc`.
fn variables(text: &str) -> Vec<Variable> {
    let mut found = Vec::new();
    if let Ok(document) = toolhost_policy::parse_jsonc::<Value>(text) {
        collect_strings("", &document, &mut found);
    }
    let mut add = |name: &str, value: &str| {
        // `${OTHER}` refers to another variable, and is not itself a secret.
        if is_name(name) && !value.starts_with("${") {
            found.push((name.to_owned(), value.to_owned()));
        }
    };
    deno_dotenv::parse_env_content_hook(text, &mut add);
    // Each line is also parsed alone, to find a secret that is commented out or that follows an unclosed quote.
    for line in text.lines().map(|line| line.trim_start_matches(['#', ' ', '\t'])) {
        deno_dotenv::parse_env_content_hook(line, &mut |name, value| {
            let value = value.trim_start_matches(['"', '\'', '`']);
            // Node ends a bare value at any `#`, and most loaders only at one after a space.
            let bare = line.split_once('=').and_then(|(_, rest)| rest.split_whitespace().next());
            add(name, bare.filter(|bare| bare.starts_with(&format!("{value}#"))).unwrap_or(value));
        });
        // The dotenv package also takes `NAME: value`.
        deno_dotenv::parse_env_content_hook(&line.replacen(": ", "=", 1), &mut |name, value| {
            if line.starts_with(&format!("{name}: ")) {
                add(name, value);
            }
        });
    }
    found
}

fn collect_strings(name: &str, value: &Value, found: &mut Vec<Variable>) {
    match value {
        Value::String(text) => {
            found.push((name.into(), text.clone()));
            // A header's token also travels without its scheme.
            found.extend(text.strip_prefix("Bearer ").map(|token| (name.into(), token.into())));
        }
        Value::Array(items) => items.iter().for_each(|item| collect_strings(name, item, found)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| collect_strings(name, field, found)),
        _ => {}
    }
}

/// Tells an assignment from prose or JSON that happens to hold `=`.
fn is_name(text: &str) -> bool {
    !text.contains(|c: char| c.is_whitespace() || c == '"')
}

fn in_urls(text: &str) -> Vec<String> {
    let secrets_of = |(scheme, login): (&str, &str)| match login.split_once(':') {
        Some((_, password)) if password.is_empty() || password.starts_with("${") => Vec::new(),
        Some((_, password)) if is_distinctive(password) => {
            vec![password.to_owned(), percent_decode_str(password).decode_utf8_lossy().into_owned()]
        }
        // An ordinary password is masked only together with its scheme and user name.
        Some(_) => vec![format!("{scheme}://{login}")],
        None => Vec::new(),
    };
    logins(text).flat_map(secrets_of).collect()
}

/// The scheme and the `user:password` of each URL in `text`. `Url` would refuse those of databases with several hosts.
fn logins(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(|c: char| c.is_whitespace() || "\"'`".contains(c)).flat_map(|word| {
        word.match_indices("://").filter_map(move |(at, mark)| {
            let scheme = word[..at].rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '+').next()?;
            let rest = word[at + mark.len()..].split("://").next()?;
            let authority = rest.split(['/', '?', '#']).next()?;
            // What follows `:` is a port, or else the start of a password with an unescaped `/`.
            let is_cut = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
            let (login, _) = authority.rsplit_once('@').or_else(|| rest.rsplit_once('@').filter(|_| is_cut))?;
            Some((scheme, login))
        })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::Masker;
    use super::*;

    /// `text` as a tool would show it, after the masker has read it from a file called `name`.
    fn masked(name: &str, bytes: &[u8], text: &str) -> String {
        let (folder, masker) = (tempfile::tempdir().unwrap(), Masker::default());
        std::fs::write(folder.path().join(name), bytes).unwrap();
        masker.add_file(&folder.path().join(name));
        masker.text(text).into_owned()
    }

    #[test]
    fn each_secret_of_a_credential_file_is_masked_and_nothing_else() {
        for (name, template, secret) in [
            (".env", "export A_TOKEN = '@' # note\nAUTH_ENABLED=true\nSITE=long-but-ordinary", "two # t00k3n"),
            (".env", "PASSWORD=@ # note", "ab#cd3fgh"),
            (".env", "NOTE='unclosed\nTOKEN=@\nB='x'", "tok_0123456789"),
            (".env", "EMPTY= \n# OLD_TOKEN=@\nNEW_TOKEN=${OLD_TOKEN}", "tok_0123456789"),
            (".env", "PRIVATE_KEY=\"@\"", "Zmlyc3Q1\nc2Vjb25k"),
            (".env", "DB=mongodb://app:@%40h1:1,h2:2/x", "S3cr3t/Passw0rd"),
            (".env", "DB=@%40db/postgres\nUSER=postgres", "postgres://postgres:postgres"),
            (".env", "DB=Server=db;Password=@;Port=1", "S3cr3tPassw0rd"),
            (".env", "SENTRY_DSN=https://@%40errors.example/1", "9f8e7d6c5b4a"),
            (".npmrc", "//registry.example/:_authToken=@", "npm_0123456789"),
            ("mcp.json", r#"{"a": {"env": {"API_KEY": "@", "MODE": "long-but-ordinary"}}}"#, "tok_0123456789"),
            ("id_rsa", "-----BEGIN RSA PRIVATE KEY-----\n@-----END RSA PRIVATE KEY-----", "Zmlyc3Q1\nc2Vjb25k\n"),
        ] {
            let filled = |with| template.replace('@', with).replace("%40", "@");
            assert_eq!(masked(name, filled(secret).as_bytes(), &filled(secret)), filled("[masked]"));
        }
    }

    #[test]
    fn line_ends_and_encodings_make_no_difference() {
        let saved = |end: &str| ["\u{feff}API_KEY=first_0123456789", "TOKEN=last_0123456789", ""].join(end);
        let utf16: Vec<u8> = saved("\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [saved("\n").into_bytes(), saved("\r\n").into_bytes(), saved("\r").into_bytes(), utf16] {
            assert_eq!(masked(".env", &bytes, "first_0123456789 last_0123456789"), "[masked] [masked]");
        }
        assert_eq!(masked("notes.txt", saved("\n").as_bytes(), "last_0123456789"), "last_0123456789");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_no_earlier_line_hides_a_secret(before in "(API_KEY|中|://|[='\"`# \n@:/]|a){0,30}") {
            let text = format!("{before}\nLAST_TOKEN=found-0123456789");
            in_urls(&text);
            prop_assert!(variables(&text).contains(&("LAST_TOKEN".into(), "found-0123456789".into())));
        }
    }
}
