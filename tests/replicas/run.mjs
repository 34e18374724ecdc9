// Two replicas behind nginx, each drained and restarted in turn while the official clients keep calling.
// No call may fail, and each must be in the audit output exactly once.
// Usage: node run.mjs TOOLHOST_BINARY
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../serve/official.mjs";

const TOOL = `import { defineTool, z } from "toolhost";
export default defineTool({
  description: "Echoes a number, slowly enough to be running when a replica is stopped",
  input: z.object({ n: z.number() }),
  run: ({ input }) => new Promise((resolve) => setTimeout(() => resolve(String(input.n)), 40)),
});`;

const toolhost = resolve(process.argv[2]);
const scratch = mkdtempSync(join(tmpdir(), "toolhost-replicas-"));
process.env.TOOLHOST_TOKEN = randomUUID();
const env = { PATH: `${process.env.PATH}:/usr/sbin`, HOME: join(scratch, "home"), TOOLHOST_TOKEN: process.env.TOOLHOST_TOKEN };
const settings = { cwd: join(scratch, "project"), env, stdio: ["ignore", "pipe", "inherit"] };
const children = [];
process.on("exit", () => {
  children.forEach((child) => child.kill());
  rmSync(scratch, { recursive: true, force: true });
});

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

async function until(what, check) {
  const deadline = Date.now() + 60_000;
  while (!(await check())) {
    assert(Date.now() < deadline, `never happened: ${what}`);
    await sleep(20);
  }
}

const isHealthy = (port) => () => fetch(`http://127.0.0.1:${port}/health`).then(({ ok }) => ok, () => false);
const audited = [];

async function startReplica(port) {
  const child = spawn(toolhost, ["serve", "--http", String(port), "--stateless", "--audit-stdout"], settings);
  children.push(child);
  const replica = { port, child, calls: 0 };
  createInterface({ input: child.stdout }).on("line", (line) => {
    audited.push(JSON.parse(line).input.n);
    replica.calls++;
  });
  await until("a replica is healthy", isHealthy(port));
  return replica;
}

async function stop({ child }) {
  child.kill("SIGTERM");
  assert.deepEqual(await once(child, "close"), [0, null]);
}

/** Starts nginx with the configuration from docs/replicas.md, so that the documented one is tested. */
async function startNginx(port, upstream) {
  const page = readFileSync(new URL("../../docs/replicas.md", import.meta.url), "utf8");
  const documented = /```nginx\n(.*?)```/s.exec(page)[1];
  const local = documented.replace("8080", `127.0.0.1:${port}`).replace(/replica-(\d):7373/g, (_, n) => `127.0.0.1:${upstream[n - 1]}`);
  const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`).join("");
  writeFileSync(join(scratch, "nginx.conf"), `daemon off; pid nginx.pid; events {} http { access_log off; ${paths} ${local} }`);
  children.push(spawn("nginx", ["-p", scratch, "-c", "nginx.conf", "-e", "nginx.log"], settings));
  await until("nginx answers", isHealthy(port));
}

mkdirSync(join(settings.cwd, ".toolhost/tools"), { recursive: true });
writeFileSync(join(settings.cwd, ".toolhost/tools/echo.ts"), TOOL);
execFileSync(toolhost, ["allow", "echo"], settings);
const [front, ...ports] = await freePorts(3);
const replicas = await Promise.all(ports.map(startReplica));
await startNginx(front, ports);

let [sent, isDone] = [0, false];
async function keepCalling(flavour) {
  const { client, call } = await connect(flavour, `http://127.0.0.1:${front}/mcp`);
  const worker = async () => {
    while (!isDone) {
      const n = sent++;
      assert.deepEqual((await call({ name: "echo", arguments: { n } })).content, [{ type: "text", text: String(n) }]);
    }
  };
  await Promise.all(Array.from({ length: 4 }, worker));
  await client.close();
}
const calling = Promise.all(["ts1", "ts2", "ts2-modern"].map(keepCalling));

const allAreBusy = () => until("both replicas take calls", () => replicas.every(({ calls }) => calls >= 100));
for (const index of [0, 1]) {
  await allAreBusy();
  await stop(replicas[index]);
  const before = sent;
  await until("the other replica carries on", () => sent >= before + 100);
  replicas[index] = await startReplica(ports[index]);
}
await allAreBusy();
isDone = true;
await calling;
await Promise.all(replicas.map(stop));

assert.deepEqual(audited.toSorted((a, b) => a - b), [...Array(sent).keys()]);
console.log(`${sent} calls across two restarts: none failed, and each ran once`);
process.exit(0);
