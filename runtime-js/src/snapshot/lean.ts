// The lean snapshot. Running the usual path once here keeps its bytecode, so that no sandbox compiles it again.

import "../main.ts";
import "../node/sqlite.ts";
import { z } from "zod";
import { tool } from "../api/opencode.ts";
import { defineTool } from "../api/toolhost.ts";
import { Call } from "../context.ts";
import { findTools } from "../formats/tools.ts";
import { encodeResult } from "../results.ts";

// Generating a parser for each schema takes longer than hundreds of parses.
z.config({ jitless: true });

const fields = {
  text: z.string().min(1).max(9).describe("text"),
  count: z.number().int().positive().default(1),
  flag: z.boolean().optional(),
  kind: z.enum(["a", "b"]),
  list: z.array(z.string()),
};
const sample = { text: "text", count: 2, flag: true, kind: "a", list: ["a"] };
const exports = {
  default: tool({ description: "", args: fields, execute: () => "" }),
  other: defineTool({ description: "", input: z.object(fields), output: z.object(fields), run: () => sample }),
};
for (const entry of findTools(exports, "sample").values()) {
  void entry.input?.describe("input");
  void entry.input?.parse(sample);
  encodeResult(entry.run(sample, new Call(0, 0, "{}")));
}
