// Finds the tools among a file's exports, in any format.

import { declared } from "../api/toolhost.ts";
import { OpencodeContext, ToolhostContext } from "../context.ts";
import { DefinitionError } from "../errors.ts";
import { fromOpencode } from "../results.ts";
import { type Adapted, adaptFields, adaptSchema, isObject } from "../schemas.ts";
import { toAgentTool } from "./agents.ts";
import type { Entries, Exports, ToolEntry } from "./entry.ts";
import { toXmcpTool } from "./xmcp.ts";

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

/** Runs `read`, and attributes any error to the export `name`. */
export function named<Result>(name: string, read: () => Result): Result {
  try {
    return read();
  } catch (cause) {
    throw new ExportError(name, cause);
  }
}

/** opencode never parses arguments, so a tool that declares none may still count on what was sent. */
function adaptArgs(args: unknown): Adapted {
  const adapted = adaptFields(args, "`args`");
  return Object.keys(args as object).length > 0 ? adapted : { ...adapted, parse: (value) => ({ value }) };
}

/** What other libraries call the schema of a tool's arguments. */
const SCHEMA_KEYS = ["args", "inputSchema", "parameters", "schema"];

/**
 * Throws if the schema is under one of the `mistaken` keys. It would be ignored there, and the tool would silently get
 * no arguments.
 */
function requireSchemaUnder(expected: string, mistaken: string[], definition: Record<string, unknown>): void {
  const other = definition[expected] === undefined && mistaken.find((key) => isObject(definition[key]));
  if (other) throw new DefinitionError(`the schema of its arguments must be named \`${expected}\`, not \`${other}\``, other);
}

/** A tool in our own format or opencode's. `undefined` for an export that is not meant as one. */
export function toTool(value: unknown, defaultName: string): ToolEntry | undefined {
  if (!isObject(value) || typeof value === "function" || !(declared.has(value) || "description" in value)) return undefined;
  const { run, execute, title, description, annotations, permissions } = value;
  const shared = { title, description, annotations, permissions };
  if (typeof execute === "function") {
    // Reject only a mix of our format and opencode's, because any file that opencode loads must load here.
    if (declared.has(value)) requireSchemaUnder("args", ["input"], value);
    const finish = (result: unknown): unknown => (result instanceof Promise ? result.then(finish) : fromOpencode(result));
    return {
      ...shared,
      name: defaultName,
      input: adaptArgs(value["args"] ?? {}),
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

/** The members of a plain object, which may be a set of tools. Getters are left alone. */
function membersOf(value: unknown): [string, unknown][] {
  if (!isObject(value) || Object.getPrototypeOf(value) !== Object.prototype) return [];
  return Object.entries(Object.getOwnPropertyDescriptors(value)).map(([key, member]) => [key, member.value]);
}

export function findTools(exports: Exports, stem: string): Entries {
  const entries: Entries = new Map();
  const wholeFile = named("default", () => toXmcpTool(exports, stem));
  if (wholeFile) entries.set("default", wholeFile);

  // These frameworks often export one tool several times: by name, as the default and in a set.
  const taken = new Set<unknown>();
  const takeAgentTool = (entry: string, value: unknown, name: string): boolean => {
    if (taken.has(value)) return true;
    const tool = declared.has(value as object) ? undefined : named(entry, () => toAgentTool(value, name));
    if (tool) entries.set(entry, tool);
    if (tool) taken.add(value);
    return tool !== undefined;
  };
  const sets: [string, unknown][] = [];
  for (const [name, value] of Object.entries(exports).toSorted(([one], [other]) => Number(one === "default") - Number(other === "default"))) {
    if (takeAgentTool(name, value, name === "default" ? stem : name)) continue;
    const tool = named(name, () => toTool(value, name === "default" ? stem : `${stem}_${name}`));
    if (tool) entries.set(name, tool);
    else sets.push([name, value]);
  }
  for (const [name, set] of sets) {
    for (const [key, value] of membersOf(set)) takeAgentTool(`${name}.${key}`, value, key);
  }
  return entries;
}
