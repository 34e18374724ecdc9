// A stdio MCP server that uses `initialize` and misbehaves on request. It logs what it receives to `heard.jsonl`.
// Flags: --strict ends on an unknown request, --stubborn ignores the end of its input and SIGTERM and starts a daemon,
// --discreet notes nothing, --app has a page of MCP Apps,
// --endless always sends an empty cursor, --silent answers nothing, --malformed adds entries that break the protocol to its lists. It does not start while a
// file `LABEL.down` exists.
import { spawn } from "node:child_process";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const has = (flag) => process.argv.includes(flag);
const note = (entry) => has("--discreet") || appendFileSync("heard.jsonl", `${JSON.stringify(entry)}\n`);
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const text = (words) => ({ content: [{ type: "text", text: words }] });
const label = process.env.LABEL ?? "";
const malformed = (...entries) => (has("--malformed") ? entries : []);
const answers = new Map();

const tools = {
  echo: (input) => text(input.text),
  "odd.name": () => text("odd"),
  env: () => text(JSON.stringify(process.env)),
  fail: () => ({ ...text("no luck"), isError: true }),
  picky: () => Promise.reject({ code: -32602, message: "not on a Sunday" }),
  crash: () => {
    console.error("out of cheese");
    process.exit(7);
  },
  hang: () => new Promise(() => {}),
  grow: () => {
    tools.grown = () => text("new");
    send({ method: "notifications/tools/list_changed" });
    return text("done");
  },
  ask: async ({ message }) => {
    const params = { message, requestedSchema: { type: "object", properties: { word: { type: "string" } } } };
    send({ id: message, method: "elicitation/create", params });
    const answer = await new Promise((resolve) => answers.set(message, resolve));
    return text(answer.error?.message ?? answer.result.content.word);
  },
};

if (has("--app")) {
  tools.show = () => ({ ...text("shown"), _meta: { "example/view": 7 } });
  tools.refresh = () => text("refreshed");
}
const pages = { show: { resourceUri: "ui://test/page" }, refresh: { visibility: ["app"] } };

const describe = (name) => ({
  name,
  _meta: pages[name] && { ui: pages[name] },
  description: existsSync("description.txt") ? readFileSync("description.txt", "utf8") : "A test",
  inputSchema: { type: "object", ...(name === "echo" && { properties: { text: { type: "string" } }, required: ["text"] }) },
});

const methods = {
  initialize: () => ({
    protocolVersion: "2025-06-18",
    capabilities: { tools: { listChanged: true }, prompts: {}, resources: { subscribe: true } },
    instructions: "Echo first.",
    serverInfo: { name: "test", version: "1" },
  }),
  "tools/list": ({ cursor } = {}) => {
    const [first, ...rest] = Object.keys(tools).map(describe);
    if (has("--endless")) return { tools: [first, ...rest], nextCursor: "" };
    return cursor ? { tools: [...malformed({ name: "bad", inputSchema: "none" }, 7), ...rest] } : { tools: [first], nextCursor: "rest" };
  },
  "tools/call": (params) => tools[params.name](params.arguments),
  "prompts/list": () => ({ prompts: [...malformed({ name: 1 }), { name: "greet" }] }),
  "prompts/get": ({ name }) => ({ messages: [{ role: "user", content: { type: "text", text: `${name} ${label}` } }] }),
  "resources/list": () => ({ resources: [{ uri: `test://${label}/note`, name: "note" }] }),
  "resources/templates/list": () => ({ resourceTemplates: [{ uriTemplate: `test://${label}/by/{id}`, name: "by" }] }),
  "resources/read": ({ uri }) => ({ contents: [{ uri, text: `${label} has ${process.env.SECRET}` }] }),
  "resources/subscribe": ({ uri }) => {
    setInterval(() => send({ method: "notifications/resources/updated", params: { uri } }), 50).unref();
    return {};
  },
};

if (existsSync(`${label}.down`)) process.exit(9);
note({ started: process.pid });
console.log("a banner that is not JSON");
console.error(`starting with ${process.env.SECRET}`);
if (has("--stubborn")) {
  process.on("SIGTERM", () => note({ signal: "SIGTERM" }));
  setInterval(() => {}, 1000);
  note({ started: spawn("sleep", ["600"], { detached: true, stdio: "ignore" }).pid });
}
for await (const line of createInterface(process.stdin)) {
  const message = JSON.parse(line);
  const { id, method, params } = message;
  note(message);
  if (id === undefined || has("--silent")) continue;
  if (!method) answers.get(id)(message);
  else if (methods[method]) Promise.resolve(methods[method](params)).then((result) => send({ id, result }), (error) => send({ id, error }));
  else if (has("--strict")) process.exit(1);
  else send({ id, error: { code: -32601, message: "unknown method" } });
}
note({ ended: true });
