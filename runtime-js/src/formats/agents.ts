// The tools of eve, the AI SDK and Mastra: an object with `description`, `inputSchema` and `execute`.

import type { Block } from "toolhost";
import { type Call, ToolhostContext } from "../context.ts";
import { DefinitionError } from "../errors.ts";
import { type Adapted, adaptFields, adaptSchema, isObject } from "../schemas.ts";
import { absent, withAbsent } from "./absent.ts";
import { type Approval, approve, readApproval } from "./approval.ts";
import { fromBlocks } from "./blocks.ts";
import type { ToolEntry } from "./entry.ts";

type Definition = Record<string, unknown> & { execute(input: unknown, context: unknown): unknown };

/** The definitions that were passed to eve's `defineTool` and `defineDynamic`, respectively. */
export const eveTools = new WeakSet<object>();
export const eveResolvers = new WeakSet<object>();

/** Marks the AI SDK's own wrapper of a schema. */
export const AI_SCHEMA = Symbol.for("vercel.ai.schema");

/** The parts in which eve, the AI SDK and Mastra differ. */
interface Dialect {
  name: string;
  approval: Approval | undefined;
  output?: unknown;
  run(input: unknown, call: Call): unknown;
  /** What `toModelOutput` is given. */
  present(output: unknown, input: unknown, call: Call): unknown;
}

function eve(tool: Definition, name: string): Dialect {
  const contextOf = (call: Call, more?: object): object => {
    const auth = { current: null, initiator: null };
    const session = { id: call.session.id, auth, parent: undefined, turn: absent("eve's ctx.session.turn") };
    return withAbsent({ session, callId: call.publicId, toolName: name, abortSignal: call.controller.signal, ...more }, "eve's ctx.");
  };
  const setting = tool["approval"] ?? tool["needsApproval"];
  return {
    name,
    approval: readApproval(isObject(setting) ? (setting["request"] ?? setting) : setting, (toolInput, call) => [
      contextOf(call, { toolInput, approvedTools: new Set() }),
    ]),
    run: (input, call) => tool.execute(input, contextOf(call)),
    present: (output) => output,
  };
}

function aiSdk(tool: Definition, name: string): Dialect {
  const optionsOf = (call: Call): object => ({ toolCallId: call.publicId, messages: [], abortSignal: call.controller.signal });
  return {
    name,
    approval: readApproval(tool["needsApproval"], (input, call) => [input, optionsOf(call)]),
    run: (input, call) => tool.execute(input, optionsOf(call)),
    // Version 5 passes the output itself.
    present: (output, input, call) => ({ ...(isObject(output) ? output : {}), toolCallId: call.publicId, input, output }),
  };
}

function mastra(tool: Definition, name: string, schema: Adapted): Dialect {
  const requestContext = new Map();
  const contextOf = (call: Call): object => {
    let written = 0;
    const write = async (): Promise<void> => new ToolhostContext(call).progress(++written);
    const app = withAbsent({ getLogger: () => console }, "Mastra's mastra.");
    return { abortSignal: call.controller.signal, requestContext, toolCallId: call.publicId, mastra: app, writer: { write, custom: write } };
  };
  return {
    name,
    approval: readApproval(tool["requireApproval"], (input, call) => [input, contextOf(call)]),
    // An installed Mastra's tool class parses the input and output itself, and a transform must not run twice.
    output: isInstance(tool) ? undefined : tool["outputSchema"],
    async run(input, call) {
      const [given, context] = [{ ...(input as object) }, contextOf(call)];
      const { properties } = await schema.describe("input");
      // Before version 1, `execute` took `{ context, runtimeContext, mastra, writer }`.
      const { mastra: app, writer } = context as Record<string, unknown>;
      for (const [key, value] of Object.entries({ context: input, runtimeContext: requestContext, mastra: app, writer })) {
        if (!(key in given) && !(isObject(properties) && key in properties)) Object.defineProperty(given, key, { value });
      }
      return tool.execute(given, context);
    },
    present: (output) => output,
  };
}

const isInstance = (tool: object): boolean => Object.getPrototypeOf(tool) !== Object.prototype;

