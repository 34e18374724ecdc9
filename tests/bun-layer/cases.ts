// Turns a table of cases into a tool that reports what each one gave.

import fs from "node:fs";
import path from "node:path";

/** Gets a fresh folder holding a.txt, b.txt, .hidden.txt, sub/c.txt and an empty sub/deep. */
export type Case = (folder: string) => unknown;

/** What `action` throws, reduced to the named properties. */
export async function thrown(action: () => unknown, ...properties: string[]): Promise<unknown> {
  try {
    await action();
  } catch (error) {
    return properties.map((name) => String(Reflect.get(error as object, name)));
  }
  return "nothing was thrown";
}

function prepare(parent: string): string {
  fs.mkdirSync(parent, { recursive: true });
  const folder = fs.mkdtempSync(path.join(parent, "case"));
  fs.mkdirSync(path.join(folder, "sub/deep"), { recursive: true });
  for (const name of ["a.txt", "b.txt", ".hidden.txt", "sub/c.txt"]) {
    fs.writeFileSync(path.join(folder, name), `in ${name}\n`);
  }
  return folder;
}

export function cases(table: Record<string, Case>) {
  return {
    description: "Reports what each case gives",
    args: {},
    async execute(_: unknown, context: { directory: string }): Promise<string> {
      const report: Record<string, unknown> = {};
      for (const [name, run] of Object.entries(table)) {
        const folder = prepare(path.join(context.directory, "scratch"));
        try {
          report[name] = JSON.parse(JSON.stringify((await run(folder)) ?? null).replaceAll(folder, "FOLDER"));
        } catch (error) {
          report[name] = { unexpected: String(error) };
        }
      }
      return JSON.stringify(report);
    },
  };
}
