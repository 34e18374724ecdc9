// From what a tool returned to the JSON that crosses to the host.

import type { ToolAttachment } from "@opencode-ai/plugin";
import type { Block } from "toolhost";

/** The order of `Ending` in `crates/protocol`. */
export const Ending = { text: 0, value: 1, rich: 2, invalid: 3, failed: 4 } as const;

/** A result with more than a value. */
export class Rich {
  readonly parts: { value: unknown; text?: unknown; attachments: Block[]; title?: unknown; metadata?: unknown };

  constructor(parts: Rich["parts"]) {
    this.parts = parts;
  }
}

export class Content extends Rich {
  readonly blocks: Block[];

  constructor(blocks: Block[]) {
    const texts = blocks.flatMap((block) => (block.type === "text" ? [block.text] : []));
    super({ value: texts.join("\n"), attachments: blocks.filter((block) => block.type !== "text") });
    this.blocks = blocks;
  }
}

const LARGE_RESULT = 65_536;
const OPENCODE_FIELDS = new Set(["output", "title", "metadata", "attachments"]);

/** opencode's `{output, title, metadata, attachments}`. An object with any other field is data, and is kept whole. */
export function fromOpencode(result: unknown): unknown {
  if (typeof result !== "object" || result === null || !("output" in result)) return result;
  if (typeof result.output !== "string" || !Object.keys(result).every((key) => OPENCODE_FIELDS.has(key))) return result;
  const { output, title, metadata, attachments } = result as { output: string } & Record<string, undefined>;
  const blocks = ((attachments ?? []) as ToolAttachment[]).map(toBlock);
  return new Rich({ value: output, attachments: blocks, title: typeof title === "string" ? title : undefined, metadata });
}

/** The text of MCP's own error result, as a handler that was copied from a server returns it. */
export function reportedError(result: unknown): string | undefined {
  const { isError, content } = (result ?? {}) as { isError?: unknown; content?: unknown };
  if (isError !== true || !Array.isArray(content) || !content.every((block) => typeof block?.type === "string")) return undefined;
  return content.map((block) => block.text ?? `[${block.type}]`).join("\n") || "the tool reported an error";
}

export function toBlock({ mime, url, filename }: ToolAttachment): Block {
  const [, data] = /^data:[^,]*;base64,(.*)$/s.exec(url) ?? [];
  const name = filename ?? "attachment";
  if (data === undefined) return { type: "resource_link", uri: url, name, mimeType: mime };
  const kind = mime.split("/")[0];
  if (kind === "image" || kind === "audio") return { type: kind, data, mimeType: mime };
  return { type: "resource", resource: { uri: `attachment:${encodeURIComponent(name)}`, mimeType: mime, blob: data } };
}

/** Values whose content has yet to be read, and which JSON would show as `{}`. */
const UNFINISHED = new Map([
  ["Promise", "a promise; await it, or use Promise.all for a list"],
  ["Response", "a Response; return its .json() or .text()"],
  ["Blob", "a file or a Blob; return its .text() or .json()"],
  ["ReadableStream", "a stream; read it with new Response(stream).text()"],
  ["Generator", "a generator; collect it with Array.from"],
  ["AsyncGenerator", "a generator; collect it with Array.fromAsync"],
]);

/** What JSON would refuse or silently empty, as the nearest thing that it can hold. */
function widen(key: string, value: unknown): unknown {
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (typeof value !== "object" || value === null) return value;
  const kind = (value as { [Symbol.toStringTag]?: string })[Symbol.toStringTag];
  const remedy = kind && UNFINISHED.get(kind);
  if (remedy) throw `${key ? `\`${key}\`` : "it"} is ${remedy}`;
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  return value instanceof Error ? { name: value.name, ...(value as object), message: value.message } : value;
}

export function encodeResult(result: unknown): string {
  try {
    // The replacer is slow, so a large result gets it only if the plain form shows signs of needing it.
    const plain = JSON.stringify(result) ?? "null";
    if ((plain.length > LARGE_RESULT || !plain.includes("{")) && !plain.includes("{}") && !plain.includes("\\ud")) return plain;
  } catch {
    // A bigint, which the replacer handles, or something that fails again below.
  }
  try {
    return JSON.stringify(result, widen);
  } catch (cause) {
    throw `the result cannot be turned into JSON: ${cause instanceof Error ? cause.message : String(cause)}`;
  }
}
