// What one would write instead of using toolhost: import a folder of tool files and register them with the MCP SDK.
import { existsSync, readdirSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const hooks = existsSync(".toolhost/hooks/guard.ts") ? await import("./.toolhost/hooks/guard.ts") : undefined;
const files = await Promise.all(
  readdirSync(".opencode/tools").map(async (file) => {
    const exported = Object.entries(await import(`./.opencode/tools/${file}`)).filter(([, tool]) => tool?.execute);
    return exported.map(([key, { description, args, execute }]) => {
      const name = file.slice(0, -3) + (key === "default" ? "" : `_${key}`);
      const hooked = async (input) => {
        const result = await execute(hooks.beforeTool(name, input) ?? input, {});
        return hooks.afterTool(name, input, result) ?? result;
      };
      return { name, description, inputSchema: z.object(args), run: hooks ? hooked : execute };
    });
  }),
);
const tools = files.flat();

export function createServer() {
  const server = new McpServer({ name: "rival", version: "1.0.0" });
  for (const { name, description, inputSchema, run } of tools) {
    server.registerTool(name, { description, inputSchema }, async (input) => ({
      content: [{ type: "text", text: await run(input, {}) }],
    }));
  }
  return server;
}
