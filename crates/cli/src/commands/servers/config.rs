//! The `servers` of one `config.json`. An edit leaves all else as it was written.

use std::path::PathBuf;

use serde_json::Value;
use toolhost::manage::{Project, Scope};
use toolhost::text::parse_jsonc;

use crate::commands::install::edit;
use crate::config_file::ConfigFile;
use crate::exit::Usage;

pub struct Config {
    pub file: ConfigFile,
    text: String,
    /// The file, if there is none yet.
    new_file: Option<PathBuf>,
}

impl Config {
    pub fn read(project: &Project, scope: Scope) -> anyhow::Result<Self> {
        let path = match scope {
            Scope::User => project.config_folder().join("config.json"),
            Scope::Project if project.fell_back_to_home() => {
                return Err(Usage::new("this is not a project's folder; run this inside one, or give --global").into());
            }
            Scope::Project => project.root().join(".toolhost/config.json"),
        };
        let file = ConfigFile::new(project, &path, "Fix that first");
        if scope == Scope::Project {
            file.check_is_within(project.worktree())?;
        }
        Ok(Self { text: file.read()?, file, new_file: (!path.exists()).then_some(path) })
    }

    pub fn server(&self, name: &str) -> Result<Option<Value>, Usage> {
        let config: Value = parse_jsonc(&self.text).map_err(|error| self.file.unchanged(error))?;
        Ok(config["servers"].get(name).cloned())
    }

    /// Writes the file as it was read, but with these settings for the server, or without it.
    pub fn write_with(&self, name: &str, settings: Option<&Value>) -> anyhow::Result<()> {
        let text = edit::json_member(&self.text, &["servers"], name, settings);
        self.file.replace(&text.map_err(|error| self.file.unchanged(error))?)
    }

    /// Puts back what was read.
    pub fn restore(&self) -> anyhow::Result<()> {
        let Some(path) = &self.new_file else { return self.file.replace(&self.text) };
        std::fs::remove_file(path)?;
        // An empty `.toolhost` would make this folder a project.
        path.parent().map(std::fs::remove_dir);
        Ok(())
    }
}
