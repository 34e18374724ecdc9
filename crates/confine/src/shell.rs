//! What a shell line runs and redirects.
//!
//! The real shell runs the line, so this reading only chooses what to ask for. Where it errs, the kernel still holds
//! the line to the tool's grants.

use std::path::PathBuf;

use deno_task_shell::parser::{
    self, Command, CommandInner, EnvVar, IoFile, PipelineInner, Redirect, RedirectOp, Sequence, SequentialList,
    SimpleCommand, Word, WordPart,
};

/// The parser recurses once for each of `(`, `|` and `&`.
const MAX_OPERATORS: usize = 128;
/// The parser can read a substitution three times over, so its work is up to length × 3^substitutions.
const MAX_WORK: usize = 256 * 1024;

const HARMLESS_BUILTINS: &str = ": [ cd echo exit false printf pwd set test true type unset wait";
/// These run other text, or change what later words mean.
const OPAQUE_BUILTINS: &str = ". alias bg bind builtin caller command compgen coproc declare enable eval exec fc fg \
    function getopts hash history let local mapfile popd pushd read readarray readonly select shopt source time trap \
    typeset";
const HARMLESS_FILES: [&str; 5] = ["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/zero"];

/// One thing that a line does. `folder` and paths are relative to where the line starts.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Run { program: String, folder: PathBuf },
    Read(PathBuf),
    Write(PathBuf),
}

/// The programs that a shell line runs, in order and once each, or `None` if the line cannot be understood.
pub fn programs_in(line: &str) -> Option<Vec<String>> {
    let mut programs = Vec::new();
    for effect in effects(line, &[("HOME".into(), "~".into())])? {
        if let Effect::Run { program, folder } = effect {
            let program = if program.contains('/') { folder.join(program).to_str()?.to_owned() } else { program };
            if !programs.contains(&program) {
                programs.push(program);
            }
        }
    }
    Some(programs)
}

/// What `line` does when started with `env`, or `None` if that cannot be told.
pub(crate) fn effects(line: &str, env: &[(String, String)]) -> Option<Vec<Effect>> {
    if line.trim().is_empty() {
        return Some(Vec::new());
    }
    let list = parser::parse(&simplify(line)?).ok()?;
    let mut reader = Reader { env, assigned: Vec::new(), folder: Some(PathBuf::new()), effects: Vec::new() };
    reader.list(&list)?;
    Some(reader.effects)
}

/// Rewrites a line into what the parser reads well and quickly, or refuses it.
fn simplify(line: &str) -> Option<String> {
    let substitutions = line.matches("$(").count() + line.matches('`').count().div_ceil(2);
    let work = 3usize.checked_pow(substitutions.try_into().ok()?)?.checked_mul(line.len())?;
    if work > MAX_WORK || line.matches(['(', '|', '&']).count() > MAX_OPERATORS {
        return None;
    }
    // The parser reads these otherwise than a shell does.
    if ["$((", "$[", "\\\\$", "\\\\`", "\\\\\"", "\r"].iter().any(|text| line.contains(text)) {
        return None;
    }
    let mut pieces = line.split("${");
    let mut simple = pieces.next()?.to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').filter(|(name, _)| is_variable_name(name))?;
        simple.extend(["$", name, "\"\"", rest]);
    }
    // It takes one redirect a command, and these have no effect.
    for redirect in [" 2>&1", " 2>/dev/null", " 2> /dev/null", " </dev/null", " < /dev/null"] {
        simple = simple.replace(redirect, " ");
    }
    // It would expand `{1..999999}`. To us a brace is as unknown as a glob.
    Some(simple.replace(['{', '}'], "*"))
}

fn is_variable_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

struct Reader<'a> {
    env: &'a [(String, String)],
    /// Variables that the line sets, whose values we do not follow.
    assigned: Vec<String>,
    /// Unknown after a `cd` to a computed place.
    folder: Option<PathBuf>,
    effects: Vec<Effect>,
}

