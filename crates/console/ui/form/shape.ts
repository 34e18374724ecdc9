// Which control a schema gets, and what that control starts with. The form library has resolved the schema already.

import { mergeSchemas, type RJSFSchema as Schema, type SchemaUtilsType } from "@rjsf/utils";
import { isNumber, isObject, print } from "../json.ts";
import { asTyped, fromDraft, isBlank, toDraft, typed } from "./draft.ts";

export type Shape = { schema: Schema } & (
  | { kind: "string" | "number" | "json" | "list" | "object" }
  | { kind: "choice"; values: unknown[]; titles?: (string | undefined)[] }
  | { kind: "union"; options: Shape[] }
);

const KINDS = { string: "string", number: "number", integer: "number", array: "list", object: "object" } as const;
/** A union may list itself among its options. */
const MAX_UNION_DEPTH = 4;

export function shapeOf(given: unknown, draft: unknown, utils: SchemaUtilsType, depth = 0): Shape {
  const schema = utils.retrieveSchema(isObject(given) ? given : {}, draft);
  const values = "const" in schema ? [schema.const] : schema.enum;
  if (Array.isArray(values)) return { schema, kind: "choice", values };

  const { anyOf, oneOf, ...shared } = schema;
  const types = Array.isArray(schema.type) ? schema.type.map((type) => ({ type })) : undefined;
  const branches: unknown[] | undefined = anyOf ?? oneOf ?? types;
  if (branches?.length && depth < MAX_UNION_DEPTH) {
    const { title: _title, description: _description, ...inherited } = shared;
    const shapes = branches.map((branch) => shapeOf(mergeSchemas(inherited, isObject(branch) ? branch : {}), draft, utils, depth + 1));
    const options = shapes.flatMap((shape) => (shape.kind === "union" ? shape.options : [shape]));
    if (options.every((option) => option.kind === "choice")) {
      const titles = options.flatMap((option) => option.values.map(() => (option.values.length === 1 ? option.schema.title : undefined)));
      return { schema, kind: "choice", values: options.flatMap((option) => option.values), titles };
    }
    return { schema, kind: "union", options };
  }

  if (schema.type === "boolean") return { schema, kind: "choice", values: [true, false] };
  if (schema.type === "null") return { schema, kind: "choice", values: [null] };
  return { schema, kind: KINDS[(schema.type ?? (schema.properties && "object")) as keyof typeof KINDS] ?? "json" };
}

export function isBox(shape: Shape): shape is Shape & { kind: "string" | "number" | "json" } {
  return shape.kind === "string" || shape.kind === "number" || shape.kind === "json";
}

/** Whether the shape's own control can show `draft` as it is. */
export function fits(shape: Shape, draft: unknown): boolean {
  const box = asTyped(draft);
  if (isBlank(draft) || box?.kind === "secret") return true;
  if (shape.kind === "union") return shape.options.some((option) => fits(option, draft));
  if (box) return box.kind === shape.kind || (box.kind === "json" && shape.kind === "number" && isNumber(fromDraft(draft)));
  switch (shape.kind) {
    case "choice":
      return shape.values.some((value) => print(value) === print(draft));
    case "list":
      return Array.isArray(draft);
    case "object":
      return isObject(draft);
    default:
      return shape.kind === "json" || typeof draft === shape.kind;
  }
}

/** A control's initial draft when it cannot be left out. It holds no value that the user did not see or choose. */
export function start(shape: Shape): unknown {
  if (isBox(shape) || shape.kind === "union") return typed("string", "");
  if (shape.kind === "choice") return shape.values.length === 1 ? toDraft(shape.values[0]) : typed("string", "");
  if (shape.schema.default !== undefined && fits(shape, shape.schema.default)) return toDraft(shape.schema.default);
  return shape.kind === "list" ? (tupleOf(shape.schema) ?? []).map(() => typed("string", "")) : {};
}

export function tupleOf(schema: Schema): Schema[] | undefined {
  return schema.prefixItems ?? (Array.isArray(schema.items) ? schema.items : undefined);
}

/** Moves what was typed to a control of another type, as far as that control can show it. */
export function carry(draft: unknown, to: Shape): unknown {
  if (to.kind === "union") return carry(draft, to.options[0]);
  const isScalar = draft !== null && typeof draft !== "object";
  const text = asTyped(draft)?.text ?? (isScalar ? label(draft) : "");
  if (isBox(to)) return typed(to.kind, text);
  const chosen = to.kind === "choice" ? to.values.find((value) => label(value) === text) : undefined;
  return chosen === undefined ? typed("string", "") : chosen;
}

export function label(value: unknown): string {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/** Such as "integer, 1 to 50". */
export function describe({ schema, kind }: Shape): string {
  if (kind === "choice" || kind === "union") return "";
  if (kind === "json") return "JSON";
  // zod bounds every integer by the safe range, which says nothing.
  const [min, max] = [schema.minimum, schema.maximum].map((bound) =>
    typeof bound === "number" && Math.abs(bound) < Number.MAX_SAFE_INTEGER ? String(bound) : "",
  );
  const range = min && max ? `${min} to ${max}` : min ? `at least ${min}` : max && `at most ${max}`;
  return [kind === "list" || kind === "object" ? kind : label(schema.format ?? schema.type), range].filter(Boolean).join(", ");
}

/** The fields that have one possible value, which tell the objects of a union apart. */
export function constants({ schema }: Shape): [name: string, value: unknown][] {
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    const values = isObject(field) ? ("const" in field ? [field.const] : field.enum) : undefined;
    return Array.isArray(values) && values.length === 1 ? [[name, values[0]] as [string, unknown]] : [];
  });
}

/** A name for each option of a union. Those that would read the same are numbered. */
export function optionNames(options: Shape[]): string[] {
  const names = options.map((option) => {
    if (option.schema.title) return label(option.schema.title);
    if (option.kind !== "choice") return label(constants(option)[0]?.[1]) || describe(option);
    return option.values.length === 1 ? label(option.values[0]) : option.schema.type === "boolean" ? "boolean" : "choice";
  });
  return names.map((name, index) => (names.indexOf(name) === names.lastIndexOf(name) ? name : `${name} ${index + 1}`));
}
