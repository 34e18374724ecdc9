//! Keeps secrets and this machine's paths out of a case.

use std::path::Path;

use serde_json::Value;

use crate::mask::{MASK, MIN_UNIQUE_BYTES, Masker};

/// Fields in which a server hands out a credential that the host has never seen.
const TOKEN_FIELDS: [&str; 8] =
    ["accesstoken", "apikey", "clientsecret", "idtoken", "password", "refreshtoken", "sessiontoken", "token"];

/// Folders that differ between machines and runs, each with its alias in a case, such as `<toolhost:root>`. Longest
/// first.
#[derive(Default)]
pub struct PathAliases(Vec<(String, String)>);

impl PathAliases {
    pub fn add(&mut self, name: &str, folder: &Path) {
        let Some(text) = folder.to_str().filter(|text| text.len() > 1) else { return };
        self.0.push((text.into(), format!("<toolhost:{name}>")));
        self.0.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
    }

    pub fn scrub(&self, masker: &Masker, value: &mut Value) {
        if !masker.is_empty() {
            *value = serde_json::from_str(&masker.json(&value.to_string())).unwrap_or(MASK.into());
        }
        each_string(value, &mut |text| {
            // A replayed tool may put a masked value in a URL.
            let text = text.replace("%5Bmasked%5D", MASK);
            self.0.iter().fold(text, |text, (folder, name)| replace_folder(&text, folder, name))
        });
    }

    pub fn restore(&self, value: &mut Value) {
        each_string(value, &mut |text| {
            self.0.iter().fold(text.into(), |text: String, (folder, name)| text.replace(name, folder))
        });
    }
}

/// Leaves `/app` alone in `/apple` and in `example.com/app`.
fn replace_folder(text: &str, folder: &str, name: &str) -> String {
    let continues_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let (mut replaced, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(folder) {
        if !text[..at].ends_with(continues_name) && !text[at + folder.len()..].starts_with(continues_name) {
            replaced.extend([&text[copied..at], name]);
            copied = at + folder.len();
        }
    }
    replaced + &text[copied..]
}

fn each_string(value: &mut Value, change: &mut impl FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, change)),
        Value::Object(fields) if fields.len() == 1 && fields.contains_key("base64") => {}
        Value::Object(fields) => {
            let changed = std::mem::take(fields).into_iter().map(|(key, mut field)| {
                each_string(&mut field, change);
                (change(&key), field)
            });
            *fields = changed.collect();
        }
        _ => {}
    }
}

/// The credentials in a JSON body, such as an OAuth token response.
pub fn tokens_in(body: &Value, found: &mut Vec<String>) {
    match body {
        Value::Array(items) => items.iter().for_each(|item| tokens_in(item, found)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| match field.as_str() {
            Some(text) if TOKEN_FIELDS.contains(&&*key.to_lowercase().replace(['_', '-'], "")) => {
                found.extend((text.len() >= MIN_UNIQUE_BYTES).then(|| text.to_owned()));
            }
            _ => tokens_in(field, found),
        }),
        _ => {}
    }
}

/// The values of the cookies that a response sets.
pub fn cookies_in(headers: &http::HeaderMap) -> Vec<String> {
    let cookies = headers.get_all(http::header::SET_COOKIE).iter().filter_map(|cookie| cookie.to_str().ok());
    let values = cookies.filter_map(|cookie| Some(cookie.split(';').next()?.split_once('=')?.1.trim()));
    values.filter(|value| value.len() >= MIN_UNIQUE_BYTES).map(Into::into).collect()
}

/// What a replay gets in place of a secret: something of the same sort, so that the tool's code runs the same way.
pub fn stand_in(name: &str, value: &str) -> String {
    let word = format!("stand-in-{:08x}", twox_hash::XxHash32::oneshot(0, name.as_bytes()));
    if let Ok(fields) = serde_json::from_str::<serde_json::Map<_, _>>(value) {
        return fields.keys().map(|key| (key, format!("{word}-{key}"))).collect::<Value>().to_string();
    }
    match url::Url::parse(value.trim()) {
        Ok(url) if url.has_host() => format!("{}://{word}.invalid/{word}", url.scheme()),
        _ => word,
    }
}

#[test]
fn folders_are_replaced_whole_and_come_back() {
    let mut aliases = PathAliases::default();
    aliases.add("home", Path::new("/app"));
    aliases.add("root", Path::new("/app/site"));
    let original = serde_json::json!({"/app/site/a": ["in /app.", "/apple", "https://a.test/app"]});
    let mut value = original.clone();
    aliases.scrub(&Masker::default(), &mut value);
    assert_eq!(
        value,
        serde_json::json!({"<toolhost:root>/a": ["in <toolhost:home>.", "/apple", "https://a.test/app"]})
    );
    aliases.restore(&mut value);
    assert_eq!(value, original);
}
