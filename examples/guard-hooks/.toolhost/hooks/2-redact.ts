import type { AfterTool } from "toolhost";

// Each repeat is bounded, so that a long result cannot make the search slow.
const EMAIL = /[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}/g;
const CARD = /\b\d(?:[ -]?\d){12,18}\b/g;

function redact(value: unknown): unknown {
  if (typeof value === "string") return value.replace(EMAIL, "[email]").replace(CARD, "[card]");
  if (Array.isArray(value)) return value.map(redact);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, redact(inner)]));
}

// After a failure `result` is the error's message, which is redacted too.
export const afterTool: AfterTool = (_name, _args, result) => redact(result);
