// A server that speaks only 2026-07-28, on the official SDK: over HTTP on the port given, else over stdio.
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { acceptedContent, createMcpHandler, inputRequired, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const text = (words) => ({ content: [{ type: "text", text: words }] });
const port = Number(process.argv[2]);
let hasGrown = false;

function build() {
  const server = new McpServer({ name: "modern", version: "1" });
  const addGrown = () => server.registerTool("grown", {}, () => text("new"));
  server.registerTool("greet", {}, (ctx) => {
    const answer = acceptedContent(ctx.mcpReq.inputResponses, "who");
    const requestedSchema = { type: "object", properties: { name: { type: "string" } } };
    if (answer) return text(`hello ${answer.name}`);
    return inputRequired({ inputRequests: { who: inputRequired.elicit({ message: "Who?", requestedSchema }) } });
  });
  server.registerTool("grow", {}, () => {
    hasGrown = true;
    if (port) handler.notify.toolsChanged();
    else addGrown();
    return text("done");
  });
  if (hasGrown) addGrown();
  return server;
}

const handler = port && createMcpHandler(build, { legacy: "reject" });

async function respond(incoming, outgoing) {
  const { method, headers, url } = incoming;
  const body = method === "POST" ? Buffer.concat(await incoming.toArray()) : undefined;
  const response = await handler.fetch(new Request(`http://127.0.0.1:${port}${url}`, { method, headers, body }));
  outgoing.writeHead(response.status, Object.fromEntries(response.headers));
  Readable.from(response.body ?? []).pipe(outgoing);
}

if (port) createServer(respond).listen(port, "127.0.0.1");
else serveStdio(build, { legacy: "reject" });
