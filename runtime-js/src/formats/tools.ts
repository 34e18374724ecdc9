// Finds the tools among a file's exports, in either format.

import { declared } from "../api/toolhost.ts";
import { OpencodeContext, ToolhostContext } from "../context.ts";
import { DefinitionError } from "../errors.ts";
import { fromOpencode } from "../results.ts";
import { adaptFields, adaptSchema, isObject } from "../schemas.ts";
import type { Entries, Exports, ToolEntry } from "./entry.ts";

/** Says which export a definition error belongs to. */
export class ExportError extends Error {
  readonly export: string;
  readonly key: string | undefined;

  constructor(name: string, cause: unknown) {
    super(`export \`${name}\`: ${cause instanceof Error ? cause.message : String(cause)}`);
    this.export = name;
    this.key = cause instanceof DefinitionError ? cause.key : undefined;
  }
}

/** What other libraries call the schema of a tool's arguments. */
const SCHEMA_KEYS = ["args", "inputSchema", "parameters", "schema"];

/** Under another name a schema would be passed over, and the tool would silently get no arguments. */
function requireSchemaUnder(expected: string, mistaken: string[], definition: Record<string, unknown>): void {
  const other = definition[expected] === undefined && mistaken.find((key) => isObject(definition[key]));
  if (other) throw new DefinitionError(`the schema of its arguments must be named \`${expected}\`, not \`${other}\``, other);
}

/** `undefined` for an export that is not meant as a tool. */
export function toTool(value: unknown, defaultName: string): ToolEntry | undefined {
  if (!isObject(value) || typeof value === "function" || !(declared.has(value) || "description" in value)) return undefined;
  const { run, execute, title, description, annotations, permissions } = value;
  const shared = { title, description, annotations, permissions };
  if (typeof execute === "function") {
    // Only a mix of the two formats: a file that opencode loads has to load here.
    if (declared.has(value)) requireSchemaUnder("args", ["input"], value);
    const finish = (result: unknown): unknown => (result instanceof Promise ? result.then(finish) : fromOpencode(result));
    return {
      ...shared,
      name: defaultName,
      input: adaptFields(value["args"] ?? {}, "`args`"),
      run: (input, call) => finish(execute.call(value, input, new OpencodeContext(call))),
    };
  }
  if (typeof run === "function") {
    requireSchemaUnder("input", SCHEMA_KEYS, value);
    const { name = defaultName, input, output } = value;
    if (typeof name !== "string" || name === "") throw new DefinitionError("`name` must be a string that is not empty", "name");
    return {
      ...shared,
      name,
      input: input === undefined ? adaptFields({}, "`input`") : adaptSchema(input, "`input`", "input"),
      output: output === undefined ? undefined : adaptSchema(output, "`output`", "output"),
      run: (parsed, call) => run.call(value, { input: parsed, ctx: new ToolhostContext(call) }),
    };
  }
  if (declared.has(value)) throw new DefinitionError("a tool needs a `run` or `execute` function");
  return undefined;
}

export function findTools(exports: Exports, stem: string): Entries {
  const entries: Entries = new Map();
  for (const [name, value] of Object.entries(exports)) {
    try {
      const tool = toTool(value, name === "default" ? stem : `${stem}_${name}`);
      if (tool) entries.set(name, tool);
    } catch (cause) {
      throw new ExportError(name, cause);
    }
  }
  return entries;
}
