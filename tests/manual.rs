//! Checks the samples, commands and links in the README, the manual and the examples' READMEs.
//!
//! In each page, a code block that starts with a `// path` comment is saved to that path, and a `console` block is played
//! as a transcript, in order, in one scratch project. A mock stands in for `tracker.example.com`, and the
//! copy of the filesystem server in `tests/node_modules` for the registry's.

use std::path::{Path, PathBuf};

use crate::support::{Mock, Project, repository};
use crate::transcripts::play;

fn pages() -> Vec<PathBuf> {
    let inside = |folder: &str| repository().join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = inside("").chain(inside("docs")).chain(inside("examples").map(|example| example.join("README.md")));
    pages.filter(|page| page.extension().is_some_and(|extension| extension == "md") && page.exists()).collect()
}

/// Each fenced block's language and text.
fn blocks(page: &Path) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(page).unwrap();
    let fenced = text.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.map(|(language, text)| (language.into(), format!("{text}\n"))).collect()
}

/// A mock of the tracker API that the guide about secrets calls.
fn tracker() -> Mock {
    Mock::start(|request| match (request.path.as_str(), request.header("authorization")) {
        ("/tickets/PROJ-7", Some("Bearer example-token-0123456789")) => {
            Mock::response(200, &[], r#"{"id":7,"title":"Fix the login page","status":"open"}"#)
        }
        _ => Mock::response(401, &[], ""),
    })
}

fn check(page: &Path) -> Result<(), String> {
    let is_example = page.starts_with(repository().join("examples"));
    let project = if is_example { Project::copy_of(page.parent().unwrap()) } else { Project::new() };
    let (mut has_files, tracker) = (false, tracker());
    let files_server = crate::mount::official("filesystem");
    for (language, text) in blocks(page) {
        let text = text.replace("https://tracker.", "http://tracker.").replace("tracker.example.com", &tracker.address);
        let text = text.replace("npm:@modelcontextprotocol/server-filesystem --", &format!("-- node {files_server}"));
        if let Some(path) =
            text.lines().next().and_then(|line| line.strip_prefix("// ")).filter(|path| path.starts_with('.'))
        {
            project.write(path, &text);
            has_files = true;
        } else if language == "console" {
            // A page shows what is printed and not the exit code.
            let commands = text
                .lines()
                .map(|line| line.strip_prefix("$ ").map_or(line.into(), |command| format!("$ {command} || true")));
            play(&project, &commands.collect::<Vec<_>>().join("\n"))?;
        }
    }
    let errors = has_files.then(|| project.run(&["list", "--json"]).json()["errors"].clone());
    errors.filter(|errors| errors != &serde_json::json!([])).map_or(Ok(()), |errors| Err(errors.to_string()))
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn samples_load_and_commands_print_what_is_shown() {
    let failures: Vec<_> =
        pages().iter().filter_map(|page| Some(format!("{}\n{}", page.display(), check(page).err()?))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn every_command_and_flag_that_is_shown_exists() {
    let project = Project::new();
    for page in pages() {
        for (_, text) in blocks(&page).into_iter().filter(|(language, _)| language == "sh") {
            for line in text.lines().filter_map(|line| line.split(" #").next()?.strip_prefix("toolhost ")) {
                let words: Vec<_> =
                    line.split_whitespace().take_while(|word| !["|", "&&", ">"].contains(word)).collect();
                let names: Vec<_> = words.iter().copied().take(if words[0] == "secrets" { 2 } else { 1 }).collect();
                let help = project.run(&[&names[..], &["--help"]].concat());
                // A call's other flags are the tool's own.
                for flag in words.iter().filter(|word| word.starts_with("--") && names != ["call"]) {
                    assert!(help.ok().contains(flag), "{}: toolhost {line}", page.display());
                }
                help.ok();
            }
        }
    }
}

#[test]
fn every_link_leads_to_a_file() {
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(page.parent().unwrap().join(target).exists(), "{} links to {target}", page.display());
        }
    }
}
