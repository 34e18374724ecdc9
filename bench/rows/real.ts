// The session rows, run on third-party tool files that toolhost was not tuned for. REAL_TOOLS names their project.
import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import type { Files } from "../files.ts";
import { expect } from "../messages.ts";
import { inSession, type Row, TOOLS_IN_USE } from "../row.ts";
import type { Client } from "../stdio.ts";

const SETTLE_MS = 500;
const project = process.env.REAL_TOOLS;

const ROWS: Row[] = [
  {
    name: "real-cold-list",
    title: "Real files: first list, empty caches",
    unit: "ms",
    rounds: 7,
    prepare: (name) =>
      inSession(name, { files: realFiles(), before: (contender) => contender.emptyCaches() }, (client) =>
        client.elapsed(),
      ),
  },
  {
    name: "real-list",
    title: "Real files: spawn to tools/list answered",
    unit: "ms",
    rounds: 11,
    prepare: (name) => inSession(name, { files: realFiles() }, (client) => client.elapsed()),
  },
  {
    name: "real-first-use",
    title: "Real files: first use of 40 tools in a row, each",
    unit: "ms",
    rounds: 7,
    prepare: (name) => inSession(name, { files: realFiles() }, useTools),
  },
  {
    name: "real-memory",
    title: "Real files: memory with those 40 in use",
    unit: "MB",
    rounds: 3,
    prepare: (name) =>
      inSession(name, { files: realFiles() }, async (client) => {
        await useTools(client);
        await Bun.sleep(SETTLE_MS);
        return client.server.memory();
      }),
  },
];

export const REAL: Row[] = project ? ROWS : [];

function realFiles(): Files {
  const folder = project!;
  const entries = readdirSync(join(folder, ".opencode"), { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return Object.fromEntries(paths.map((path) => [relative(folder, path), readFileSync(path, "utf8")]));
}

interface Listed {
  name: string;
  inputSchema: { required?: string[] };
}

/** Each call lacks a required argument. That loads the file and runs its schema, but none of its effects. */
async function useTools(client: Client): Promise<number> {
  const listed = client.exchange("tools/list", {}).replies[0].result?.tools as Listed[];
  const names = listed.filter((tool) => tool.inputSchema.required?.length).map((tool) => tool.name);
  await Bun.sleep(SETTLE_MS);
  let total = 0;
  for (const name of names.toSorted().slice(0, TOOLS_IN_USE)) {
    const { replies, milliseconds } = client.exchange("tools/call", { name, arguments: {} });
    expect(replies[0].result?.isError, true);
    total += milliseconds;
  }
  return total / Math.min(names.length, TOOLS_IN_USE);
}
