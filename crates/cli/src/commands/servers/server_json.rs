//! Settings from a `server.json`, the file in which the MCP registry describes a server.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use toolhost::text::parse_jsonc;

use super::settings::{NewSecrets, Settings};
use crate::exit::Usage;

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct File {
    packages: Vec<Package>,
    remotes: Vec<Transport>,
}

// The aliases are the format's spelling before September 2025.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Package {
    #[serde(alias = "registry_type")]
    registry_type: String,
    identifier: String,
    version: Option<String>,
    transport: Option<Transport>,
    #[serde(default, alias = "runtime_arguments")]
    runtime_arguments: Vec<Input>,
    #[serde(default, alias = "package_arguments")]
    package_arguments: Vec<Input>,
    #[serde(default, alias = "environment_variables")]
    environment_variables: Vec<Input>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Transport {
    #[serde(rename = "type", alias = "transport_type")]
    kind: String,
    url: String,
    headers: Vec<Input>,
    variables: IndexMap<String, Input>,
}

/// An argument, a variable, a header, or a `{name}` inside the value of one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Input {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(alias = "value_hint")]
    value_hint: String,
    description: String,
    value: Option<String>,
    default: Option<String>,
    #[serde(alias = "is_required")]
    is_required: bool,
    #[serde(alias = "is_secret")]
    is_secret: bool,
    variables: IndexMap<String, Input>,
}

/// Where the values of inputs come from.
pub struct Values<'a> {
    /// From the command line, by name. Those that are used are taken out.
    pub given: &'a mut IndexMap<String, String>,
    pub secrets: &'a mut NewSecrets,
    /// The flag to suggest for each required input that has no value.
    pub missing: Vec<String>,
}

/// Takes the first package that can run confined, else the first remote.
pub fn read(path: &Path, mut values: Values) -> Result<Settings, Usage> {
    let wrong = |why: String| Usage::new(format!("{}: {why}", path.display()));
    let text = match path.metadata() {
        Ok(found) if !found.is_file() || found.len() > MAX_FILE_BYTES => Err("it is not a file of up to 4 MB".into()),
        _ => std::fs::read(path).map_err(|error| error.to_string()),
    };
    let bytes = text.map_err(wrong)?;
    let file: File = parse_jsonc(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| wrong(error.to_string()))?;
    let runs_here = |package: &&Package| {
        matches!(package.registry_type.as_str(), "npm" | "pypi")
            && package.transport.as_ref().is_none_or(|transport| transport.kind == "stdio")
    };
    let settings = match (file.packages.iter().find(runs_here), file.remotes.first()) {
        (Some(package), _) => values.package(package),
        (None, Some(remote)) => values.remote(remote),
        (None, None) => {
            let remedy = "give its command instead, as in `toolhost add NAME -- COMMAND`";
            return Err(wrong(format!("it has no `remotes`, and no npm or pypi package with stdio; {remedy}")));
        }
    };
    match values.missing.is_empty() {
        true => Ok(settings),
        false => Err(wrong(format!("the server needs values. Add these flags:\n  {}", values.missing.join("\n  ")))),
    }
}

impl Values<'_> {
    fn package(&mut self, package: &Package) -> Settings {
        let version = package.version.as_ref().map(|version| format!("@{version}")).unwrap_or_default();
        let specifier = literal(&format!("{}{version}", package.identifier));
        let mut args = self.arguments(&package.runtime_arguments);
        args.retain(|word| !matches!(word.as_str(), "-y" | "--yes"));
        let command = match package.registry_type.as_str() {
            "npm" if args.is_empty() => format!("npm:{specifier}"),
            // The runtime's arguments are for npx.
            "npm" => {
                args.extend(["-y".into(), specifier]);
                "npx".into()
            }
            _ => {
                args.push(specifier);
                "uvx".into()
            }
        };
        args.extend(self.arguments(&package.package_arguments));
        let env = self.pairs(&package.environment_variables);
        Settings { command: Some(command), args, env, ..Settings::default() }
    }

    fn remote(&mut self, remote: &Transport) -> Settings {
        Settings {
            transport: (remote.kind == "sse").then_some("sse"),
            url: self.fill(&remote.url, &remote.variables, true),
            headers: self.pairs(&remote.headers),
            ..Settings::default()
        }
    }

    fn pairs(&mut self, inputs: &[Input]) -> IndexMap<String, String> {
        inputs.iter().filter_map(|input| Some((input.name.clone(), self.of(&input.name, input, false)?))).collect()
    }

    fn arguments(&mut self, inputs: &[Input]) -> Vec<String> {
        let mut words = Vec::new();
        for input in inputs {
            let is_named = input.kind == "named";
            let name = if is_named { input.name.trim_start_matches('-') } else { &input.value_hint };
            if let Some(value) = self.of(name, input, false) {
                words.extend(is_named.then(|| literal(&input.name)).into_iter().chain([value]));
            }
        }
        words
    }

    /// The value of one input: from the command line, else the file's value, else its default.
    fn of(&mut self, name: &str, input: &Input, is_needed: bool) -> Option<String> {
        let is_required = is_needed || input.is_required;
        let given = self.given.keys().position(|given| given.eq_ignore_ascii_case(name));
        match (given.and_then(|index| self.given.shift_remove_index(index)), &input.value, &input.default) {
            (Some((_, value)), ..) if input.is_secret && !value.contains("${") => Some(self.secrets.keep(name, &value)),
            (Some((_, value)), ..) => Some(value),
            (None, Some(value), _) => self.fill(value, &input.variables, is_required),
            (None, None, Some(default)) => Some(literal(default)),
            (None, None, None) => {
                let flag = if input.is_secret { format!("--env {name}") } else { format!("--env {name}=VALUE") };
                self.missing.extend(is_required.then(|| format!("{flag}    {}", input.description).trim().into()));
                None
            }
        }
    }

    /// Substitutes each `{name}` in `text`. `None` if one has no value.
    fn fill(&mut self, text: &str, variables: &IndexMap<String, Input>, is_required: bool) -> Option<String> {
        let used = variables.iter().filter(|(name, _)| text.contains(&format!("{{{name}}}")));
        let values: Vec<_> = used.map(|(name, input)| (name, self.of(name, input, is_required))).collect();
        let fill_one =
            |text: String, (name, value): (_, Option<String>)| Some(text.replace(&format!("{{{name}}}"), &value?));
        values.into_iter().try_fold(literal(text), fill_one)
    }
}

/// Escapes `${`, so that a third party's file cannot refer to the user's secrets and variables.
fn literal(text: &str) -> String {
    text.replace("${", "$${")
}
