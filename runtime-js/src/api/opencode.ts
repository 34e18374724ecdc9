// What `import ... from "@opencode-ai/plugin"` gives. The types are in `types/opencode.d.ts`.

import { z } from "zod";
import { defineTool } from "./toolhost.ts";

export function tool<Definition extends object>(definition: Definition): Definition {
  return defineTool(definition);
}
tool.schema = z;
