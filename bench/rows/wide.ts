// Rows for varied workloads. On each, toolhost may take at most 1.5 times as long as Bun.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { Contender, type Name, PACKAGES } from "../contenders.ts";
import { type Files, standardFiles, toolFile } from "../files.ts";
import { expect } from "../messages.ts";
import { type Row, type Sample, timeOneShot, timeToList, timeWarmCalls } from "../row.ts";
import { Client } from "../stdio.ts";

const NOTES = 10_000;
const FETCHES = 100;

const HOOK = `export function beforeTool(name: string, args: { text?: string }) {
  if (args.text?.includes("forbidden")) return null;
}
export function afterTool(name: string, args: unknown, result: string) {
  return result.replace("words", "checked words");
}
`;

const VAULT_TOOL = `import { defineTool } from "toolhost";
import { z } from "zod";

export default defineTool({
  description: "Counts the notes that have a tag",
  input: z.object({}),
  async run({ ctx }) {
    let count = 0;
    for (const path of await ctx.vault.glob("notes/**/*.md")) {
      if ((await ctx.vault.readFile(path)).includes("#urgent")) count++;
    }
    return String(count);
  },
});
`;

/** Reads every note with `read`, which comes from `module`. */
function scanTool(module: string, read: string): Files {
  return toolFile("scan", {
    imports: `import { readdirSync } from "node:fs";\nimport { ${read} } from "${module}";`,
    body: `let count = 0;
    for (const path of readdirSync("notes", { recursive: true })) {
      if (path.endsWith(".md") && (await ${read}(\`notes/\${path}\`, "utf8")).includes("#urgent")) count++;
    }
    return String(count);`,
  });
}

function timeScan(name: Name, tool: Files): Sample {
  const notes = Array.from({ length: NOTES }, (_, index) => [
    `notes/${index % 100}/${index}.md`,
    `# Note ${index}\n\n${"Some words about nothing much. ".repeat(30)}${index % 10 ? "" : "#urgent"}\n`,
  ]);
  const contender = new Contender(name, { ...tool, ...Object.fromEntries(notes) });
  return timeWarmCalls(contender, { tool: "scan", input: {}, expected: String(NOTES / 10), count: 1 });
}

let mock: Promise<string> | undefined;

async function startMock(): Promise<string> {
  const child = Bun.spawn([process.execPath, join(import.meta.dir, "../mock.ts")], { stdin: "pipe" });
  const { value } = await child.stdout.getReader().read();
  return `127.0.0.1:${new TextDecoder().decode(value).trim()}`;
}

const rows: Omit<Row, "ratio">[] = [
  ...[10, 100, 1000].map((count): Row => ({
    name: `files-${count}`,
    title: `Spawn to tools/list, ${count} files`,
    unit: "ms",
    rounds: 7,
    prepare: (name) => timeToList(name, standardFiles(count), count),
  })),
  {
    name: "package",
    title: "One-shot call importing lodash",
    unit: "ms",
    rounds: 21,
    prepare(name) {
      const tool = { imports: `import _ from "lodash";`, body: `return _.kebabCase("Large Package");` };
      const contender = new Contender(name, toolFile("kebab", tool));
      cpSync(join(PACKAGES, "lodash"), join(contender.root, ".opencode/node_modules/lodash"), { recursive: true });
      return timeOneShot(contender, "kebab", {}, "large-package");
    },
  },
  {
    name: "hooks",
    title: "Cost per call with two hooks, 32 in flight",
    unit: "µs",
    rounds: 5,
    prepare(name, scale) {
      const contender = new Contender(name, { ...standardFiles(), ".toolhost/hooks/guard.ts": HOOK });
      const calls = { expected: "0: 4 checked words", count: 10_000 * scale, inFlight: 32 };
      return timeWarmCalls(contender.setUp("trust", "--yes"), calls);
    },
  },
  {
    name: "scan",
    title: "10,000 notes through node:fs, synchronous",
    unit: "ms",
    rounds: 5,
    prepare: (name) => timeScan(name, scanTool("node:fs", "readFileSync")),
  },
  {
    name: "vault",
    title: "10,000 notes through ctx.vault (rivals: fs/promises)",
    unit: "ms",
    rounds: 5,
    prepare: (name) =>
      timeScan(
        name,
        name === "toolhost" ? { ".toolhost/tools/scan.ts": VAULT_TOOL } : scanTool("node:fs/promises", "readFile"),
      ),
  },
  {
    name: "fetch",
    title: "100 parallel fetches",
    unit: "ms",
    rounds: 5,
    async prepare(name, scale) {
      const host = await (mock ??= startMock());
      const body = `const get = async () => (await fetch("http://${host}/")).text();
    return (await Promise.all(Array.from({ length: ${FETCHES} }, get))).join("");`;
      const contender = new Contender(name, toolFile("fan_out", { body })).setUp("allow", "fan_out", "--net", host);
      return timeWarmCalls(contender, {
        tool: "fan_out",
        input: {},
        expected: "ok".repeat(FETCHES),
        count: 20 * scale,
      });
    },
  },
  {
    name: "spawn",
    title: "A call that starts a program",
    unit: "ms",
    rounds: 5,
    prepare(name, scale) {
      const imports = `import { execFileSync } from "node:child_process";`;
      const body = `return execFileSync("basename", ["/a/name"], { encoding: "utf8" }).trim();`;
      const contender = new Contender(name, toolFile("start", { imports, body }));
      contender.setUp("allow", "start", "--run", "basename");
      return timeWarmCalls(contender, { tool: "start", input: {}, expected: "name", count: 50 * scale });
    },
  },
  {
    name: "big-result",
    title: "A 10 MB result (toolhost truncates, and saves it whole)",
    unit: "ms",
    rounds: 5,
    prepare(name) {
      const line = "0123456789".repeat(10).slice(1);
      const contender = new Contender(name, toolFile("flood", { body: `return "${line}\\n".repeat(100_000);` }));
      return () =>
        Client.session(contender, (client) => {
          client.call("flood");
          const start = performance.now();
          expect(client.call("flood").startsWith(line), true);
          return client.elapsed(start);
        });
    },
  },
];

export const WIDE = rows.map((row): Row => ({ ...row, ratio: { must: 1 / 1.5 } }));
