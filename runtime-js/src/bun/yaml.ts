// `Bun.YAML`. Its output is formatted as Bun's is, so that a rewritten file shows no needless changes.

import { isWritable, parseData } from "./data.ts";

/** Plain text that some version of YAML would read as another type. */
const LOOKS_TYPED = /^(~|null|true|false|yes|no|on|off|y|n|[-+]?(\.inf|\.nan|0x[\da-f]+|0o[0-7]+|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?))$/i;
/** Plain text that would be read as syntax. */
const LOOKS_LIKE_SYNTAX = /^$|^[\s&*?|\-<>!%@]|^\.\.\.|[\s:]$|:\s|[{}[\],#`"']/;
// oxlint-disable-next-line no-control-regex -- these are what must be escaped
const UNPRINTABLE = /[\0-\x1f\x7f\x85\xa0\u2028\u2029]/g;
const ESCAPES: Record<string, string> = {
  "\0": "0", "\x07": "a", "\b": "b", "\t": "t", "\n": "n", "\v": "v", "\f": "f", "\r": "r", "\x1b": "e",
  "\x85": "N", "\xa0": "_", "\u2028": "L", "\u2029": "P",
};

function writeText(text: string): string {
  if (!LOOKS_TYPED.test(text) && !LOOKS_LIKE_SYNTAX.test(text) && text.search(UNPRINTABLE) < 0) return text;
  const escape = (char: string): string => `\\${ESCAPES[char] ?? `x${char.charCodeAt(0).toString(16).padStart(2, "0")}`}`;
  return `"${text.replace(/["\\]/g, "\\$&").replace(UNPRINTABLE, escape)}"`;
}

function writeScalar(value: unknown): string {
  if (typeof value === "string") return writeText(value);
  if (typeof value === "bigint") throw new TypeError("YAML.stringify cannot serialize BigInt");
  if (typeof value !== "number") return String(value);
  if (Number.isFinite(value)) return Object.is(value, -0) ? "-0" : String(value);
  return Number.isNaN(value) ? ".nan" : value > 0 ? ".inf" : "-.inf";
}

const isCollection = (value: unknown): value is object => typeof value === "object" && value !== null;
const entriesOf = (value: object): [string, unknown][] => Object.entries(value).filter(([, member]) => isWritable(member));

/** A name for each collection that occurs more than once, after the key where it occurs first. */
function findAnchors(root: unknown): Map<unknown, string> {
  const [seen, anchors, taken] = [new Map<unknown, string>(), new Map<unknown, string>(), new Set<string>()];
  const visit = (value: unknown, place: string): void => {
    if (!isCollection(value) || anchors.has(value)) return;
    const first = seen.get(value);
    if (first === undefined) {
      seen.set(value, place);
      for (const [key, member] of entriesOf(value)) visit(member, Array.isArray(value) ? "item" : /^[\w.-]+$/.test(key) ? key : "value");
      return;
    }
    let name = first === "item" || first === "value" ? `${first}0` : first;
    for (let count = 1; taken.has(name); count++) name = first + count;
    taken.add(name);
    anchors.set(value, name);
  };
  visit(root, "root");
  return anchors;
}

function stringify(root: unknown, replacer?: null, space?: number | string): string | undefined {
  if (replacer !== undefined && replacer !== null) throw new Error("YAML.stringify does not support the replacer argument");
  const step = typeof space === "number" ? " ".repeat(Math.max(0, Math.min(space, 10))) : (space ?? "").slice(0, 10);
  const [anchors, written] = [findAnchors(root), new Set<unknown>()];

  const write = (value: unknown, indent: string): string => {
    if (!isCollection(value)) return writeScalar(value);
    const anchor = anchors.get(value);
    if (anchor !== undefined && written.has(value)) return `*${anchor}`;
    written.add(value);
    const isList = Array.isArray(value);
    const parts = entriesOf(value).map(([key, member]) => {
      if (isList) return step ? `- ${write(member, `${indent}  `)}` : write(member, "");
      const isBlock = step && isCollection(member) && (anchors.has(member) || entriesOf(member).length > 0);
      return `${writeText(key)}:${isBlock ? `\n${indent}${step}` : " "}${write(member, indent + step)}`;
    });
    const body = step && parts.length > 0 ? parts.join(`\n${indent}`) : isList ? `[${parts.join(",")}]` : `{${parts.join(",")}}`;
    return anchor === undefined ? body : `&${anchor}${step ? `\n${indent}` : " "}${body}`;
  };
  return isWritable(root) ? write(root, "") : undefined;
}

export const YAML = { parse: (input: unknown): unknown => parseData("yaml", input), stringify };
