// Runs dummy tools through the normal call path, so that V8 has compiled it before the first real call.

import { z } from "zod";
import { tool } from "./api/opencode.ts";
import { defineTool } from "./api/toolhost.ts";
import { call } from "./calls.ts";
import type { Entries } from "./formats/entry.ts";
import { ownExports } from "./formats/shapes.ts";
import { findTools } from "./formats/tools.ts";
import { setEntries } from "./loading.ts";

/** No real load or call has this id. */
const NO_ID = 0;
/** V8 starts to collect type feedback for a function only after several runs. */
const ROUNDS = 8;

export const SAMPLE = { text: "text", count: 2, flag: true, kind: "a", list: ["a"] };

export function sampleTools(): Entries {
  const fields = {
    text: z.string().min(1).max(9).describe("text"),
    count: z.number().int().positive().default(1),
    flag: z.boolean().optional(),
    kind: z.enum(["a", "b"]),
    list: z.array(z.string()),
  };
  const exports = {
    default: tool({ description: "", args: fields, execute: () => "" }),
    other: defineTool({ description: "", input: z.object(fields), output: z.object(fields), run: () => SAMPLE }),
  };
  return findTools(ownExports(exports), "sample");
}

/** Runs in the template, whose forks inherit V8's type feedback. A snapshot keeps only bytecode. */
export function warmUp(): void {
  for (let round = 0; round < ROUNDS; round++) {
    const entries = sampleTools();
    setEntries(NO_ID, entries);
    for (const name of entries.keys()) call(NO_ID, NO_ID, name, JSON.stringify(SAMPLE), 0, "{}", false);
  }
}
