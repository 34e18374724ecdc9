// How a call ended and what it did, for a call from this page or one in the audit log.

import type { Effect, LogLine, Outcome } from "../api.ts";
import { type Child, h } from "../dom.ts";
import { duration, fromRoot } from "../format.ts";
import { jsonBlock, textBlock } from "../json.ts";
import { badge, note } from "../parts.ts";
import { project } from "../state.ts";

/** A string as it is, and anything else as JSON. */
export function resultText({ output, error }: Outcome): string {
  return error ?? (output?.startsWith('"') ? JSON.parse(output) : (output ?? ""));
}

export function result(outcome: Outcome): Child {
  const { output, error, notices = [], attachments = [] } = outcome;
  const isJson = output && !output.startsWith('"');
  return [
    isJson ? jsonBlock(output) : textBlock(resultText(outcome), error === null ? "" : "error"),
    attachments.map((block) =>
      block.type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(block.mimeType ?? "")
        ? h("img", { class: "attachment", alt: "An image from the tool", src: `data:${block.mimeType};base64,${block.data}` })
        : jsonBlock(JSON.stringify(block)),
    ),
    notices.filter((notice) => !error?.includes(notice)).map((notice) => note("warn", notice)),
  ];
}

function step(tone: string, atMs: number, kind: string, ...text: Child[]): HTMLElement {
  return h("li", `step ${tone}`, h("span", "step-time", duration(atMs)), h("span", "step-kind", kind), h("span", "step-text", text));
}

export function logStep({ atMs, level, message, fields }: LogLine): HTMLElement {
  return step(`log ${level}`, atMs, level, message, fields && h("span", "muted", ` ${fields}`));
}

function effectStep({ atMs, kind, target, allowed }: Effect): HTMLElement {
  const text = fromRoot(target, project.value.root);
  return step(allowed ? "effect" : "effect error", atMs, kind, text, !allowed && badge("Denied", "bad"));
}

/** Effects and log lines, in the order that they happened. */
export function steps(effects: Effect[], logs: LogLine[]): HTMLElement[] {
  const all = [...effects, ...logs].sort((a, b) => a.atMs - b.atMs);
  return all.map((item) => ("kind" in item ? effectStep(item) : logStep(item)));
}
