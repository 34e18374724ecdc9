// Loads and calls dummy tools through the normal path, so that V8 has compiled it before the first real call.

import { core } from "ext:core/mod.js";
import { z } from "zod";
import { tool } from "./api/opencode.ts";
import { defineTool } from "./api/toolhost.ts";
import { call } from "./calls.ts";
import type { Exports } from "./formats/entry.ts";
import { forgetLoad, loadExports } from "./loading.ts";

/** No real load or call has this id. */
export const NO_ID = 0;
/** V8 starts to collect type feedback for a function only after about eight runs, so loads get that many, and calls more. */
const LOADS = 8;
const CALLS_PER_LOAD = 4;

const SAMPLE = { text: "text", count: 2, flag: true, kind: "a", list: ["a"] };
const SESSION = JSON.stringify({ id: "0", agent: "sample", client: "sample" });

/** More work that each fork would otherwise repeat. */
export const beforeForks: (() => void)[] = [];

function sampleExports(): Exports {
  const fields = {
    text: z.string().min(1).max(9).describe("text"),
    count: z.number().int().positive().min(1).max(9).default(1),
    flag: z.boolean().optional(),
    kind: z.enum(["a", "b"]),
    list: z.array(z.string()),
  };
  return {
    default: tool({ description: "", args: fields, execute: async () => "" }),
    other: defineTool({ description: "", input: z.object(fields), output: z.object(fields), run: () => SAMPLE }),
  };
}

export function runSampleTools(): void {
  const exports = sampleExports();
  forgetLoad(NO_ID);
  loadExports(NO_ID, async () => exports, { url: "", stem: "sample", kind: "tool", describe: true });
  for (let round = 0; round < CALLS_PER_LOAD; round++) {
    for (const name of Object.keys(exports)) call(NO_ID, NO_ID, name, JSON.stringify(SAMPLE), 0, SESSION, false);
    core.runMicrotasks();
  }
}

/** Runs in the template, whose forks inherit V8's type feedback. A snapshot keeps only bytecode. */
export function warmUp(): void {
  for (const step of beforeForks) step();
  for (let round = 0; round < LOADS; round++) runSampleTools();
}
