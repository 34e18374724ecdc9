// The loopback server that the `fetch` row calls. A process of its own, since the client blocks while it waits.
const server = Bun.serve({ hostname: "127.0.0.1", port: 0, routes: { "/": new Response("ok") } });
console.log(String(server.port));

// Standard input closes however the benchmark ends, so this process is never left behind.
void Bun.stdin.text().then(() => process.exit());
