//! Settings in the words that `toolhost trust` shows. Variables and secrets stay as written.

use std::fmt::Write;

use super::{CommandHook, HookEvent, LocalServer, OAuth, Provider, RemoteServer, Server, ServerKind};
use crate::project::Project;
use crate::template::Template;
use crate::text::shell_quote;

pub(super) fn provider(provider: &Provider, route: &str) -> String {
    format!("route {route} as `{}`{}{}", provider.name, headers(&provider.headers), login(provider.oauth.as_ref()))
}

/// Describes a server. `rights` is the phrase for how a local one runs, such as "confined".
pub(super) fn server(name: &str, server: &Server, project: &Project, rights: &str) -> String {
    match &server.kind {
        ServerKind::Local(LocalServer { command, args, env, cwd, .. }) => {
            let quoted = |word: &Template| shell_quote(&word.to_string()).into_owned();
            let variables = env.iter().map(|(name, value)| format!("{}={}", shell_quote(name), quoted(value)));
            let words: Vec<String> = variables.chain([command].into_iter().chain(args).map(quoted)).collect();
            let place = if *cwd == project.root { String::new() } else { format!(" in {}", project.display_path(cwd)) };
            format!("start the server `{name}` {rights}{place}: {}", words.join(" "))
        }
        ServerKind::Remote(RemoteServer { url, headers: sent, oauth, .. }) => {
            let settings = Some(oauth).filter(|oauth| **oauth != OAuth::default());
            format!("connect to the server `{name}` at {url}{}{}", headers(sent), login(settings))
        }
    }
}

pub(super) fn hook(hook: &CommandHook) -> String {
    let when = if hook.event == HookEvent::Before { "before" } else { "after" };
    format!("run with full access {when} calls of `{}`: {}", hook.matcher.written, hook.command)
}

fn login(settings: Option<&OAuth>) -> String {
    let serde_json::Value::Object(mut settings) = serde_json::json!(settings) else { return String::new() };
    settings.retain(|_, value| !value.is_null());
    format!(", with your login there {}", serde_json::Value::Object(settings))
}

fn headers(headers: &[(String, Template)]) -> String {
    headers.iter().fold(String::new(), |mut text, (name, value)| {
        let _ = write!(text, ", sending `{name}: {value}`");
        text
    })
}
