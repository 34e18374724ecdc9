//! Settings in the words that `toolhost trust` shows. Variables and secrets stay as written.

use std::fmt::Write;

use super::{CommandHook, HookEvent, Provider, Server};
use crate::project::Project;
use crate::template::Template;
use crate::text::shell_quote;

pub(super) fn provider(provider: &Provider, route: &str) -> String {
    format!("route {route} as `{}`{}", provider.name, headers(&provider.headers))
}

pub(super) fn server(name: &str, server: &Server, project: &Project) -> String {
    match server {
        Server::Stdio { command, args, env, cwd, .. } => {
            let quoted = |word: &Template| shell_quote(&word.to_string()).into_owned();
            let variables = env.iter().map(|(name, value)| format!("{}={}", shell_quote(name), quoted(value)));
            let words: Vec<String> = variables.chain([command].into_iter().chain(args).map(quoted)).collect();
            let place = if *cwd == project.root { String::new() } else { format!(" in {}", project.display_path(cwd)) };
            format!("start the server `{name}` with full access{place}: {}", words.join(" "))
        }
        Server::Http { url, headers: sent, .. } | Server::Sse { url, headers: sent, .. } => {
            format!("connect to the server `{name}` at {url}{}", headers(sent))
        }
    }
}

pub(super) fn hook(hook: &CommandHook) -> String {
    let when = if hook.event == HookEvent::Before { "before" } else { "after" };
    format!("run with full access {when} calls of `{}`: {}", hook.matcher.written, hook.command)
}

fn headers(headers: &[(String, Template)]) -> String {
    headers.iter().fold(String::new(), |mut text, (name, value)| {
        let _ = write!(text, ", sending `{name}: {value}`");
        text
    })
}
