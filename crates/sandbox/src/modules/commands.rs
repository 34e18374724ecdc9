//! The programs that a literal command names, for the first prompt. Each program is still checked as it starts.

use serde_json::Value;
use toolhost_protocol::Hint;

/// Commands that every shell runs itself, although `PATH` also has a program of that name.
const BUILT_INTO_SHELLS: [&str; 6] = ["echo", "false", "printf", "pwd", "test", "true"];
/// Commands that `runtime-js/src/bun/shell` runs itself.
const BUILT_INTO_BUN: [&str; 14] =
    ["basename", "dirname", "echo", "false", "ls", "mkdir", "mv", "pwd", "rm", "seq", "touch", "true", "which", "yes"];

/// Hints for `shell -c line`. The line is not parsed: it needs the program that it starts with, and if it may start
/// others, a grant for the shell covers them.
pub fn in_shell_line(shell: &str, line: &str) -> Vec<Hint> {
    let first = first_word(line).filter(|word| !BUILT_INTO_SHELLS.contains(word));
    let may_start_others = ["|", ";", "&&", "\n", "`", "$("].iter().any(|operator| line.trim().contains(operator));
    first
        .map(|name| Hint::Command(name.into()))
        .into_iter()
        .chain(may_start_others.then(|| Hint::Shell(shell.into())))
        .collect()
}

/// Hints for `Bun.$`. The sandbox is that shell, and starts each command by itself, so its parser knows them.
pub fn in_bun_script(script: &str) -> Vec<Hint> {
    let tree = deno_task_shell::parser::parse(script).ok().and_then(|tree| serde_json::to_value(tree).ok());
    let mut names = Vec::from_iter(first_word(script));
    tree.iter().for_each(|tree| collect_commands(tree, &mut names));
    names.into_iter().filter(|name| !BUILT_INTO_BUN.contains(name)).map(|name| Hint::Command(name.into())).collect()
}

/// `None` if the word has quotes, variables or anything else that a shell would expand.
fn first_word(line: &str) -> Option<&str> {
    line.split_whitespace().next().filter(|word| word.chars().all(|c| c.is_alphanumeric() || "./_-+".contains(c)))
}

/// Walks the tree that `runtime-js/src/bun/shell/syntax.ts` describes.
fn collect_commands<'a>(node: &'a Value, names: &mut Vec<&'a str>) {
    if let Some([name]) = node["args"][0].as_array().map(Vec::as_slice)
        && name["kind"] == "text"
    {
        names.extend(name["value"].as_str());
    }
    let children =
        node.as_array().into_iter().flatten().chain(node.as_object().into_iter().flat_map(|map| map.values()));
    children.for_each(|child| collect_commands(child, names));
}
