// The lean snapshot. Running the usual path once here keeps its bytecode, so that no sandbox compiles it again.

import "../main.ts";
import "../node/sqlite.ts";
import { z } from "zod";
import { forgetLoad } from "../loading.ts";
import { NO_ID, runSampleTools } from "../warm-up.ts";
import { precompile } from "./precompile.ts";

// Generating a parser for each schema takes longer than hundreds of parses.
z.config({ jitless: true });

runSampleTools();
forgetLoad(NO_ID);
precompile(Reflect.get(globalThis, "bootstrap").mainRuntime);
// Every sandbox adds listeners as it boots.
new EventTarget().addEventListener("error", () => {});
