// One interface for every kind of schema: zod 4, zod 3, other Standard Schemas and plain JSON Schema.

import { z } from "zod";
import { DefinitionError } from "./errors.ts";

type Json = Record<string, unknown>;
type Side = "input" | "output";
type PathPart = PropertyKey | { key: PropertyKey };

interface Issue {
  message: string;
  path?: readonly PathPart[] | undefined;
}

type Validated = { value?: unknown; issues?: readonly Issue[] | undefined };

interface Standard {
  "~standard": {
    validate(value: unknown): Validated | Promise<Validated>;
    jsonSchema?: Record<Side, (options: { target: string }) => Json>;
  };
}

interface Zod3 {
  _def: { typeName: string };
  isOptional(): boolean;
  safeParseAsync(value: unknown): Promise<{ data?: unknown; error?: { issues: Issue[] } }>;
}

export interface Parsed {
  value?: unknown;
  problems?: string;
  /** Where each problem is. */
  paths?: string[][];
}

/** A schema of any kind, behind the common interface. */
export interface Adapted {
  /** Set for a plain JSON Schema, which only the host can check. */
  isPlain: boolean;
  parse(value: unknown): Parsed | Promise<Parsed>;
  describe(side: Side): Json | Promise<Json>;
}

const MAX_PROBLEMS = 20;

export function isObject(value: unknown): value is Json {
  return (typeof value === "object" && value !== null) || typeof value === "function";
}

function isZod4(value: unknown): value is z.ZodType {
  return isObject(value) && "_zod" in value;
}

function isZod3(value: unknown): value is Zod3 {
  return isObject(value) && !isZod4(value) && isObject(value["_def"]) && typeof value["safeParseAsync"] === "function";
}

function isValidator(value: unknown): boolean {
  return isZod4(value) || isZod3(value) || (isObject(value) && "~standard" in value);
}

function toParsed({ value, issues }: Validated): Parsed {
  if (!issues) return { value };
  const paths = issues.map(({ path = [] }) => Array.from(path, (part) => String(typeof part === "object" ? part.key : part)));
  const problems = issues.slice(0, MAX_PROBLEMS).map(({ message }, index) => {
    const field = paths[index]!.join(".");
    return field ? `${field}: ${message}` : message;
  });
  return { problems: problems.join("; "), paths };
}

function validatorOf(schema: unknown): (value: unknown) => Validated | Promise<Validated> {
  if (isZod3(schema)) {
    return (value) => schema.safeParseAsync(value).then(({ data, error }) => ({ value: data, issues: error?.issues }));
  }
  if (!isValidator(schema)) return (value) => ({ value });
  const standard = (schema as Standard)["~standard"];
  return (value) => standard.validate(value);
}

async function describeZod3(schema: Zod3): Promise<Json> {
  const converter = "node:/zod-to-json-schema/index.js";
  const { zodToJsonSchema } = (await import(converter)) as { zodToJsonSchema(schema: Zod3, options: Json): Json };
  return zodToJsonSchema(schema, { $refStrategy: "none", removeAdditionalStrategy: "strict" });
}

/** The JSON Schema for each type that JSON lacks. zod would describe these as accepting anything. */
const JSON_SCHEMA_FOR: Record<string, Json> = {
  date: { type: "string", format: "date-time" },
  bigint: { anyOf: [{ type: "integer" }, { type: "string", pattern: "^-?[0-9]+$" }] },
  set: { type: "array" },
};

function describeZod4(schema: z.ZodType, io: Side): Json {
  return z.toJSONSchema(schema, {
    io,
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      if (!jsonSchema.type) Object.assign(jsonSchema, JSON_SCHEMA_FOR[zodSchema["_zod"].def.type]);
    },
  }) as Json;
}

function describerOf(schema: unknown, what: string, key: string): Adapted["describe"] {
  if (isZod4(schema)) return (side) => describeZod4(schema, side);
  if (isZod3(schema)) return () => describeZod3(schema);
  if (isValidator(schema)) {
    const converter = (schema as Standard)["~standard"].jsonSchema;
    if (!converter) throw new DefinitionError(`${what} cannot give a JSON Schema; use zod or a plain JSON Schema`, key);
    return (side) => converter[side]({ target: "draft-2020-12" });
  }
  if (typeof schema === "object" && schema !== null && !Array.isArray(schema)) return () => schema as Json;
  const found = typeof schema === "string" ? JSON.stringify(schema) : typeof schema;
  throw new DefinitionError(`${what} must be a schema, such as z.string(), but is ${found}`, key);
}

/** `what` names the schema in errors, and `key` is where to point in the source. */
export function adaptSchema(schema: unknown, what: string, key = what): Adapted {
  // A bare map of fields, where `z.object` was left out.
  if (!isValidator(schema) && isObject(schema) && Object.values(schema).some(isValidator)) return adaptFields(schema, what);
  const describe = describerOf(schema, what, key);
  const validate = validatorOf(schema);
  return {
    isPlain: !isValidator(schema),
    describe,
    parse(value) {
      const validated = validate(value);
      return validated instanceof Promise ? validated.then(toParsed) : toParsed(validated);
    },
  };
}

/** opencode's `args`: a schema for each field. */
export function adaptFields(fields: unknown, what: string): Adapted {
  if (isValidator(fields)) return adaptSchema(fields, what);
  if (!isObject(fields) || Array.isArray(fields)) throw new DefinitionError(`${what} must be an object of schemas`, "args");
  const entries = Object.entries(fields);
  if (entries.every(([, field]) => isZod4(field))) return adaptSchema(z.object(fields as z.ZodRawShape), what);
  if (fields["type"] === "object" && isObject(fields["properties"])) return adaptSchema(fields, what);

  const parts = entries.map(([name, field]) => ({
    name,
    field,
    describe: describerOf(field, `the argument \`${name}\``, name),
    validate: validatorOf(field),
  }));
  return {
    isPlain: entries.some(([, field]) => !isValidator(field)),
    async describe(side) {
      const properties: Json = {};
      const required: string[] = [];
      for (const { name, field, describe, validate } of parts) {
        const { $schema: _, ...schema } = await describe(side);
        // Early JSON Schema drafts put `required` on the field itself, and people still write it that way.
        const { required: isRequired, ...rest } = schema;
        properties[name] = typeof isRequired === "boolean" ? rest : schema;
        if (isValidator(field) ? (await validate(undefined)).issues : isRequired !== false && !("default" in schema)) required.push(name);
      }
      return { type: "object", properties, required };
    },
    async parse(input) {
      const value: Json = {};
      const issues: Issue[] = [];
      for (const { name, validate } of parts) {
        const validated = await validate((input as Json)[name]);
        if (validated.value !== undefined) value[name] = validated.value;
        issues.push(...(validated.issues ?? []).map(({ message, path = [] }) => ({ message, path: [name, ...path] })));
      }
      return toParsed({ value, issues: issues.length > 0 ? issues : undefined });
    },
  };
}
