// What confinement costs a program, against the same program run by the same host with full access.
import { Contender } from "../contenders.ts";
import { type Files, toolFile } from "../files.ts";
import { type Row, type Sample, timeWarmCalls } from "../row.ts";

const OPENS = 20_000;

interface Job {
  command: string[];
  files?: Files;
  calls: number;
}

/** `compare` gets the milliseconds of one call, confined and then unconfined. */
function compareRuns(
  { command, files, calls }: Job,
  compare: (confined: number, unconfined: number) => number,
): Sample {
  const [program, ...args] = command;
  const imports = `import { execFileSync } from "node:child_process";`;
  const body = `execFileSync(${JSON.stringify(program)}, ${JSON.stringify(args)}); return "done";`;
  const [confined, unconfined] = ["--run", "--run-unconfined"].map((flag) => {
    const contender = new Contender("toolhost", { ...files, ...toolFile("job", { imports, body }) });
    contender.setUp("allow", "job", flag, program);
    return timeWarmCalls(contender, { tool: "job", input: {}, expected: "done", count: calls });
  });
  return async () => compare(await confined(), await unconfined());
}

const ratio = (confined: number, unconfined: number): number => confined / unconfined;

const rows: Row[] = [
  {
    name: "confined-start",
    title: "Starting a confined program, over an unconfined one",
    unit: "ms",
    rounds: 5,
    limit: 1.5,
    prepare: (_, scale) => compareRuns({ command: ["true"], calls: 100 * scale }, (ours, plain) => ours - plain),
  },
  {
    name: "confined-open",
    title: "Added to each open of a confined program",
    unit: "µs",
    rounds: 5,
    limit: 25,
    prepare() {
      const command = ["cat", ...Array<string>(OPENS).fill("src/empty.txt")];
      const files = { "src/empty.txt": "" };
      return compareRuns({ command, files, calls: 2 }, (ours, plain) => (ours - plain) / OPENS);
    },
  },
  {
    name: "confined-compiler",
    title: "g++ -c, confined over unconfined",
    unit: "x",
    rounds: 5,
    limit: 1.15,
    prepare() {
      const files = { "main.cc": `#include <iostream>\n#include <map>\nint main() { std::cout << std::map<int, int>()[0]; }\n` };
      return compareRuns({ command: ["g++", "-c", "main.cc", "-o", "/dev/null"], files, calls: 2 }, ratio);
    },
  },
  {
    name: "confined-tests",
    title: "node --test, confined over unconfined",
    unit: "x",
    rounds: 5,
    limit: 1.15,
    prepare() {
      const test = `import { test } from "node:test";\ntest("passes", () => {});\n`;
      const files = Object.fromEntries(Array.from({ length: 8 }, (_, index) => [`test/${index}.test.mjs`, test]));
      return compareRuns({ command: ["node", "--test"], files, calls: 2 }, ratio);
    },
  },
];

export const PROGRAMS = rows.map(
  (row): Row => ({ ...row, prepare: (name, scale) => (name === "toolhost" ? row.prepare(name, scale) : undefined) }),
);
