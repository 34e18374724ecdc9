// Results as MCP content blocks, the common form of results from pi, xmcp and opencode 2.

import type { Block } from "toolhost";
import { Content, encodeResult, reportedError, Rich } from "../results.ts";

export interface BlockResult {
  content?: Block[] | undefined;
  structuredContent?: unknown;
  isError?: boolean | undefined;
}

/**
 * `metadata` as JSON data, or `undefined`. It is only for display, so it must not fail the call, or make the hooks run
 * when it is empty.
 */
function ifEncodable(metadata: unknown): unknown {
  try {
    const json = encodeResult(metadata);
    return json === "null" || json === "{}" ? undefined : JSON.parse(json);
  } catch {
    return undefined;
  }
}

export function fromBlocks({ content = [], structuredContent, isError }: BlockResult, metadata?: unknown): Rich {
  const failure = reportedError({ isError, content });
  if (failure !== undefined) throw failure;
  const { value: text, attachments } = new Content(content).parts;
  const said = structuredContent === undefined ? { value: text } : { value: structuredContent, text: text || undefined };
  return new Rich({ ...said, attachments, metadata: ifEncodable(metadata) });
}

/** A result as the text that hooks of these formats are shown. */
export function textOf(result: unknown): string {
  return typeof result === "string" ? result : JSON.stringify(result);
}

export function joinTexts(content: string | readonly { type: string; text?: string }[]): string {
  return typeof content === "string" ? content : content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}

/**
 * The result after an after hook has edited the text (originally `shown`) and the structured value. A changed text
 * wins, because the old structured value would undo its redaction.
 */
export function afterEdits(shown: string, text: string, structured: unknown): unknown {
  return text === shown && structured !== undefined ? structured : text;
}
