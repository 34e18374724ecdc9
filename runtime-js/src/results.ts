// Converts what a tool returned to the JSON that is sent to the host.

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
    // Text between attachments keeps its place, so that a caption stays with its image.
    const firstOther = blocks.findIndex((block) => block.type !== "text");
    const leading = firstOther < 0 ? blocks : blocks.slice(0, firstOther);
    const texts = leading.flatMap((block) => (block.type === "text" ? [block.text] : []));
    super({ value: texts.join("\n"), attachments: blocks.slice(leading.length) });
    this.blocks = blocks;
  }
}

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
const UNREAD_VALUES = new Map([
  ["Promise", "a promise; await it, or use Promise.all for a list"],
  ["Response", "a Response; return its .json() or .text()"],
  ["Blob", "a file or a Blob; return its .text() or .json()"],
  ["File", "a file; return its .text() or .json()"],
  ["ArrayBuffer", "an ArrayBuffer; return it as text or base64"],
  ["ReadableStream", "a stream; read it with new Response(stream).text()"],
  ["Generator", "a generator; collect it with Array.from"],
  ["AsyncGenerator", "a generator; collect it with Array.fromAsync"],
]);

const tagOf = (value: object): string | undefined => (value as { [Symbol.toStringTag]?: string })[Symbol.toStringTag];

/**
 * A `JSON.stringify` replacer. It converts values that JSON would reject or turn into `{}` to the nearest JSON form.
 */
function toJsonValue(this: Record<string, unknown>, key: string, converted: unknown): unknown {
  // `arguments.ts` may have given bigints a `toJSON`.
  const value = JSON.isRawJSON(converted) ? this[key] : converted;
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (typeof value !== "object" || value === null) return value;
  const tag = tagOf(value) ?? "";
  const remedy = UNREAD_VALUES.get(tag) ?? (value instanceof Iterator ? "an iterator; collect it with Array.from" : undefined);
  if (remedy) throw `${key ? `\`${key}\`` : "it"} is ${remedy}`;
  if (value instanceof Set) return [...value];
  if (value instanceof RegExp) return String(value);
  if (value instanceof Map || tag === "Headers" || tag === "URLSearchParams") return fromPairs([...(value as Map<unknown, unknown>)]);
  return value instanceof Error ? { name: value.name, ...(value as object), message: value.message } : value;
}

/** An object, unless that would merge keys or make them unreadable. */
function fromPairs(pairs: [unknown, unknown][]): unknown {
  if (pairs.some(([key]) => typeof key === "object" && key !== null)) return pairs;
  const object: object = Object.fromEntries(pairs as [string, unknown][]);
  return Object.keys(object).length === pairs.length ? object : pairs;
}

/** Whether `toJsonValue` would change nothing in `value`. False past `depth`, which also stops at a cycle. */
function isPlain(value: unknown, depth: number): boolean {
  if (typeof value !== "object") return typeof value !== "bigint";
  if (value === null) return true;
  // `constructor` is much quicker to read than the prototype. An object that shadows it just takes the slow path.
  const { constructor, toJSON } = value as { constructor?: unknown; toJSON?: unknown };
  if (depth === 0 || toJSON !== undefined) return constructor === Date;
  if (constructor === Array) return (value as unknown[]).every((item) => isPlain(item, depth - 1));
  if (constructor !== Object && Object.getPrototypeOf(value) !== null) return false;
  for (const key in value) {
    if (!isPlain((value as Record<string, unknown>)[key], depth - 1)) return false;
  }
  return true;
}

const MAX_PLAIN_DEPTH = 200;

export function encodeResult(result: unknown): string {
  try {
    // A replacer makes `stringify` several times slower. `\ud` starts the escape of a lone surrogate, which needs the
    // replacer.
    const plain = isPlain(result, MAX_PLAIN_DEPTH) ? (JSON.stringify(result) ?? "null") : undefined;
    return plain === undefined || plain.includes("\\ud") ? (JSON.stringify(result, toJsonValue) ?? "null") : plain;
  } catch (cause) {
    throw `the tool ran, but the result cannot be turned into JSON: ${cause instanceof Error ? cause.message : String(cause)}`;
  }
}
