//! Each folder in `tests/cases` is a project, and its `transcript.txt` a shell session that must play out as written.
//!
//! `$ ` starts a command and `# ` a comment. The lines after a command are all that it prints, on either stream, with
//! `[..]` for any part of a line and `...` for any lines. `? N` is its exit code, if not 0.

use crate::support::{Project, Run, repository};

/// Plays a transcript, and describes the first command that differs.
pub fn play(project: &Project, transcript: &str) -> Result<(), String> {
    let text: String =
        transcript.lines().filter(|line| !line.starts_with("# ")).map(|line| format!("\n{line}")).collect();
    for step in text.split("\n$ ").skip(1) {
        let mut expected: Vec<&str> = step.trim_end().lines().collect();
        let command = expected.remove(0);
        let code = expected.pop_if(|last| last.starts_with("? ")).map_or(0, |line| line[2..].parse().unwrap());
        let run = Run::from(project.program("sh").arg("-c").arg(format!("exec 2>&1; {command}")).output().unwrap());
        let printed = run.stdout.replace(project.base.to_str().unwrap(), "");
        if run.code != code || !lines_match(&expected, &printed.trim_end().lines().collect::<Vec<_>>()) {
            return Err(format!(
                "$ {command}\n--- expected (exit {code})\n{}\n--- got (exit {})\n{printed}",
                expected.join("\n"),
                run.code
            ));
        }
    }
    Ok(())
}

fn lines_match(expected: &[&str], got: &[&str]) -> bool {
    match (expected, got) {
        (["...", rest @ ..], _) => (0..=got.len()).any(|skipped| lines_match(rest, &got[skipped..])),
        ([pattern, patterns @ ..], [line, lines @ ..]) => line_matches(pattern, line) && lines_match(patterns, lines),
        _ => expected.is_empty() && got.is_empty(),
    }
}

fn line_matches(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("[..]") else { return pattern == line };
    line.strip_prefix(start)
        .is_some_and(|line| (0..=line.len()).any(|at| line.get(at..).is_some_and(|end| line_matches(rest, end))))
}

#[test]
fn every_case_plays_out_as_written() {
    let cases: Vec<_> =
        repository().join("tests/cases").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!cases.is_empty());
    let failures = cases.iter().filter_map(|case| {
        let project = Project::copy_of(case);
        play(&project, &project.read("transcript.txt"))
            .err()
            .map(|difference| format!("{}\n{difference}", case.display()))
    });
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
