// Reads a JSON Schema for what a form can offer. Checking input is the host's job.

import { isNumber, isObject } from "../json.ts";

/** Anyone may have written it, so no keyword is taken to have its proper type. */
export type Schema = Record<string, unknown>;

export type Shape = { schema: Schema } & (
  | { kind: "choice"; options: unknown[] }
  | { kind: "object"; properties: Record<string, unknown>; required: unknown[] }
  | { kind: "string" | "number" | "boolean" | "list" | "json" }
);

const MOST_REFERENCES = 16;

const list = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** Follows references, and looks through "this or null". */
function resolve(given: unknown, root: Schema, steps = 0): Schema {
  if (!isObject(given) || steps > MOST_REFERENCES) return {};
  const { $ref, anyOf, oneOf, allOf, ...own } = given;
  const branches = list(anyOf ?? oneOf ?? allOf).filter((branch) => !isObject(branch) || branch.type !== "null");
  if (typeof $ref === "string" && $ref.startsWith("#")) {
    const keys = $ref.split("/").slice(1).map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
    const target = keys.reduce<unknown>((at, key) => (isObject(at) ? at[key] : undefined), root);
    return { ...resolve(target, root, steps + 1), ...own };
  }
  if (branches.length === 1) return { ...resolve(branches[0], root, steps + 1), ...own };
  const constants = branches.map((branch) => (isObject(branch) ? branch.const : undefined));
  return constants.length > 0 && !constants.includes(undefined) ? { ...own, enum: constants } : own;
}

export function shapeOf(given: unknown, root: Schema): Shape {
  const schema = resolve(given, root);
  const options = "const" in schema ? [schema.const] : list(schema.enum);
  if (options.length > 0) return { schema, kind: "choice", options };
  const types = [schema.type].flat().filter((type) => type !== "null");
  const type = types.length === 1 ? types[0] : undefined;
  if (type === "string" || type === "boolean") return { schema, kind: type };
  if (type === "number" || type === "integer") return { schema, kind: "number" };
  if (type === "array" && isObject(schema.items) && !schema.prefixItems) return { schema, kind: "list" };
  if (isObject(schema.properties) && Object.keys(schema.properties).length > 0) {
    return { schema, kind: "object", properties: schema.properties, required: list(schema.required) };
  }
  return { schema, kind: "json" };
}

/** Whether the shape's own control can show `value`. */
export function fits(shape: Shape, value: unknown): boolean {
  if (value === undefined || shape.kind === "json") return true;
  if (shape.kind === "choice") return shape.options.includes(value);
  if (shape.kind === "number") return isNumber(value);
  if (shape.kind === "list") return Array.isArray(value);
  return shape.kind === "object" ? isObject(value) : typeof value === shape.kind;
}

/** What a new item of a list starts as. */
export function blank(shape: Shape): unknown {
  if (shape.kind === "choice") return shape.options[0];
  return { string: "", number: 0, boolean: false, list: [], object: {}, json: null }[shape.kind];
}

/** Such as "integer, 1 to 50". */
export function describe({ schema, kind }: Shape): string {
  if (kind === "choice" || kind === "boolean") return "";
  if (kind === "json") return "JSON";
  // zod bounds every integer by the safe range, which says nothing.
  const [least, most] = [schema.minimum, schema.maximum].map((bound) =>
    typeof bound === "number" && Math.abs(bound) < Number.MAX_SAFE_INTEGER ? String(bound) : "",
  );
  const range = least && most ? `${least} to ${most}` : least ? `at least ${least}` : most && `at most ${most}`;
  const type = kind === "list" || kind === "object" ? kind : (schema.format ?? [schema.type].flat().join(" or "));
  return [type, range].filter(Boolean).join(", ");
}
