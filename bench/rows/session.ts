// What an agent's whole session costs: many tools, each used now and then.
import { Contender, type Name } from "../contenders.ts";
import { answer, type Files, INPUT, standardFiles, statefulFiles, toolFile } from "../files.ts";
import { inSession, type Row, type Sample, timeToList, timeWarmCalls, TOOLS_IN_USE } from "../row.ts";
import type { Client } from "../stdio.ts";

const SILENCE_MS = 500;
const MINUTE_MS = 60_000;
const STATEFUL = { files: statefulFiles(), count: 50, idleMs: SILENCE_MS };

const HEAVY_BODY = `let total = 0;
    for (let round = 0; round < 20; round++) {
      const rows = Array.from({ length: 50_000 }, (_, id) => ({ id, name: "row " + ((id * 7919) % 10_007) }));
      rows.sort((a, b) => (a.name < b.name ? -1 : a.name > b.name ? 1 : a.id - b.id));
      total += JSON.parse(JSON.stringify(rows)).length;
    }
    return String(total);`;

export const SESSION: Row[] = [
  {
    name: "cold-list",
    title: "First list, empty caches",
    unit: "ms",
    rounds: 7,
    ratio: { must: 1, goal: 2 },
    prepare: (name) => timeToList(name, statefulFiles(), 50, (contender) => contender.emptyCaches()),
  },
  {
    name: "first-use",
    title: "First use of 40 tools in a row, each",
    unit: "ms",
    rounds: 7,
    ratio: { must: 0.1, goal: 0.2 },
    prepare: (name) => inSession(name, STATEFUL, useTools),
  },
  {
    name: "second-use",
    title: "The same 40 again, each",
    unit: "µs",
    rounds: 7,
    ratio: { must: 0.7, goal: 1 },
    prepare: (name) =>
      inSession(name, STATEFUL, (client) => {
        useTools(client);
        return useTools(client);
      }),
  },
  {
    name: "memory-40",
    title: "Memory with those 40 in use",
    unit: "MB",
    rounds: 3,
    ratio: { must: 0.45, goal: 1 },
    prepare: (name) => memoryAfterUse(name, statefulFiles(), SILENCE_MS),
  },
  {
    name: "memory-later",
    title: "Memory a minute later, for tools that keep no state",
    unit: "MB",
    rounds: 1,
    ratio: { must: 1, goal: 2 },
    prepare: (name) => memoryAfterUse(name, standardFiles(), MINUTE_MS),
  },
  {
    name: "after-silence",
    title: "A call after half a second of silence",
    unit: "µs",
    rounds: 3,
    ratio: { must: 1, goal: 2 },
    prepare: (name) =>
      inSession(name, STATEFUL, async (client) => {
        const times: number[] = [];
        for (let call = 0; call < 8; call++) {
          times.push(client.timeCalls("tool_0", INPUT, answer(0), 1));
          await Bun.sleep(SILENCE_MS);
        }
        return times.slice(1).toSorted((a, b) => a - b)[3];
      }),
  },
  {
    name: "git-status",
    title: "A call that runs git status",
    unit: "ms",
    rounds: 5,
    ratio: { must: 0.4, goal: 0.7 },
    prepare(name, scale) {
      const body = `return execFileSync("git", ["status", "--short", "--untracked-files=no"], { encoding: "utf8" }) || "clean";`;
      const status = toolFile("status", { imports: `import { execFileSync } from "node:child_process";`, body });
      const contender = new Contender(name, { ...statefulFiles(), ...status });
      // Git rereads a file as new as its index, as it would not in a repository that has been in use.
      contender.run(["sh", "-c", "touch -t 202001010000 .opencode/tools/*"]);
      contender.run(["sh", "-c", "git init -q && git add .opencode && git -c user.name=a -c user.email=a@a.test commit -qm a"]);
      contender.setUp("allow", "status", "--run", "git");
      return timeWarmCalls(contender, { tool: "status", input: {}, expected: "clean", count: 60 * scale });
    },
  },
  {
    name: "heavy",
    title: "Heavy JavaScript: sorting and copying a million objects",
    unit: "ms",
    rounds: 3,
    prepare: (name) =>
      timeWarmCalls(new Contender(name, toolFile("heavy", { body: HEAVY_BODY })), {
        tool: "heavy",
        input: {},
        expected: "1000000",
        count: 1,
      }),
  },
];

/** Calls each tool in use once, and returns the mean milliseconds per call. */
function useTools(client: Client): number {
  let total = 0;
  for (let index = 0; index < TOOLS_IN_USE; index++) total += client.timeCalls(`tool_${index}`, INPUT, answer(index), 1);
  return total / TOOLS_IN_USE;
}

function memoryAfterUse(name: Name, files: Files, wait: number): Sample {
  return inSession(name, { ...STATEFUL, files }, async (client) => {
    useTools(client);
    await Bun.sleep(wait);
    return client.server.memory();
  });
}
