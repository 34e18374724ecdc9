//! A new server's settings. Credentials in them are moved to secrets, because people commit `config.json`.

use indexmap::IndexMap;
use reqwest::Url;
use serde::Serialize;
use serde_json::Value;
use toolhost::manage::Secrets;
use toolhost::text::{looks_secret, shell_quote};

/// One entry of `servers`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub transport: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub env: IndexMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub headers: IndexMap<String, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stateful: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unconfined: bool,
}

/// The secrets that a new server's settings refer to, which are not stored yet.
pub struct NewSecrets {
    server: String,
    taken: Vec<String>,
    pub values: Vec<(String, String)>,
}

impl NewSecrets {
    pub fn new(server: &str, store: &Secrets) -> anyhow::Result<Self> {
        let taken = store.list()?.into_iter().map(|(key, _)| key).collect();
        Ok(Self { server: server.into(), taken, values: Vec::new() })
    }

    /// Adds `value` as a new secret, and returns the `${secret:KEY}` to write in its place. The key is numbered if it
    /// is taken, as by another project's server of the same name.
    pub fn keep(&mut self, setting: &str, value: &str) -> String {
        let setting = setting.trim_start_matches('-').replace(|c: char| !c.is_alphanumeric(), "_").to_lowercase();
        let numbered = (2..).map(|number| format!("{}.{setting}.{number}", self.server));
        let mut keys = [format!("{}.{setting}", self.server)].into_iter().chain(numbered);
        let key = keys.find(|key| !self.taken.contains(key)).expect("the numbers do not run out");
        self.taken.push(key.clone());
        self.values.push((key.clone(), value.into()));
        format!("${{secret:{key}}}")
    }

    /// Replaces whatever looks like a credential in `value` with a secret: the whole value, or parts of a URL.
    fn hide(&mut self, setting: &str, value: &str) -> String {
        let is_plain = |text: &str| !text.is_empty() && !text.contains("${") && text.parse::<bool>().is_err();
        if looks_secret(setting) && is_plain(value) {
            let scheme = ["Bearer ", "Basic "].into_iter().find(|scheme| value.starts_with(scheme)).unwrap_or_default();
            return scheme.to_owned() + self.keep(setting, &value[scheme.len()..]).as_str();
        }
        if !Url::parse(value).is_ok_and(|url| url.has_host()) {
            return value.into();
        }
        // Cut from the text itself, since a parsed address is spelled differently.
        let (address, query) = value.split_once('?').map_or((value, None), |(address, query)| (address, Some(query)));
        let user = address.split('/').nth(2).and_then(|authority| authority.rsplit_once('@')?.0.split_once(':'));
        let mut hidden = match user.filter(|(_, password)| is_plain(password)) {
            Some((_, password)) => {
                address.replacen(&format!(":{password}@"), &format!(":{}@", self.keep("password", password)), 1)
            }
            None => address.into(),
        };
        for (index, pair) in query.into_iter().flat_map(|query| query.split('&')).enumerate() {
            hidden.push(if index == 0 { '?' } else { '&' });
            hidden += &self.hide_assignment(pair).unwrap_or_else(|| pair.into());
        }
        hidden
    }

    /// Like [`NewSecrets::hide`], for `NAME=VALUE` and `--flag=VALUE`.
    fn hide_assignment(&mut self, word: &str) -> Option<String> {
        let (name, value) = word.split_once('=').filter(|(name, _)| !name.contains('/'))?;
        Some(format!("{name}={}", self.hide(name, value)))
    }
}

impl Settings {
    pub fn move_credentials_to(&mut self, secrets: &mut NewSecrets) {
        for (name, value) in self.env.iter_mut().chain(&mut self.headers) {
            *value = secrets.hide(name, value);
        }
        self.url = self.url.take().map(|url| secrets.hide("url", &url));
        let mut flag = String::new();
        for word in &mut self.args {
            let is_flag = word.starts_with('-') && !word.contains('=');
            let before = std::mem::replace(&mut flag, if is_flag { word.clone() } else { String::new() });
            *word = match word.split_once(": ").or_else(|| word.split_once(':')) {
                _ if is_flag => continue,
                _ if looks_secret(&before) => secrets.hide(&before, word),
                Some((name, value)) if before == "--header" => format!("{name}: {}", secrets.hide(name, value)),
                _ => secrets.hide_assignment(word).unwrap_or_else(|| secrets.hide("", word)),
            };
        }
    }

    /// The server's command line or URL.
    pub fn summary(&self) -> String {
        let words = self.command.iter().chain(&self.args).chain(&self.url);
        words.map(|word| shell_quote(word)).collect::<Vec<_>>().join(" ")
    }
}

/// The keys of the secrets that stored settings refer to.
pub fn secret_keys(settings: &Value) -> Vec<String> {
    settings.to_string().split("${secret:").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_found_wherever_people_put_them() {
        let words = |text: &str| text.split('|').map(String::from).collect::<Vec<_>>();
        let mut settings = Settings {
            args: words(
                "-y|--api-key|k1|--token=k2|postgres://me:k3@db/x?sslmode=off&password=k4|--header|Authorization: Bearer k5|.",
            ),
            env: [("A_TOKEN", "k6"), ("USE_AUTH", "true"), ("B_TOKEN", "${env:B}"), ("LEVEL", "info")]
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
            ..Settings::default()
        };
        let mut secrets = NewSecrets { server: "s".into(), taken: vec!["s.token".into()], values: Vec::new() };
        settings.move_credentials_to(&mut secrets);
        let expected = "-y|--api-key|${secret:s.api_key}|--token=${secret:s.token.2}|\
            postgres://me:${secret:s.password}@db/x?sslmode=off&password=${secret:s.password.2}|\
            --header|Authorization: Bearer ${secret:s.authorization}|.";
        assert_eq!(settings.args, words(expected));
        assert_eq!(Vec::from_iter(settings.env.into_values()), words("${secret:s.a_token}|true|${env:B}|info"));
        assert_eq!(Vec::from_iter(secrets.values.into_iter().map(|(_, value)| value)), words("k6|k1|k2|k3|k4|k5"));
    }
}
