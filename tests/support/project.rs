//! A project and a home folder that exist for one test.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_toolhost");

/// A tool file with no schema whose `run({ input, ctx })` has this body, after these imports.
pub fn tool(imports: &str, body: &str) -> String {
    format!(
        "import {{ defineTool, z }} from 'toolhost';\n{imports}\nexport default defineTool({{\n  description: 'A test',\n  \
         input: z.looseObject({{}}),\n  async run({{ input, ctx }}) {{\n    {body}\n  }},\n}});\n"
    )
}

/// A scratch project with its own home and temp folders, all removed on drop.
pub struct Project {
    _scratch: tempfile::TempDir,
    /// Holds `root`, `home` and `tmp`, and anything that a test puts outside all three.
    pub base: PathBuf,
    pub root: PathBuf,
    pub home: PathBuf,
    pub variables: Vec<(String, String)>,
}

impl Project {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        let (root, home) = (base.join("project"), base.join("home"));
        for folder in [&root, &home, &base.join("tmp")] {
            std::fs::create_dir(folder).unwrap();
        }
        Self { _scratch: scratch, base, root, home, variables: Vec::new() }
    }

    /// A project that starts as a copy of `folder`.
    pub fn copy_of(folder: &Path) -> Self {
        let project = Self::new();
        assert!(Command::new("cp").arg("-R").arg(folder.join(".")).arg(&project.root).status().unwrap().success());
        project
    }

    /// Sets a variable for every later command.
    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    /// `path` is relative to the root.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    /// Writes `.toolhost/tools/NAME.ts`; see [`tool`].
    pub fn tool(&self, name: &str, imports: &str, body: &str) -> &Self {
        self.write(format!(".toolhost/tools/{name}.ts"), tool(imports, body))
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// `program` in the root, with nothing of the real user's environment but its PATH.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", path)
            .env("HOME", &self.home)
            .env("TMPDIR", self.base.join("tmp"));
        command.envs(self.variables.iter().map(|(name, value)| (name, value))).stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        // Where nothing can be confined, a program needs the grant of full access.
        let is_unconfined = |arg: &str| cfg!(feature = "portable") && arg == "--run";
        command.args(args.iter().map(|arg| if is_unconfined(arg) { "--run-unconfined" } else { arg }));
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        self.command(args).output().unwrap().into()
    }

    pub fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Run {
        let mut child =
            self.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_ref()).ok();
        child.wait_with_output().unwrap().into()
    }

    pub fn call(&self, name: &str, arguments: Value) -> Run {
        self.run_with_input(&["call", name, "--json", "-"], arguments.to_string())
    }

    /// The file that calls are logged in. It need not exist yet.
    pub fn audit_file(&self) -> PathBuf {
        self.run(&["audit", "--path"]).ok().into()
    }

    /// Every line of the audit log, `started` ones too.
    pub fn audit(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.audit_file());
        text.unwrap_or_default().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Run {
    /// Standard output, trimmed, of a command that must have worked.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout.trim_end()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// The command must have exited with `code` and said `part` on standard error.
    #[track_caller]
    pub fn fails(&self, code: i32, part: &str) -> &Self {
        assert!(self.code == code && self.stderr.contains(part), "expected exit {code} and `{part}`: {self:#?}");
        self
    }
}
