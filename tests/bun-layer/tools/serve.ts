// Cases for Bun's HTTP server, which must give the same results under toolhost and Bun.
import { once } from "node:events";
import { cases, thrown } from "../cases.ts";

const here = { hostname: "127.0.0.1", port: 0 };

async function ask(server: { url: URL }, path: string, init?: RequestInit): Promise<unknown[]> {
  const response = await fetch(new URL(path, server.url), init);
  return [response.status, await response.text()];
}

export default cases({
  async "requests and responses"(folder) {
    using server = Bun.serve({
      ...here,
      async fetch(request, { port }) {
        const { pathname, search } = new URL(request.url);
        if (pathname === "/file") return new Response(Bun.file(`${folder}/a.txt`));
        if (pathname === "/throw") throw new Error("broken");
        return Response.json([request.method, search, await request.text(), port === server.port, server.requestIP(request)?.address]);
      },
      error: (error) => new Response(error.message, { status: 502 }),
    });
    return [await ask(server, "/?a=1", { method: "POST", body: "中文" }), await ask(server, "/file"), await ask(server, "/throw")];
  },
  async routes() {
    using server = Bun.serve({
      ...here,
      routes: {
        "/users/*": new Response("any", { status: 202 }),
        "/users/:id": (request) => Response.json(request.params),
        "/users/me": { POST: () => new Response("posted") },
      },
    });
    const paths = ["/users/a%20b+c", "/users/me", "/users/a/b", "/users/a/b", "/users", "/other"];
    return [...(await Promise.all(paths.map((path) => ask(server, path)))), await ask(server, "/users/me", { method: "POST" })];
  },
  async "reload and stop"() {
    const server = Bun.serve({ ...here, fetch: () => new Response("old") });
    const taken = await thrown(() => Bun.serve({ ...here, port: server.port, fetch: () => new Response() }), "code");
    server.reload({ fetch: () => new Response("new") });
    const { url } = server;
    const answer = await ask(server, "/");
    await server.stop(true);
    return [taken, answer, await ask({ url }, "/").catch(() => "closed")];
  },
  async websockets() {
    using server = Bun.serve<{ name: string }>({
      ...here,
      fetch: (request, self) => (self.upgrade(request, { data: { name: "first" } }) ? undefined : new Response("plain")),
      websocket: {
        open: (socket) => socket.subscribe("all"),
        message: (socket, message) => server.publish("all", `${socket.data.name}: ${message}`),
      },
    });
    const client = new WebSocket(server.url.href.replace("http", "ws"));
    await once(client, "open");
    client.send("hello");
    const [{ data }] = await once(client, "message");
    return [data, await ask(server, "/")];
  },
});
