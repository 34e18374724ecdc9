// The lean snapshot. Running the usual path once here keeps its bytecode, so that no sandbox compiles it again.

import "../main.ts";
import "../node/sqlite.ts";
import { z } from "zod";
import { Call } from "../context.ts";
import { SAMPLE, sampleTools } from "../warm-up.ts";
import { encodeResult } from "../results.ts";

// Generating a parser for each schema takes longer than hundreds of parses.
z.config({ jitless: true });

for (const entry of sampleTools().values()) {
  void entry.input?.describe("input");
  void entry.input?.parse(SAMPLE);
  encodeResult(entry.run(SAMPLE, new Call(0, 0, "{}")));
}
