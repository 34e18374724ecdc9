// How a call ended and what it did, for a call from this page or one in the audit log.

import type { Attachment, Effect, LogLine, Outcome } from "../api.ts";
import { type Child, h } from "../dom.ts";
import { count, duration, fromRoot } from "../format.ts";
import { badge, note } from "../parts.ts";
import { project } from "../state.ts";
import { coloured, cutNotice, jsonBlock, textBlock } from "../text.ts";

/** A string as it is, and anything else as JSON. */
export function resultText({ output, error }: Outcome): string {
  return error ?? (output?.startsWith('"') ? JSON.parse(output) : (output ?? ""));
}

/** What the audit log keeps of a long value. */
export function cutPart(json: string): { bytes: number; head: string } | undefined {
  const cut = json.startsWith('{"$cut":') ? JSON.parse(json).$cut : undefined;
  return typeof cut?.head === "string" && typeof cut.bytes === "number" ? cut : undefined;
}

export function valueBlock(json: string): Child {
  const cut = cutPart(json);
  if (cut) return [cutNotice(`Cut short: the log keeps only the start of these ${count(cut.bytes, "byte")}.`), textBlock(cut.head)];
  return json.startsWith('"') ? textBlock(JSON.parse(json)) : jsonBlock(json);
}

export function result({ output, error, notices = [], attachments = [] }: Outcome): Child {
  const isOnlyAttachments = output === '""' && attachments.length > 0;
  return [
    error !== null ? textBlock(error, "error") : !isOnlyAttachments && valueBlock(output ?? '""'),
    attachments.map(attachment),
    notices.filter((notice) => !error?.includes(notice)).map((notice) => note("warn", notice)),
  ];
}

/** An SVG goes in an `img` like any other image, where it can run no script and load nothing. */
function attachment(block: Attachment): Child {
  const { mimeType = "", text, data, blob } = { ...block, ...block.resource };
  const src = `data:${mimeType};base64,${data ?? blob}`;
  const kind = (data ?? blob) === undefined ? undefined : /^(image|audio)\/[\w.+-]+$/.exec(mimeType)?.[1];
  if (kind === "image") return h("img", { class: "attachment", alt: "An image from the tool", src });
  if (kind === "audio") return h("audio", { class: "attachment", controls: true, ariaLabel: "Audio from the tool", src });
  if (typeof text !== "string") return jsonBlock(JSON.stringify(block));
  return [block.resource && h("h3", {}, String(block.resource.uri)), textBlock(text)];
}

/** One row of a timeline. */
export function step(item: Effect | LogLine): HTMLElement {
  const row = (tone: string, kind: string, ...text: Child[]) =>
    h("li", `step ${tone}`, h("span", "step-time", duration(item.atMs)), h("span", "step-kind", kind), h("span", "step-text", text));
  if ("level" in item) return row(`log ${item.level}`, item.level, coloured(item.message), item.fields && h("span", "muted", ` ${item.fields}`));
  return row(item.allowed ? "effect" : "effect error", item.kind, fromRoot(item.target, project.value.root), !item.allowed && badge("Denied", "bad"));
}
