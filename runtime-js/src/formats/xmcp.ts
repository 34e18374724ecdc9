// An xmcp tool: a file that exports `schema`, `metadata` and a default function.

import { type Call, ToolhostContext } from "../context.ts";
import { adaptFields, isObject } from "../schemas.ts";
import { absent } from "./absent.ts";
import { type BlockResult, fromBlocks } from "./blocks.ts";
import type { Exports, ToolEntry } from "./entry.ts";

function extraOf(call: Call): object {
  return {
    signal: call.controller.signal,
    sessionId: call.session.id,
    requestId: call.publicId,
    elicit: ({ message, requestedSchema }: Record<string, unknown>) => call.askClient("elicit", { message, requestedSchema }),
    sample: new ToolhostContext(call).sample,
    sendNotification: async () => {},
    sendRequest: absent("xmcp's sendRequest"),
  };
}

function toResult(result: unknown, outputFields: string[]): unknown {
  if (isObject(result)) {
    return Array.isArray(result["content"]) || "structuredContent" in result ? fromBlocks(result as BlockResult) : result;
  }
  // A bare value fills an output schema that has one field.
  const [only, ...others] = outputFields;
  if (only === undefined || others.length > 0) return typeof result === "number" ? String(result) : result;
  return fromBlocks({ content: [{ type: "text", text: String(result) }], structuredContent: { [only]: result } });
}

/**
 * Adapts an xmcp tool file, or returns `undefined` for any other file. A default function alone is not enough, as it
 * could be any helper.
 */
export function toXmcpTool(exports: Exports, stem: string): ToolEntry | undefined {
  const { default: handler, schema, outputSchema, metadata } = exports;
  const described = isObject(metadata) && ("name" in metadata || "description" in metadata) ? metadata : undefined;
  const hasFields = isObject(schema) && Object.values(schema).every((field) => isObject(field) && "safeParse" in field);
  if (typeof handler !== "function" || !(described || hasFields)) return undefined;
  const { name = stem, description, annotations } = described ?? {};
  return {
    name: String(name),
    title: isObject(annotations) ? annotations["title"] : undefined,
    description,
    annotations,
    input: adaptFields(schema ?? {}, "`schema`"),
    output: outputSchema === undefined ? undefined : adaptFields(outputSchema, "`outputSchema`"),
    run: async (input, call) => toResult(await handler(input, extraOf(call)), Object.keys(outputSchema ?? {})),
  };
}
