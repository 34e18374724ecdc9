// Compares toolhost with Bun and Deno serving the same files through the MCP SDK. `make bench` runs this.
import { rmSync } from "node:fs";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { type Name, NAMES, scratch } from "./contenders.ts";
import type { Row, Sample } from "./row.ts";
import { CORE } from "./rows/core.ts";
import { MCP } from "./rows/mcp.ts";
import { PROGRAMS } from "./rows/programs.ts";
import { REAL } from "./rows/real.ts";
import { SERVERS } from "./rows/servers.ts";
import { SESSION } from "./rows/session.ts";
import { UNDO } from "./rows/undo.ts";
import { WIDE } from "./rows/wide.ts";

const GROUPS: Record<string, Row[]> = {
  core: CORE,
  session: SESSION,
  real: REAL,
  wide: WIDE,
  mcp: MCP,
  servers: SERVERS,
  programs: PROGRAMS,
  undo: UNDO,
};
const ROWS = Object.values(GROUPS).flat();
const USAGE = `Usage: make bench ARGS="[--quick] [--only NAME,...] [--keep] [ROW or GROUP]..."

  --quick   a third of the rounds, a quarter of the calls, and no Deno
  --only    which of ${NAMES.join(", ")} to run
  --keep    leave the scratch projects in place, for profiling

TOOLHOST_BIN names another binary to measure. REAL_TOOLS names a project whose .opencode files the "real" rows use.
${Object.entries(GROUPS)
  .map(([group, rows]) => `\n${group}:\n${rows.map((row) => `  ${row.name.padEnd(16)}${row.title}`).join("\n")}`)
  .join("\n")}`;

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    quick: { type: "boolean" },
    only: { type: "string" },
    keep: { type: "boolean" },
    help: { type: "boolean" },
  },
});
process.on("exit", () => (options.keep ? console.error(`Kept ${scratch}`) : rmSync(scratch, { recursive: true })));
process.on("SIGINT", () => process.exit(130));

const unknown = positionals.filter((name) => !GROUPS[name] && !ROWS.some((row) => row.name === name));
if (options.help || unknown.length > 0) {
  console.error(options.help ? USAGE : `No such row: ${unknown.join(", ")}\n\n${USAGE}`);
  process.exit(options.help ? 0 : 2);
}
const chosen = positionals.flatMap((name) => GROUPS[name] ?? ROWS.filter((row) => row.name === name));
const names = NAMES.filter((name) => options.only?.split(",").includes(name) ?? !(options.quick && name === "deno"));

/** Each contender's median. They take turns within a round, so that drift in the machine hits all alike. */
async function measure(row: Row): Promise<Map<Name, number>> {
  const runs: { name: Name; sample: Sample; values: number[] }[] = [];
  const blame = (name: Name) => (error: Error) => Promise.reject(new Error(`${name}: ${error.message}`));
  for (const name of names) {
    const sample = await row.prepare(name, options.quick ? 0.25 : 1);
    if (sample) runs.push({ name, sample, values: [] });
  }
  const rounds = options.quick ? Math.ceil(row.rounds / 3) | 1 : row.rounds;
  // The first round only fills the caches.
  for (let round = 0; round <= rounds; round++) {
    for (const { name, sample, values } of round % 2 ? runs.toReversed() : runs) {
      const value = await Promise.try(sample).catch(blame(name));
      if (round > 0) values.push(row.unit === "µs" ? value * 1000 : value);
    }
  }
  return new Map(runs.map(({ name, values }) => [name, values.toSorted((a, b) => a - b)[values.length >> 1]]));
}

function verdict({ limit, ratio, unit }: Row, ours = NaN, bun = NaN): string {
  if (limit !== undefined && !Number.isNaN(ours)) return `${ours <= limit ? "met" : "MISSED"}: ${limit} ${unit}`;
  if (!ratio || Number.isNaN(bun / ours)) return "";
  const { must, goal } = ratio;
  const judge = (what: string, target: number | undefined, missed: string) =>
    target === undefined ? [] : `${what} ${Number(target.toFixed(2))}x ${bun / ours >= target ? "met" : missed}`;
  return [judge("must", must, "MISSED"), judge("goal", goal, "missed")].flat().join(", ");
}

function printLine(title: string, figures: string[], note: string): void {
  console.log(`| ${title.padEnd(56)} | ${figures.map((figure) => figure.padStart(9)).join(" | ")} | ${note} |`);
}

console.log(`${cpus().length} x ${cpus()[0].model}, Bun ${Bun.version}. Medians; a ratio above 1 favours toolhost.\n`);
printLine("", ["toolhost", "Bun", "Deno", "vs Bun", "vs Deno"], "Target");
printLine("---", Array(5).fill("--:"), "---");
let failed = false;
for (const row of chosen.length > 0 ? chosen : ROWS) {
  try {
    const medians = await measure(row);
    const [ours, bun, deno] = NAMES.map((name) => medians.get(name));
    const figures = [ours, bun, deno].map((value) =>
      value ? `${value.toFixed(value < 100 ? (value < 10 ? 2 : 1) : 0)} ${row.unit}` : "",
    );
    const ratios = [bun, deno].map((theirs) => (ours && theirs ? `${(theirs / ours).toFixed(2)}x` : ""));
    printLine(row.title, [...figures, ...ratios], verdict(row, ours, bun));
  } catch (error) {
    failed = true;
    printLine(row.title, Array(5).fill(""), "FAILED");
    console.error(`${row.name}: ${(error as Error).message}`);
  }
}
process.exit(failed ? 1 : 0);
