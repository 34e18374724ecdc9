// Parses a call's JSON arguments into its tool's input. `JSON.parse` alone would round large integers.

import type { Adapted, Parsed } from "./schemas.ts";

type Holder = Record<string, unknown>;

/** An integer that a number may not represent exactly. It is first parsed as a bigint. */
interface LargeInteger {
  holder: Holder;
  key: string;
  digits: string;
}

export function parseArguments(json: string, schema: Adapted | undefined): Parsed | Promise<Parsed> {
  if (!schema) return { value: JSON.parse(json) };
  const input: unknown = JSON.parse(json);
  if (holdsLargeNumber(input)) return parseExactly(json, schema);
  const parsed = schema.parse(input);
  if (parsed instanceof Promise) return parsed.then((first) => withoutRejectedNulls(first, input, schema));
  return withoutRejectedNulls(parsed, input, schema);
}

function holdsLargeNumber(value: unknown): boolean {
  if (typeof value !== "object") return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (Array.isArray(value)) return value.some(holdsLargeNumber);
  for (const key in value) {
    if (holdsLargeNumber((value as Holder)[key])) return true;
  }
  return false;
}

/**
 * Retries without the `null` fields that the schema rejected. The host drops a `null` that means "unset", but cannot
 * where JSON Schema does not describe the field, as with `z.custom`.
 */
function withoutRejectedNulls(first: Parsed, input: unknown, schema: Adapted): Parsed | Promise<Parsed> {
  const nulls = first.paths?.map((path) => holderAndKeyAt(path, input)).filter(([holder, key]) => holder?.[key] === null && !Array.isArray(holder));
  if (!nulls?.length) return first;
  for (const [holder, key] of nulls) delete holder![key];
  return Promise.resolve(schema.parse(input)).then((second) => (second.paths ? first : second));
}

/** The object that holds what is at `path`, and its key there. */
function holderAndKeyAt(path: string[], input: unknown): [Holder | undefined, string] {
  const keys = ["input", ...path];
  return [keys.slice(0, -1).reduce<Holder | undefined>((outer, key) => outer?.[key] as Holder | undefined, { input }), keys.at(-1)!];
}

/** Whether the nearest number has exactly this value, and whether it prints as exactly these digits. */
function numberMatches(digits: string): [boolean, boolean] {
  const nearest = Number(digits);
  return [Number.isFinite(nearest) && BigInt(nearest) === BigInt(digits), String(nearest) === digits];
}

/**
 * Parses input with large integers. A field gets a bigint if it accepts one, else a number if that is lossless.
 * Otherwise the call is invalid.
 */
async function parseExactly(json: string, schema: Adapted): Promise<Parsed> {
  const large: LargeInteger[] = [];
  const input: unknown = JSON.parse(json, function (this: Holder, key: string, value: unknown, context?: { source?: string }) {
    const digits = context?.source?.replace(/\.0+$/, "") ?? "";
    if (Number.isSafeInteger(value) || !/^-?\d+$/.test(digits) || numberMatches(digits).every(Boolean)) return value;
    large.push({ holder: this, key, digits });
    return BigInt(digits);
  });
  if (large.length > 0) letBigintsIntoJson();
  const first = await schema.parse(input);
  if (!first.paths) return first;

  const rejected = large.filter(isBeneathAnyOf(first.paths, input));
  const lossy = rejected.find(({ digits }) => !numberMatches(digits).some(Boolean));
  for (const { holder, key, digits } of rejected) {
    if (numberMatches(digits).some(Boolean)) holder[key] = Number(digits);
  }
  const second = await withoutRejectedNulls(await schema.parse(input), input, schema);
  if (second.problems === undefined || !lossy) return second;
  return { problems: `${second.problems}. A number would round ${lossy.digits}; a field that takes it is z.coerce.bigint() or a string` };
}

function isBeneathAnyOf(paths: string[][], input: unknown): (integer: LargeInteger) => boolean {
  const keysByHolder = new Map<unknown, Set<string>>();
  const mark = (holder: Holder, key: string): void => {
    const keys = keysByHolder.get(holder) ?? new Set();
    if (keys.has(key)) return;
    keysByHolder.set(holder, keys.add(key));
    const value = holder[key];
    if (typeof value === "object" && value !== null) Object.keys(value).forEach((inner) => mark(value as Holder, inner));
  };
  for (const [holder, key] of paths.map((path) => holderAndKeyAt(path, input))) {
    if (holder) mark(holder, key);
  }
  return ({ holder, key }) => keysByHolder.get(holder)?.has(key) ?? false;
}

/** Gives bigints a `toJSON`. Otherwise a tool that passes its input to `JSON.stringify` would throw. */
function letBigintsIntoJson(): void {
  if ("toJSON" in BigInt.prototype) return;
  function toJSON(this: bigint): unknown {
    return JSON.rawJSON(String(this));
  }
  Object.defineProperty(BigInt.prototype as object, "toJSON", { value: toJSON, writable: true, configurable: true });
}
