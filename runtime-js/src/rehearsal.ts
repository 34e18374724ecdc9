// Runs a made-up tool through the usual path, so that a real one finds that code compiled.

import { z } from "zod";
import { tool } from "./api/opencode.ts";
import { defineTool } from "./api/toolhost.ts";
import { call } from "./calls.ts";
import type { Entries } from "./formats/entry.ts";
import { ownExports } from "./formats/shapes.ts";
import { findTools } from "./formats/tools.ts";
import { setEntries } from "./loading.ts";

/** No real load or call has this id. */
const NOBODY = 0;
/** V8 starts to remember the shapes that a function meets only after several runs. */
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

/** For a template, whose forks inherit what V8 has learned. A snapshot keeps only bytecode. */
export function rehearse(): void {
  for (let round = 0; round < ROUNDS; round++) {
    const entries = sampleTools();
    setEntries(NOBODY, entries);
    for (const name of entries.keys()) call(NOBODY, NOBODY, name, JSON.stringify(SAMPLE), 0, "{}", false);
  }
}
