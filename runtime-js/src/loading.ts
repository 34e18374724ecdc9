// Imports a file and tells the host what is in it.

import { op_toolhost_described, op_toolhost_load_failed } from "ext:core/ops";
import { runAs } from "./activity.ts";
import { DefinitionError, locateError } from "./errors.ts";
import { AFTER, BEFORE, type Entries, type Exports, type ToolEntry } from "./formats/entry.ts";
import { findHooks } from "./formats/hooks.ts";
import { findPluginEntries } from "./formats/plugins.ts";
import { ownExports, ShapeError } from "./formats/shapes.ts";
import { ExportError, findTools } from "./formats/tools.ts";

/** Each file's entries, by load id. A call that arrives before its load has finished waits on a promise. */
const loaded = new Map<number, Entries | PromiseWithResolvers<Entries>>();

export function entriesOf(load: number): Entries | Promise<Entries> {
  const known = loaded.get(load) ?? Promise.withResolvers<Entries>();
  if (known instanceof Map) return known;
  loaded.set(load, known);
  return known.promise;
}

export function forgetLoad(load: number): void {
  loaded.delete(load);
}

/** Kept out of the snapshots, since few sandboxes need it. */
const PI = "node:/toolhost/formats/pi/extension.ts";

async function findGuardEntries(exports: Exports, kind: string, url: string): Promise<Entries> {
  if (kind === "hook") return findHooks(exports);
  if (kind === "plugin") return findPluginEntries(exports, url);
  return ((await import(PI)) as typeof import("./formats/pi/extension.ts")).startExtension(exports);
}

interface LoadOptions {
  url: string;
  stem: string;
  kind: string;
  describe: boolean;
}

export function load(id: number, url: string, stem: string, kind: string, describe: boolean): void {
  loadExports(id, () => import(url), { url, stem, kind, describe });
}

export function loadExports(id: number, importFile: () => Promise<Exports>, { url, stem, kind, describe }: LoadOptions): void {
  void runAs(id, async () => {
    const waiting = (): PromiseWithResolvers<Entries> => (loaded.get(id) as PromiseWithResolvers<Entries>) ?? Promise.withResolvers();
    try {
      const exports = ownExports(await importFile());
      const entries = kind === "tool" ? findTools(exports, stem) : await findGuardEntries(exports, kind, url);
      const tools = describe ? await describeTools(entries) : [];
      op_toolhost_described({ tools, hasBeforeHook: entries.has(BEFORE), hasAfterHook: entries.has(AFTER) });
      waiting().resolve(entries);
      loaded.set(id, entries);
    } catch (error) {
      const failure = error instanceof ExportError || error instanceof ShapeError ? { ...error, message: error.message } : locateError(error);
      op_toolhost_load_failed(failure);
      const failed = waiting();
      failed.promise.catch(() => {});
      failed.reject(`the file did not load: ${failure.message}`);
      loaded.set(id, failed);
    }
  });
}

async function describeTools(entries: Entries): Promise<object[]> {
  const tools: object[] = [];
  for (const [entry, tool] of entries) {
    try {
      if ("name" in tool) tools.push(await describeTool(entry, tool));
    } catch (cause) {
      throw new ExportError(entry, cause);
    }
  }
  return tools;
}

async function describeTool(entry: string, tool: ToolEntry): Promise<object> {
  const { name, title, description = "", input, output } = tool;
  if (typeof description !== "string") throw new DefinitionError("`description` must be a string", "description");
  return {
    entry,
    name,
    title: typeof title === "string" ? title : undefined,
    description,
    inputSchema: JSON.stringify(await input.describe("input")),
    outputSchema: JSON.stringify(await output?.describe("output")),
    hostChecksInput: input.isPlain,
    hostChecksOutput: output?.isPlain ?? false,
    annotations: JSON.stringify(tool.annotations),
    permissions: JSON.stringify(tool.permissions),
    alwaysAsks: tool.alwaysAsks ?? false,
  };
}
