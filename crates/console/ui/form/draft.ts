// What a form holds while it is being filled in. A draft has the shape of the arguments, but a box's value is the text
// as it was typed. So "1." or "1,000" is never turned into a number on the way, and outlasts a redraw or a reload.

import { isNumber, isObject, parse, print } from "../json.ts";

/** How a box's text is read. A `secret` is empty: the audit log held a mask in its place. */
export type BoxKind = "string" | "number" | "json" | "secret";

export interface Typed {
  kind: BoxKind;
  text: string;
}

/** Typed text is stored as a string, since the form library takes any object for a group of fields. */
const PREFIX = "\u0000";
const MASK = "[masked]";

export function typed(kind: BoxKind, text: string): string {
  return `${PREFIX}${kind}:${text}`;
}

export function asTyped(draft: unknown): Typed | undefined {
  if (typeof draft !== "string" || !draft.startsWith(PREFIX)) return undefined;
  const colon = draft.indexOf(":");
  return { kind: draft.slice(PREFIX.length, colon) as BoxKind, text: draft.slice(colon + 1) };
}

/** The value of a box, or `undefined` while it is empty or cannot be read. */
export function read({ kind, text }: Typed): unknown {
  if (kind === "string") return text || undefined;
  try {
    const value = parse(text);
    return kind === "json" || isNumber(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Whether nothing has been entered. */
export function isBlank(draft: unknown): boolean {
  const box = asTyped(draft);
  return draft === undefined || (box !== undefined && box.kind !== "secret" && box.text === "");
}

function mapLeaves(value: unknown, map: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, map));
  if (!isObject(value)) return map(value);
  const entries = Object.entries(value).map(([name, inner]) => [name, mapLeaves(inner, map)]);
  return Object.fromEntries(entries.filter(([, inner]) => inner !== undefined));
}

export function toDraft(value: unknown): unknown {
  return mapLeaves(value, (leaf) => {
    const needsText = typeof leaf === "string" ? leaf.startsWith(PREFIX) : isNumber(leaf) && typeof leaf !== "number";
    return needsText ? typed("json", print(leaf)) : leaf;
  });
}

/** The arguments. A blank box is left out, so that the tool's default applies. */
export function fromDraft(draft: unknown): unknown {
  return mapLeaves(draft, (leaf) => {
    const box = asTyped(leaf);
    return box ? read(box) : leaf;
  });
}

/** A copy of `draft` with `value` at `path`. What lies off the path is shared, so that its fields are not drawn again. */
export function withValueAt(draft: unknown, [key, ...rest]: (string | number)[], value: unknown): unknown {
  if (key === undefined) return value;
  if (Array.isArray(draft)) return draft.with(Number(key), withValueAt(draft[Number(key)], rest, value));
  const fields = isObject(draft) ? draft : {};
  return { ...fields, [key]: withValueAt(Object.hasOwn(fields, key) ? fields[key] : undefined, rest, value) };
}

export function hasMask(text: string): boolean {
  return text.includes(MASK);
}

/** Empties each value that the host masked, so that the mask is never sent in place of the secret. */
export function withoutMasks(draft: unknown): unknown {
  return mapLeaves(draft, (leaf) => (typeof leaf === "string" && hasMask(leaf) ? typed("secret", "") : leaf));
}
