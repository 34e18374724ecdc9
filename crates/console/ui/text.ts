// Text and JSON in blocks: coloured, and cut where more would make the page slow.

import Anser from "anser";
import { type Child, h } from "./dom.ts";
import { count } from "./format.ts";

const MAX_CHARACTERS = 100_000;
const MAX_TOKENS = 10_000;
const MAX_INDENTS = 20;
const TOKEN = /"(?:[^"\\]|\\.)*"?(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],"]+/g;

/** Terminal colour codes become the page's own colours. No code can hide text or make a link. */
export function coloured(text: string): Child {
  if (!text.includes("\x1b[")) return text;
  return Anser.ansiToJson(text, { use_classes: true, remove_empty: true }).map(({ content, fg, decorations }) =>
    h("span", `${fg?.replace("bright-", "") ?? ""} ${decorations.includes("bold") ? "ansi-bold" : ""}`, content),
  );
}

export function uncoloured(text: string): string {
  return Anser.ansiToText(text);
}

export function textBlock(text: string, className = ""): Child {
  return block(coloured(text.slice(0, MAX_CHARACTERS)), text.length - MAX_CHARACTERS, className);
}

/** Indented and coloured. */
export function jsonBlock(json: string): Child {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, MAX_INDENTS)))}`;
  const tokens = [...json.slice(0, MAX_CHARACTERS).matchAll(TOKEN)];
  const parts = tokens.slice(0, MAX_TOKENS).map(([token, colon]): Child => {
    if (token === "{" || token === "[" || token === "}" || token === "]") {
      const opens = token === "{" || token === "[";
      depth += opens ? 1 : -1;
      return opens ? token + newLine() : newLine() + token;
    }
    if (token === ",") return token + newLine();
    if (colon) return [h("span", "json-key", token.slice(0, -colon.length)), ": "];
    return /^[{[]/.test(token) ? token : h("span", token.startsWith('"') ? "json-string" : "json-literal", token);
  });
  return block(parts, json.length - (tokens[MAX_TOKENS]?.index ?? MAX_CHARACTERS), "json");
}

/** The notice stands above the block, where it is seen without scrolling. */
function block(content: Child, leftOut: number, className: string): Child {
  return [leftOut > 0 && cutNotice(`Cut short: ${count(leftOut, "more character")}. Copy gives all of it.`), h("pre", `code ${className}`, content)];
}

export function cutNotice(text: string): HTMLElement {
  return h("p", "cut", text);
}
