// How each client is pointed at the scripted model and started, and how a person answers a question beside it.
import type { ChildProcessWithoutNullStreams as Child } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Loose } from "./model.ts";
import type { Scratch } from "./scratch.ts";

/** Gives a person's choice for a permission question. */
export type Person = (question: string) => string;

/** Starts one conversation. The client's own prompts are switched off, and ours go to `person`. */
type Start = (scratch: Scratch, modelUrl: string, person: Person) => Child;

const PROMPT = "Use the tools.";
const PLATFORM = `${process.platform}-${process.arch}`;
const installed = (path: string): string => join(import.meta.dirname, "node_modules", path);

/** Passes each JSON line that `child` prints to `onMessage`, and returns a function that sends `child` a message. */
function exchangeJson(child: Child, onMessage: (message: Loose) => void): (message: object) => void {
  createInterface(child.stdout).on("line", (line) => onMessage(JSON.parse(line)));
  return (message) => void child.stdin.write(`${JSON.stringify(message)}\n`);
}

/** `toolhost approve --watch` at a terminal, for a client that cannot show our questions. */
function watchApprovals(scratch: Scratch, person: Person): void {
  const terminal = scratch.start("script", ["--quiet", "--command", "toolhost approve --watch", "/dev/null"]);
  let screen = "";
  terminal.stdout.on("data", (data: Buffer) => {
    screen += data.toString();
    if (!screen.endsWith("> ")) return;
    terminal.stdin.write(`${person(screen.slice(screen.lastIndexOf("Allow ", screen.lastIndexOf("to be called"))))}\n`);
    screen = "";
  });
}

const claudeCode: Start = (scratch, modelUrl, person) => {
  scratch.write(".claude/settings.local.json", { enabledMcpjsonServers: ["toolhost"] });
  const streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"];
  const child = scratch.start(
    installed(`@anthropic-ai/claude-code-${PLATFORM}/claude`),
    ["--print", ...streams, "--allowedTools", "mcp__toolhost"],
    { ANTHROPIC_BASE_URL: modelUrl, ANTHROPIC_API_KEY: "unused", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1", ENABLE_TOOL_SEARCH: "false" },
  );
  const send = exchangeJson(child, ({ type, request, request_id }) => {
    if (type === "result") child.stdin.end();
    if (type !== "control_request" || request.subtype !== "elicitation") return;
    const response = { action: "accept", content: { choice: person(request.message) } };
    send({ type: "control_response", response: { subtype: "success", request_id, response } });
  });
  send({ type: "user", message: { role: "user", content: PROMPT } });
  return child;
};

const codex: Start = (scratch, modelUrl, person) => {
  const config = [
    'model = "scripted"\nmodel_provider = "scripted"',
    `[model_providers.scripted]\nname = "Scripted"\nbase_url = "${modelUrl}/v1"\nwire_api = "responses"`,
    `[projects."${scratch.root}"]\ntrust_level = "trusted"`,
  ];
  scratch.write("../home/.codex/config.toml", config.join("\n"));
  const child = scratch.start("node", [installed("@openai/codex/bin/codex.js"), "app-server"]);
  const send = exchangeJson(child, ({ id, method, params, result }) => {
    if (method === "mcpServer/elicitation/request") {
      // Codex asks about each call in the same way, with an empty form.
      const content = params.requestedSchema.properties.choice ? { choice: person(params.message) } : {};
      send({ id, result: { action: "accept", content } });
    } else if (method === "turn/completed") {
      child.stdin.end();
    } else if (id === "hello") {
      send({ method: "initialized" });
      send({ id: "thread", method: "thread/start", params: { cwd: scratch.root } });
    } else if (id === "thread") {
      send({ id: "turn", method: "turn/start", params: { threadId: result.thread.id, input: [{ type: "text", text: PROMPT }] } });
    }
  });
  send({ id: "hello", method: "initialize", params: { clientInfo: { name: "scenario", version: "1" } } });
  return child;
};

const opencode: Start = (scratch, modelUrl, person) => {
  const scripted = { npm: "@ai-sdk/openai-compatible", options: { baseURL: `${modelUrl}/v1` }, models: { scripted: {} } };
  const permission = { "*": "ask", "toolhost_*": "allow" };
  scratch.write("../home/.config/opencode/opencode.json", { model: "scripted/scripted", provider: { scripted }, permission });
  watchApprovals(scratch, person);
  const offline = { OPENCODE_DISABLE_MODELS_FETCH: "1", OPENCODE_DISABLE_AUTOUPDATE: "1", npm_config_offline: "true" };
  const child = scratch.start(installed(`opencode-${PLATFORM}/bin/opencode`), ["run", PROMPT], offline);
  child.stdin.end();
  return child;
};

const gemini: Start = (scratch, modelUrl, person) => {
  const settings = { security: { auth: { selectedType: "gemini-api-key" } }, privacy: { usageStatisticsEnabled: false } };
  scratch.write("../home/.gemini/settings.json", settings);
  scratch.write("../home/.gemini/trustedFolders.json", { [scratch.root]: "TRUST_FOLDER" });
  watchApprovals(scratch, person);
  const args = [installed("@google/gemini-cli/bundle/gemini.js"), "--model", "gemini-2.5-flash", "--yolo", "--prompt", PROMPT];
  const child = scratch.start("node", args, { GOOGLE_GEMINI_BASE_URL: modelUrl, GEMINI_API_KEY: "unused" });
  child.stdin.end();
  return child;
};

/** By the names that `toolhost install` takes. */
export const CLIENTS: Record<string, Start> = { "claude-code": claudeCode, codex, opencode, gemini };
