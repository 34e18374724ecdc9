// Rows for serving over HTTP, and for passing calls on to a mounted server.
import { Contender } from "../contenders.ts";
import { wordCounter } from "../files.ts";
import { type Mode, timeHttpCalls } from "../http.ts";
import { type Row, timeWarmCalls } from "../row.ts";

function httpRow(name: string, mode: Mode, count: number): Row {
  return {
    name,
    title: `Cost per call over HTTP, 32 connections, ${mode}`,
    unit: "µs",
    rounds: 5,
    ratio: { must: 2 },
    prepare(name, scale) {
      const contender = new Contender(name);
      return () => timeHttpCalls(contender, mode, count * scale);
    },
  };
}

export const MCP: Row[] = [
  httpRow("http", "session", 10_000),
  httpRow("http-stateless", "stateless", 2000),
  {
    name: "mounted",
    title: "Added by mounting the Bun server, per call",
    unit: "µs",
    rounds: 5,
    limit: 200,
    prepare(name, scale) {
      if (name !== "toolhost") return undefined;
      const rival = new Contender("bun");
      const args = ["-c", 'cd "$0" && exec "$@"', rival.root, ...rival.stdioCommand()];
      const servers = { docs: { type: "stdio", command: "sh", args, unconfined: true } };
      const config = JSON.stringify({ servers, permissions: { tools: { "docs_*": "allow" } } });
      const host = new Contender(name, { ...wordCounter(1), ".toolhost/config.json": config });
      host.setUp("trust", "--yes");
      const direct = timeWarmCalls(rival, { count: 5000 * scale });
      const mounted = timeWarmCalls(host, { tool: "docs_tool_0", count: 5000 * scale });
      return async () => (await mounted()) - (await direct());
    },
  },
];