impl Reader<'_> {
    fn list(&mut self, list: &SequentialList) -> Option<()> {
        list.items.iter().try_for_each(|item| self.sequence(&item.sequence))
    }

    fn subshell(&mut self, list: &SequentialList) -> Option<()> {
        let folder = self.folder.clone();
        self.list(list)?;
        self.folder = folder;
        Some(())
    }

    fn sequence(&mut self, sequence: &Sequence) -> Option<()> {
        match sequence {
            Sequence::ShellVar(variable) => self.assignment(variable),
            Sequence::Pipeline(pipeline) => self.pipeline(&pipeline.inner),
            Sequence::BooleanList(list) => self.sequence(&list.current).and_then(|()| self.sequence(&list.next)),
        }
    }

    fn pipeline(&mut self, pipeline: &PipelineInner) -> Option<()> {
        match pipeline {
            PipelineInner::Command(command) => self.command(command),
            PipelineInner::PipeSequence(pipe) => self.command(&pipe.current).and_then(|()| self.pipeline(&pipe.next)),
        }
    }

    fn command(&mut self, command: &Command) -> Option<()> {
        match &command.inner {
            CommandInner::Simple(simple) => self.simple(simple)?,
            CommandInner::Subshell(list) => self.subshell(list)?,
        }
        command.redirect.iter().try_for_each(|redirect| self.redirect(redirect))
    }

    fn assignment(&mut self, variable: &EnvVar) -> Option<()> {
        self.substitutions(variable.value.parts())?;
        self.assign(&variable.name)
    }

    fn assign(&mut self, name: &str) -> Option<()> {
        self.assigned.push(name.to_owned());
        (name != "PATH").then_some(())
    }

    fn simple(&mut self, command: &SimpleCommand) -> Option<()> {
        command.env_vars.iter().try_for_each(|variable| self.assignment(variable))?;
        command.args.iter().try_for_each(|word| self.substitutions(word.parts()))?;
        let (name, args) = command.args.split_first()?;
        let first = args.first().map(|word| self.literal(word.parts()));
        match self.literal(name.parts())?.as_str() {
            "cd" => self.folder = first.flatten().filter(|to| !to.starts_with('-')).and_then(|to| self.path(&to)),
            "export" => args.iter().try_for_each(|word| self.export(word))?,
            "command" if first.flatten().as_deref() == Some("-v") => {}
            name if is_among(HARMLESS_BUILTINS, name) => {}
            name if is_among(OPAQUE_BUILTINS, name) => return None,
            name => {
                let is_relative = name.contains('/') && !name.starts_with('/');
                let folder = if is_relative { self.folder.clone()? } else { self.folder.clone().unwrap_or_default() };
                self.effects.push(Effect::Run { program: name.to_owned(), folder });
            }
        }
        Some(())
    }

    fn export(&mut self, word: &Word) -> Option<()> {
        let WordPart::Text(text) = word.parts().first()? else { return None };
        self.assign(text.split('=').next().filter(|name| is_variable_name(name))?)
    }

    fn redirect(&mut self, redirect: &Redirect) -> Option<()> {
        let IoFile::Word(word) = &redirect.io_file else { return Some(()) };
        let file = self.literal(word.parts())?;
        if !HARMLESS_FILES.contains(&file.as_str()) {
            let path = self.path(&file)?;
            self.effects.push(match redirect.op {
                RedirectOp::Input(_) => Effect::Read(path),
                RedirectOp::Output(_) => Effect::Write(path),
            });
        }
        Some(())
    }

    fn path(&self, text: &str) -> Option<PathBuf> {
        if text.starts_with('/') { Some(text.into()) } else { Some(self.folder.as_ref()?.join(text)) }
    }

    fn substitutions(&mut self, parts: &[WordPart]) -> Option<()> {
        parts.iter().try_for_each(|part| match part {
            WordPart::Command(list) => self.subshell(list),
            WordPart::Quoted(parts) => self.substitutions(parts),
            WordPart::Brace(_) => None,
            WordPart::Text(_) | WordPart::Variable(_) | WordPart::Tilde => Some(()),
        })
    }

    /// The one word that `parts` expand to, if that can be known.
    fn literal(&self, parts: &[WordPart]) -> Option<String> {
        let word = self.expand(parts, false)?;
        (!word.is_empty() && (word == "[" || !word.contains(['*', '?', '[', '\\', '$']))).then_some(word)
    }

    fn expand(&self, parts: &[WordPart], quoted: bool) -> Option<String> {
        let variable = |name: &str| {
            let (_, value) = self.env.iter().rfind(|(known, _)| known == name)?;
            (name != "PWD" && !self.assigned.iter().any(|assigned| assigned == name)).then(|| value.clone())
        };
        let expand = |part: &WordPart| match part {
            WordPart::Text(text) => Some(text.clone()),
            WordPart::Quoted(parts) => self.expand(parts, true),
            WordPart::Tilde if quoted => Some("~".into()),
            WordPart::Tilde => variable("HOME"),
            WordPart::Variable(name) => variable(name).filter(|value| quoted || !value.contains(char::is_whitespace)),
            WordPart::Command(_) | WordPart::Brace(_) => None,
        };
        parts.iter().map(expand).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn finds_each_program() {
        for (line, programs) in [
            ("git log --format='%h {x}' | head -3 && git status", "git head"),
            ("echo \"on $(git branch) at `date`\"; pwd", "git date"),
            ("A=$(id -u) make >/dev/null 2>&1 || true", "id make"),
            ("cd sub && ./build.sh; (cd x; ls) & wait", "sub/./build.sh ls"),
            ("command -v rg && echo ${HOME} {1..999999}", ""),
            ("export CI=1; ~/bin/x", "~/bin/x"),
            ("", ""),
        ] {
            assert_eq!(programs_in(line).map(|found| found.join(" ")).as_deref(), Some(programs), "{line}");
        }
    }

    #[test]
    fn gives_up_on_what_it_cannot_know() {
        let deep = "(".repeat(100_000);
        let nested = format!("{}x{}", "a >$(".repeat(30), ")".repeat(30));
        for line in [
            "$X arg",
            "eval ls",
            "PATH=. git",
            "export PATH=.; git",
            "g*t status",
            "{ ls; }",
            "for f in *; do ls; done",
            "echo ${X:-$(ls)}",
            "echo hi > $(date)",
            "cd $(mktemp -d) && ./x",
            &deep,
            &nested,
        ] {
            assert_eq!(programs_in(line), None, "{line:.40}");
        }
    }

    #[test]
    fn reads_the_deepest_line_that_it_accepts() {
        let line = format!("{}ls{}", "( ".repeat(MAX_OPERATORS), " )".repeat(MAX_OPERATORS));
        assert_eq!(programs_in(&line).unwrap(), ["ls"]);
    }

    #[test]
    fn follows_redirects_through_cd() {
        let env = [("OUT".to_owned(), "/o ut".to_owned())];
        let found = effects("cd a; echo hi > b; (cd c); true < d; echo >> \"$OUT/e\"", &env).unwrap();
        assert_eq!(found, [Effect::Write("a/b".into()), Effect::Read("a/d".into()), Effect::Write("/o ut/e".into())]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn fuzz_lines_never_hide_a_leading_program(
            tail in r#"(ls|cd|echo|A=|export|\$\(|\$\{|2>&1|[ ;&|<>(){}$`'"\\~#\n*.,/1é]){0,40}"#
        ) {
            if let Some(programs) = programs_in(&format!("marker; {tail}")) {
                prop_assert_eq!(&programs[0], "marker");
            }
        }
    }
}
