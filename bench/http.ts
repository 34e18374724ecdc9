// An MCP client on raw keep-alive connections, so that it takes almost no CPU time from the server.
import { type Contender, HTTP_TOKEN } from "./contenders.ts";
import { answer, INPUT } from "./files.ts";
import { expect, INITIALIZE, message, textOf } from "./messages.ts";
import { Server } from "./server.ts";

/** With a session, as in protocol 2025-11-25, or without one, as in 2026-07-28. */
export type Mode = "session" | "stateless";

const CONNECTIONS = 32;
const HEADERS = {
  accept: "application/json, text/event-stream",
  authorization: `Bearer ${HTTP_TOKEN}`,
  "content-type": "application/json",
};
const META = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
  "io.modelcontextprotocol/clientInfo": INITIALIZE.clientInfo,
};

/** Milliseconds per call over `count` calls, after as many to warm up. */
export async function timeHttpCalls(contender: Contender, mode: Mode, count: number): Promise<number> {
  const port = freePort();
  const server = new Server(contender, contender.httpCommand(port, mode));
  try {
    await listening(server, port);
    const headers =
      mode === "session"
        ? await openSession(port)
        : { "mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "tool_0" };
    const head = Object.entries({ host: `127.0.0.1:${port}`, ...HEADERS, ...headers }).map((pair) => pair.join(": "));
    const params = { name: "tool_0", arguments: INPUT, _meta: mode === "stateless" ? META : undefined };
    const requests = Array.from({ length: 2 * count }, (_, index) => {
      const body = message(index + 2, "tools/call", params);
      return Buffer.from(["POST /mcp HTTP/1.1", ...head, `content-length: ${body.length}`, "", body].join("\r\n"));
    });
    await send(port, requests.slice(0, count));
    const start = performance.now();
    const responses = await send(port, requests.slice(count));
    const milliseconds = performance.now() - start;
    for (const response of responses) {
      expect(textOf(JSON.parse(/\{.*"jsonrpc".*\}/.exec(response)?.[0] ?? JSON.stringify(response))), answer(0));
    }
    return milliseconds / count;
  } finally {
    await server.stop();
  }
}

function freePort(): number {
  using listener = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  return listener.port;
}

async function listening(server: Server, port: number): Promise<void> {
  while (server.running) {
    const socket = await Bun.connect({ hostname: "127.0.0.1", port, socket: { data() {} } }).catch(() => undefined);
    if (socket) return void socket.end();
    await Bun.sleep(10);
  }
  throw server.failure("the server ended before it listened");
}

async function openSession(port: number): Promise<Record<string, string>> {
  const headers: Record<string, string> = { ...HEADERS };
  const post = (body: string) => fetch(`http://127.0.0.1:${port}/mcp`, { method: "POST", headers, body });
  const response = await post(message(1, "initialize", INITIALIZE));
  if (!response.ok) throw new Error(`initialize failed: ${response.status} ${await response.text()}`);
  await response.text();
  headers["mcp-protocol-version"] = INITIALIZE.protocolVersion;
  if (response.headers.has("mcp-session-id")) headers["mcp-session-id"] = response.headers.get("mcp-session-id")!;
  await post(message(undefined, "notifications/initialized"));
  return headers;
}

async function send(port: number, requests: Buffer[]): Promise<string[]> {
  const responses: string[] = [];
  let next = 0;
  const connection = async () => {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    let response = "";
    const proceed = (socket: Bun.Socket) => (next < requests.length ? void socket.write(requests[next++]) : resolve());
    const data = (socket: Bun.Socket, chunk: Buffer) => {
      response += chunk.toString("latin1");
      if (!isComplete(response)) return;
      responses.push(response);
      response = "";
      proceed(socket);
    };
    const close = () => reject(new Error(`the server closed a connection, after: ${responses.at(-1)}`));
    using _ = await Bun.connect({ hostname: "127.0.0.1", port, socket: { open: proceed, data, close } });
    await promise;
  };
  await Promise.all(Array.from({ length: CONNECTIONS }, connection));
  return responses;
}

function isComplete(response: string): boolean {
  const length = /content-length: (\d+)[^]*?\r\n\r\n/i.exec(response);
  if (!length) return response.endsWith("\r\n0\r\n\r\n");
  return response.length >= length.index + length[0].length + Number(length[1]);
}
