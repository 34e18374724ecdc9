// The rival server over stdio.
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { createServer } from "./tools.js";

await createServer().connect(new StdioServerTransport());
