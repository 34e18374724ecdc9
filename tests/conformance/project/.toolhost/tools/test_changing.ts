import { readFileSync } from "node:fs";
import { defineTool } from "toolhost";

export default defineTool({ description: `Version ${readFileSync("state/tools.txt", "utf8")}`, run: () => "Hello" });
