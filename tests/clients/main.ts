// Takes each real client through one conversation with toolhost. `make clients` runs this with no network but loopback.
// Usage: main.ts TOOLHOST_BINARY [CLIENT]...
import assert from "node:assert/strict";
import { once } from "node:events";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CLIENTS } from "./clients.ts";
import { type Model, type Turn, startModel } from "./model.ts";
import { Scratch } from "./scratch.ts";

const TOKEN = "token-of-the-scenario-0123456789";
/** Past the 60 seconds after which clients give up by default. */
const SLOW_SECONDS = 65;
const TIME_LIMIT_MS = 6 * 60 * 1000;

/** An MCP server with one tool, which is slow to start. */
const SERVER = `await new Promise((resolve) => setTimeout(resolve, 1500));
for await (const line of (await import("node:readline")).createInterface(process.stdin)) {
  const { id, method } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "up", version: "1" } },
    "tools/list": { tools: [{ name: "ping", description: "Part of the scenario", inputSchema: { type: "object" } }] },
  }[method];
  const error = result ? undefined : { code: -32601, message: "unknown method" };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result, error }));
}`;

function writeTool(scratch: Scratch, name: string, body: string, permissions: object = {}): void {
  scratch.write(
    `.toolhost/tools/${name}.ts`,
    `import { defineTool, z } from "toolhost";
    export default defineTool({
      description: "Part of the scenario",
      input: z.object({ who: z.string().optional(), anything: z.any().optional(), host: z.hostname().optional() }),
      permissions: ${JSON.stringify(permissions)},
      async run({ input, ctx }) { ${body} },
    });`,
  );
}

function setUp(scratch: Scratch, client: string): void {
  writeTool(scratch, "hello", "return `Hello, ${input.who}`;");
  writeTool(scratch, "token", "return `${process.env.API_TOKEN?.length} long, and ${process.env.UNSET_TOKEN}`;");
  writeTool(scratch, "slow", `await Bun.sleep(${SLOW_SECONDS * 1000}); return "slept";`);
  for (const name of ["wanted", "unwanted"]) {
    writeTool(scratch, name, `await ctx.vault.writeFile("${name}.md", ""); return "saved";`, { write: [`${name}.md`] });
  }
  scratch.run("toolhost", "allow", "hello");
  scratch.run("toolhost", "allow", "slow");
  scratch.run("toolhost", "allow", "token", "--env", "API_TOKEN", "--env", "UNSET_TOKEN");
  // opencode starts this server itself, and the other clients get it through us.
  scratch.write("up.mjs", SERVER);
  scratch.write("opencode.json", { mcp: { up: { type: "local", command: ["node", "up.mjs"] } } });
  scratch.run("toolhost", "install", client);
  scratch.run("toolhost", "trust", "--yes");
  scratch.env["API_TOKEN"] = TOKEN;
}

async function playScenario(scratch: Scratch, model: Model, questions: string[], passed: (step: string) => void): Promise<void> {
  let turn: Turn = await model.next();
  const call = async (name: string, input: object = {}): Promise<string> => {
    const [tool, ...copies] = turn.offered(name);
    assert(tool && copies.length === 0, `${name} is offered once, among ${turn.tools.map((offered) => offered.name).join(" ")}`);
    turn.answer({ ...tool, id: `call_${crypto.randomUUID().slice(0, 8)}`, input });
    turn = await model.next();
    return turn.lastResult;
  };

  assert.equal(turn.offered("ping").length, 1);
  passed("a slow server's tool is in the first list, once");
  assert.match(await call("hello", { who: "world" }), /Hello, world/);
  passed("first call");
  assert.match(await call("token"), new RegExp(`${TOKEN.length} long, and undefined.*UNSET_TOKEN`));
  passed("a granted variable arrives, and an unset one is named");

  assert.match(await call("wanted"), /saved/);
  assert(scratch.has("wanted.md") && questions.length === 1, `one question, not ${questions.length}`);
  passed("a question answered with yes");
  assert.doesNotMatch(await call("unwanted"), /saved|nobody|toolhost allow/);
  assert(!scratch.has("unwanted.md") && questions.at(1)?.includes("unwanted"));
  passed("a refusal");

  writeTool(scratch, "hello", "return `Goodbye, ${input.who}`;");
  writeTool(scratch, "added", 'return "newly added";');
  scratch.run("toolhost", "allow", "added");
  await sleep(3000);
  assert.match(await call("hello", { who: "again" }), /Goodbye, again/);
  passed("an edited tool");
  const isListed = turn.offered("added").length > 0;
  assert.match(await (isListed ? call("added") : call("toolhost_call", { name: "added" })), /newly added/);
  passed(`a new tool, ${isListed ? "listed" : "through toolhost_call"}`);

  assert.match(await call("slow"), /slept/);
  passed(`a silent call of ${SLOW_SECONDS} s`);
  turn.answer({ text: "Done." });
}

/** Tells whether the client passed. */
async function check(binary: string, client: string): Promise<boolean> {
  const start = CLIENTS[client];
  assert(start, `there is no client ${client}; choose from ${Object.keys(CLIENTS).join(", ")}`);
  const [scratch, ended] = [new Scratch(binary), new AbortController()];
  const model = await startModel(AbortSignal.any([ended.signal, AbortSignal.timeout(TIME_LIMIT_MS)]));
  const questions: string[] = [];
  const passed = (step: string): void => console.log(`ok    ${client}: ${step}`);
  try {
    setUp(scratch, client);
    passed("install");
    const child = start(scratch, model.url, (question) => {
      questions.push(question);
      return question.includes("unwanted") ? "deny" : "once";
    });
    const exited = once(child, "exit").finally(() => ended.abort(new Error("the client exited")));
    await playScenario(scratch, model, questions, passed);
    assert.deepEqual(await Promise.race([exited, sleep(60_000, "it did not exit", { ref: false })]), [0, null]);
  } catch (error) {
    console.log(`FAIL  ${client}: its output is in ${scratch.log}\n`, error);
    return false;
  } finally {
    scratch.stop();
    model.close();
  }
  scratch.remove();
  return true;
}

const [binary = "", ...chosen] = process.argv.slice(2);
const outcomes = await Promise.all((chosen.length > 0 ? chosen : Object.keys(CLIENTS)).map((client) => check(resolve(binary), client)));
process.exit(outcomes.every(Boolean) ? 0 : 1);
