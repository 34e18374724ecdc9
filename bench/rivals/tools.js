// What one would write instead of using toolhost: import a folder of tool files and register them with the MCP SDK.
import { existsSync, readdirSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const hooks = existsSync(".toolhost/hooks/guard.ts") ? await import("./.toolhost/hooks/guard.ts") : undefined;
const tools = await Promise.all(
  readdirSync(".opencode/tools").map(async (file) => {
    const name = file.slice(0, -3);
    const { description, args, execute } = (await import(`./.opencode/tools/${file}`)).default;
    const hooked = async (input) => {
      const result = await execute(hooks.beforeTool(name, input) ?? input, {});
      return hooks.afterTool(name, input, result) ?? result;
    };
    return { name, description, inputSchema: z.object(args), run: hooks ? hooked : execute };
  }),
);

export function createServer() {
  const server = new McpServer({ name: "rival", version: "1.0.0" });
  for (const { name, description, inputSchema, run } of tools) {
    server.registerTool(name, { description, inputSchema }, async (input) => ({
      content: [{ type: "text", text: await run(input, {}) }],
    }));
  }
  return server;
}
