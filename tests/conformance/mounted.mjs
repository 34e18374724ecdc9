// The resources, prompts and completions that the suite asks for. toolhost has none of its own, so it mounts these.
import { watchFile } from "node:fs";
import {
  acceptedContent,
  completable,
  inputRequired,
  McpServer,
  ResourceTemplate,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const BYTES = Buffer.from("not a real picture").toString("base64");
const text = (words) => ({ type: "text", text: words });
const said = (...contents) => ({ messages: contents.map((content) => ({ role: "user", content })) });

function addResources(server) {
  const add = (name, address, mimeType, read) =>
    server.registerResource(name, address, { description: `The ${name} resource`, mimeType }, (uri, variables) => ({
      contents: [{ uri: uri.href, mimeType, ...read(variables) }],
    }));
  add("text", "test://static-text", "text/plain", () => ({ text: "Plain words" }));
  add("binary", "test://static-binary", "image/png", () => ({ blob: BYTES }));
  add("watched", "test://watched-resource", "text/plain", () => ({ text: "Watched words" }));
  const template = new ResourceTemplate("test://template/{id}/data", { list: undefined });
  add("template", template, "application/json", ({ id }) => ({ text: JSON.stringify({ id }) }));
}

function addPrompts(server) {
  const add = (name, fields, get) =>
    server.registerPrompt(name, { description: `The ${name} prompt`, argsSchema: fields && z.object(fields) }, get);
  add("test_simple_prompt", undefined, () => said(text("Say something")));
  const arg1 = completable(z.string(), (start) => [`${start}ing`]);
  add("test_prompt_with_arguments", { arg1, arg2: z.string() }, (args) => said(text(`${args.arg1} ${args.arg2}`)));
  add("test_prompt_with_embedded_resource", { resourceUri: z.string() }, ({ resourceUri: uri }) =>
    said({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Enclosed" } }, text("Read that")),
  );
  add("test_prompt_with_image", undefined, () =>
    said({ type: "image", data: BYTES, mimeType: "image/png" }, text("Describe that")),
  );
  add("test_input_required_result_prompt", undefined, (ctx) => {
    const answer = acceptedContent(ctx.mcpReq.inputResponses, "user_context");
    if (answer) return said(text(answer.context));
    const requestedSchema = { type: "object", properties: { context: { type: "string" } }, required: ["context"] };
    const question = inputRequired.elicit({ message: "About what?", requestedSchema });
    return inputRequired({ inputRequests: { user_context: question } });
  });
  // Written by the tool test_trigger_prompt_change.
  watchFile("state/prompts.txt", { interval: 50, persistent: false }, ({ mtimeMs }) => {
    if (mtimeMs) add(`added_${mtimeMs}`, undefined, () => said(text("New")));
  });
}

// Only 2026-07-28 lets a prompt ask for input and be asked again.
serveStdio(
  () => {
    const server = new McpServer({ name: "mounted", version: "1" }, { capabilities: { resources: { subscribe: true } } });
    addResources(server);
    addPrompts(server);
    return server;
  },
  { legacy: "reject" },
);
