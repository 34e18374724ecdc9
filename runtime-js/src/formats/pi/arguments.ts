// Parses arguments as pi does: the tool may repair them, loosely typed values are converted, and then the schema is
// checked.

import { type Adapted, adaptSchema, isObject } from "../../schemas.ts";

type Schema = Record<string, unknown>;
type Errors = (schema: Schema, value: unknown) => [boolean, { instancePath: string; message: string }[]];

/** Loaded at the first call, since a listing does not need it. */
const VALIDATOR = "node:/typebox/schema/index.mjs";

function convertScalar(value: unknown, type: unknown): unknown {
  if (type === "string") return typeof value === "number" || typeof value === "boolean" ? String(value) : value;
  if (type === "boolean") return value === "true" || value === 1 ? true : value === "false" || value === 0 ? false : value;
  const isNumeric = (type === "number" || type === "integer") && typeof value === "string" && value.trim() !== "";
  return isNumeric && Number.isFinite(Number(value)) ? Number(value) : value;
}

/** Converts only the values that do not match the schema already. */
function convert(value: unknown, schema: unknown, errors: Errors): unknown {
  const fits = (candidate: unknown, part: unknown): boolean => errors(part as Schema, candidate)[0];
  if (!isObject(schema) || fits(value, schema)) return value;
  const { type, items, properties, required, anyOf = schema["oneOf"] } = schema;
  if (Array.isArray(anyOf)) return anyOf.map((part) => convert(value, part, errors)).find((each) => fits(each, schema)) ?? value;
  if (Array.isArray(value)) return value.map((item) => convert(item, items, errors));
  if (!isObject(value) || !isObject(properties)) return convertScalar(value, Array.isArray(type) ? type[0] : type);
  const isUnset = (key: string): boolean =>
    value[key] === null && key in properties && !fits(null, properties[key]) && !(Array.isArray(required) && required.includes(key));
  return Object.fromEntries(Object.keys(value).filter((key) => !isUnset(key)).map((key) => [key, convert(value[key], properties[key], errors)]));
}

export function adaptParameters(parameters: unknown, prepare: (sent: unknown) => unknown): Adapted {
  const schema = adaptSchema(parameters ?? { type: "object", properties: {} }, "`parameters`", "parameters");
  const described = schema.isPlain ? (JSON.parse(JSON.stringify(parameters ?? {})) as Schema) : undefined;
  return {
    describe: schema.describe,
    // The host must not validate, because it would reject input that the tool has yet to repair.
    isPlain: false,
    async parse(sent) {
      if (!described) return schema.parse(prepare(sent));
      const { Errors: errors } = (await import(VALIDATOR)) as { Errors: Errors };
      const value = convert(prepare(sent), described, errors);
      const [fits, found] = errors(described, value);
      const problems = found.map(({ instancePath, message }) => [instancePath.slice(1).replaceAll("/", "."), message].filter(Boolean).join(": "));
      return fits ? { value } : { problems: problems.join("; ") };
    },
  };
}
