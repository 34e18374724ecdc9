// Usage: http.js PORT session|stateless. Replies are plain JSON, the SDK's fastest setting.
import { createMcpHandler, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import { createServer } from "./tools.js";

async function oneSession() {
  const options = { sessionIdGenerator: () => crypto.randomUUID(), enableJsonResponse: true };
  const transport = new WebStandardStreamableHTTPServerTransport(options);
  await createServer().connect(transport);
  return { fetch: (request) => transport.handleRequest(request) };
}

const handler =
  process.argv[3] === "session" ? await oneSession() : createMcpHandler(createServer, { responseMode: "json" });
const address = { hostname: "127.0.0.1", port: Number(process.argv[2]) };
const fetch = (request) => handler.fetch(request);
if (globalThis.Bun) Bun.serve({ ...address, fetch });
else Deno.serve(address, fetch);
