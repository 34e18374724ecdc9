//! `toolhost init` and `toolhost new`. Neither ever changes a file that exists.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use toolhost::manage::{FileKind, Folder, Project, Scope};
use toolhost::{Host, HostBuilder};

use crate::cli::Global;
use crate::exit::Usage;
use crate::output;

/// Providers allow 64 characters, and clients spend some on a prefix.
const MAX_NAME_BYTES: usize = 40;

#[derive(clap::Args)]
pub struct NewArgs {
    /// The tool's name, which is also its file's: letters, digits, `_` and `-`
    name: String,
    /// What to start from
    #[arg(long, short, value_enum, default_value_t = Template::Plain)]
    template: Template,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Template {
    /// Takes arguments and returns a result
    Plain,
    /// Calls an HTTP API
    Http,
    /// Runs a command
    Shell,
    /// Runs before and after every call
    Hook,
}

impl Template {
    fn source(self) -> &'static str {
        match self {
            Self::Plain => include_str!("../../templates/plain.ts"),
            Self::Http => include_str!("../../templates/http.ts"),
            Self::Shell => include_str!("../../templates/shell.ts"),
            Self::Hook => include_str!("../../templates/hook.ts"),
        }
    }

    fn next_step(self, name: &str) -> String {
        match self {
            Self::Plain => format!("Try it:  toolhost call {name} --name Ada"),
            Self::Http => format!("Try it:  toolhost call {name} --owner denoland --repo deno"),
            Self::Shell => format!("Try it:  toolhost call {name} --count 3"),
            Self::Hook => "Calls are refused until you accept the hook:  toolhost trust".into(),
        }
    }
}

/// Makes this folder a project, even inside another one.
pub fn init(global: &Global) -> anyhow::Result<()> {
    let root = global.root.clone().unwrap_or_else(|| ".".into());
    fs::create_dir_all(&root).with_context(|| format!("cannot make {}", root.display()))?;
    let project = find_project(Some(&root))?;
    if let Some(outer) = project.root().ancestors().find(|folder| folder.ends_with(".toolhost")).and_then(Path::parent)
    {
        return Err(Usage::new(format!("this folder is inside .toolhost; run `init` in {}", outer.display())).into());
    }
    let is_empty =
        !own_folders(&project, FileKind::Tool).any(|folder| folder.files().is_ok_and(|files| !files.is_empty()));
    let mut created = Vec::from_iter(is_empty.then(|| create(&project, "hello", Template::Plain)).transpose()?);
    for marker in [".toolhost", ".kition", ".opencode"].map(|name| project.root().join(name)) {
        if project.code_folders().iter().any(|folder| folder.path.starts_with(&marker) && folder.path.is_dir()) {
            created.extend(toolhost_typecheck::set_up_editor(&marker)?);
        }
    }
    let next = match is_empty {
        true => Template::Plain.next_step("hello"),
        false => "Editor types are up to date. See the tools:  toolhost list".into(),
    };
    report(&project, &created, &format!("{next}\nOffer the tools to a client:  toolhost install CLIENT"))
}

pub fn new(global: &Global, NewArgs { name, template }: NewArgs) -> anyhow::Result<()> {
    let name = name.strip_suffix(".ts").unwrap_or(&name);
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.starts_with('-') {
        let rule = format!("use up to {MAX_NAME_BYTES} letters, digits, `_` and `-`, as in `word_count`");
        return Err(Usage::new(format!("not every client accepts the name `{name}`; {rule}")).into());
    }
    let project = find_project(global.root.as_deref())?;
    let mut created = vec![create(&project, name, template)?];
    created.extend(toolhost_typecheck::set_up_editor(&project.root().join(".toolhost"))?);
    report(&project, &created, &template.next_step(name))
}

/// Finds the project. Ignores `--tools`, since new files go in the project's own folders.
fn find_project(root: Option<&Path>) -> anyhow::Result<Project> {
    let project = root.into_iter().fold(Host::builder(), HostBuilder::root).project().map_err(Usage::new)?;
    if project.home().starts_with(project.root()) {
        let everywhere = project.config_folder().join("tools");
        let remedy = format!("go to a project's folder, or put tools for every project in {}", everywhere.display());
        return Err(Usage::new(format!("{} cannot be a project; {remedy}", project.root().display())).into());
    }
    Ok(project)
}

fn own_folders(project: &Project, kind: FileKind) -> impl Iterator<Item = Folder> {
    project.code_folders().into_iter().filter(move |folder| folder.kind == kind && folder.scope == Scope::Project)
}

fn create(project: &Project, name: &str, template: Template) -> anyhow::Result<PathBuf> {
    let (kind, folder) = match template {
        Template::Hook => (FileKind::Hook, project.root().join(".toolhost/hooks")),
        _ => (FileKind::Tool, project.root().join(".toolhost/tools")),
    };
    // A file in another folder or with another extension would be shadowed rather than overwritten.
    let mut files = own_folders(project, kind).flat_map(|folder| folder.files().unwrap_or_default());
    if let Some(taken) = files.find(|file| file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(name))) {
        return Err(Usage::new(format!("{} exists; choose another name", project.display_path(&taken))).into());
    }
    let path = folder.join(format!("{name}.ts"));
    fs::create_dir_all(&folder)
        .and_then(|()| fs::File::create_new(&path)?.write_all(template.source().as_bytes()))
        .with_context(|| format!("cannot write {}", project.display_path(&path)))?;
    Ok(path)
}

fn report(project: &Project, created: &[PathBuf], next: &str) -> anyhow::Result<()> {
    for path in created {
        output::print(&format!("Created {}", project.display_path(path)))?;
    }
    output::tell(next);
    Ok(())
}
