import { $ } from "bun";
import { defineTool, z } from "toolhost";

const MAX_FILES = 10;

export default defineTool({
  description: "Summarises the repository: its branch, uncommitted changes, recent commits and the files that they changed most",
  annotations: { readOnlyHint: true },
  permissions: { run: ["git"] },
  input: z.object({
    commits: z.int().min(1).max(200).default(10).describe("How many recent commits to look at"),
    path: z.string().default(".").describe("Only this file or folder"),
  }),
  async run({ input }) {
    // `$` passes each value as one argument, and after `--` a path cannot be taken for an option.
    const git = (...words: string[]) => $`git --no-optional-locks -c core.quotePath=false ${words} -- ${input.path}`.text();
    const [branch = "", ...uncommitted] = (await git("status", "--short", "--branch")).trimEnd().split("\n");
    const hasCommits = !branch.startsWith("## No commits yet");
    const log = hasCommits ? await git("log", `-${input.commits}`, "--numstat", "--format=%x00%h%n%as%n%s") : "";

    const linesChanged = new Map<string, number>();
    const commits = log.split("\0").slice(1).map((entry) => {
      const [id, date, subject, ...files] = entry.split("\n");
      for (const [added, removed, file] of files.map((line) => line.split("\t"))) {
        // A binary file has "-" for its counts.
        if (file) linesChanged.set(file, (linesChanged.get(file) ?? 0) + (Number(added) + Number(removed) || 0));
      }
      return { id, date, subject };
    });
    const mostChanged = [...linesChanged].sort(([, a], [, b]) => b - a).slice(0, MAX_FILES);
    return { branch: branch.slice(3), uncommitted, commits, mostChanged: mostChanged.map(([file, lines]) => ({ file, lines })) };
  },
});