/** Checks the input with `schema`, and passes it on as it was sent. */
function checkingOnly(schema: Adapted): Adapted {
  return { ...schema, parse: async (value) => ({ ...(await schema.parse(value)), value }) };
}

function adaptInput(written: unknown): Adapted {
  const schema = typeof written === "function" && !("~standard" in written) ? (written() as unknown) : written;
  if (schema === undefined) return adaptFields({}, "`inputSchema`");
  if (!isObject(schema) || !(AI_SCHEMA in schema)) return adaptSchema(schema, "`inputSchema`", "inputSchema");
  const validate = schema["validate"] as ((value: unknown) => Promise<{ success: boolean; value?: unknown; error?: Error }>) | undefined;
  return {
    isPlain: validate === undefined,
    describe: async () => (await schema["jsonSchema"]) as Record<string, unknown>,
    async parse(value) {
      const checked = (await validate?.(value)) ?? { success: true, value };
      return checked.success ? { value: checked.value } : { problems: String(checked.error?.message) };
    },
  };
}

/** A generator reports its progress, and its last value is the result. */
async function lastOf(returned: unknown, call: Call): Promise<unknown> {
  const result = await returned;
  if (!isObject(result) || !(Symbol.asyncIterator in result)) return result;
  let [last, count]: [unknown, number] = [undefined, 0];
  for await (last of result as AsyncIterable<unknown>) new ToolhostContext(call).progress(++count);
  return last;
}

interface ModelPart {
  type: string;
  text?: string;
  mediaType?: string;
  url?: string;
  data?: string | { data?: string; url?: string };
}

function toBlock({ type, text = "", mediaType: mimeType = "", data, url }: ModelPart): Block {
  if (type === "text") return { type, text };
  const [bytes, link] = typeof data === "object" ? [data.data, data.url] : [data, url];
  if (bytes === undefined) return { type: "resource_link", uri: String(link), name: "attachment", mimeType };
  const kind = mimeType.split("/")[0];
  if (kind === "image" || kind === "audio") return { type: kind, data: bytes, mimeType };
  return { type: "resource", resource: { uri: "attachment:attachment", mimeType, blob: bytes } };
}

/** Tools use `toModelOutput` to hide data from the model, so only its return value becomes the result. */
function fromModelOutput(shown: unknown): unknown {
  const { type, value } = isObject(shown) ? shown : { type: undefined, value: undefined };
  if (type === "content") return fromBlocks({ content: (value as ModelPart[]).map(toBlock) });
  if (type === "error-text" || type === "error-json") throw typeof value === "string" ? value : JSON.stringify(value);
  return type === "text" || type === "json" ? value : shown;
}

/**
 * Adapts an eve, AI SDK or Mastra tool, or returns `undefined` for anything else. Only a Mastra tool can set its own
 * name.
 */
export function toAgentTool(value: unknown, defaultName: string): ToolEntry | undefined {
  if (!isObject(value) || typeof value === "function") return undefined;
  if (eveResolvers.has(value)) throw new DefinitionError("eve makes these tools for each session, so they cannot be listed; export one with `defineTool`");
  const { id, title, description, execute, toModelOutput, mcp, inputSchema = value["parameters"] } = value;
  const isMastra = typeof id === "string" && description !== undefined;
  if (typeof execute !== "function" || "args" in value || !(isObject(inputSchema) || isMastra || eveTools.has(value))) return undefined;

  const [tool, input] = [value as Definition, adaptInput(inputSchema)];
  const dialect = eveTools.has(tool) ? eve(tool, defaultName) : isMastra ? mastra(tool, id, input) : aiSdk(tool, defaultName);
  const { name, approval, output } = dialect;
  return {
    name,
    title,
    description,
    annotations: isObject(mcp) ? mcp["annotations"] : undefined,
    alwaysAsks: approval === "always",
    input: isMastra && isInstance(tool) ? checkingOnly(input) : input,
    output: output === undefined || toModelOutput ? undefined : adaptSchema(output, "`outputSchema`", "outputSchema"),
    async run(parsed, call) {
      await approve(approval, name, parsed, call);
      const result = await lastOf(dialect.run(parsed, call), call);
      return typeof toModelOutput === "function" ? fromModelOutput(await toModelOutput(dialect.present(result, parsed, call))) : result;
    },
  };
}
