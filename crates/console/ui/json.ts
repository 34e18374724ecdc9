// JSON as a person typed it or a tool returned it. No number is rounded on the way.

import { type Child, h } from "./dom.ts";

declare global {
  interface JSON {
    rawJSON(text: string): object;
    isRawJSON(value: unknown): boolean;
  }
}

/** More would make the page slow. Copying gives all of it. */
const MOST_CHARACTERS = 100_000;
const MOST_TOKENS = 10_000;
const MOST_INDENTS = 20;
const TOKEN = /"(?:[^"\\]|\\.)*"?(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],"]+/g;

export function parse(text: string): unknown {
  return JSON.parse(text, (_key, value, context?: { source?: string }) => {
    const isRounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return isRounded && context?.source ? JSON.rawJSON(context.source) : value;
  });
}

export function isNumber(value: unknown): boolean {
  return typeof value === "number" || (JSON.isRawJSON?.(value) ?? false);
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isNumber(value);
}

export function print(value: unknown): string {
  return JSON.stringify(value, null, 2) ?? "";
}

export function textBlock(text: string, className = ""): HTMLElement {
  return block(text.slice(0, MOST_CHARACTERS), text.length - MOST_CHARACTERS, className);
}

/** Indented and coloured. */
export function jsonBlock(json: string): HTMLElement {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MOST_INDENTS))}`;
  const tokens = [...json.slice(0, MOST_CHARACTERS).matchAll(TOKEN)];
  const parts = tokens.slice(0, MOST_TOKENS).map(([token, colon]): Child => {
    if (token === "{" || token === "[" || token === "}" || token === "]") {
      const opens = token === "{" || token === "[";
      depth += opens ? 1 : -1;
      return opens ? token + newLine() : newLine() + token;
    }
    if (token === ",") return token + newLine();
    if (colon) return [h("span", "json-key", token.slice(0, -colon.length)), ": "];
    return /^[{[]/.test(token) ? token : h("span", token.startsWith('"') ? "json-string" : "json-literal", token);
  });
  return block(parts, json.length - (tokens[MOST_TOKENS]?.index ?? MOST_CHARACTERS), "json");
}

function block(content: Child, leftOut: number, className: string): HTMLElement {
  const cut = leftOut > 0 && h("span", "cut", `${leftOut.toLocaleString()} more characters`);
  return h("pre", `code ${className}`, content, cut);
}
