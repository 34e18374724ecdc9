// opencode 2 plugins: `setup(ctx)` adds tools and hooks.

import { op_toolhost_client } from "ext:core/ops";
import type { Plugin, Registration, ToolContent, ToolEditor, ToolHooks, ToolInfo, ToolResult } from "@opencode/plugin";
import { currentActivity } from "../activity.ts";
import { type Call, project, ToolhostContext } from "../context.ts";
import { DefinitionError } from "../errors.ts";
import { toBlock } from "../results.ts";
import { currentCall } from "../running.ts";
import { type Adapted, adaptSchema, isObject } from "../schemas.ts";
import { absent, withAbsent } from "./absent.ts";
import { afterEdits, fromBlocks, joinTexts, textOf } from "./blocks.ts";
import { AFTER, BEFORE, type Entries, type HookInput, type ToolEntry } from "./entry.ts";
import { replacementFor } from "./hooks.ts";
import { ShapeError } from "./shapes.ts";
import { named } from "./tools.ts";

type Callback = (event: never) => unknown;

/** What a plugin has registered and not disposed of, by the kind of callback. */
class Registry {
  readonly #callbacks = { transform: new Set<Callback>(), "execute.before": new Set<Callback>(), "execute.after": new Set<Callback>(), evaluate: new Set<Callback>() };
  isListed = false;

  async add(kind: string, known: string[], callback: Callback): Promise<Registration> {
    if (!known.includes(kind)) throw new ShapeError("unknownHook", `opencode has no hook \`${kind}\` here; use \`${known.join("` or `")}\``);
    if (this.isListed) throw new Error(`toolhost takes \`${kind}\` only while \`setup\` runs`);
    const [callbacks, own]: [Set<Callback>, Callback] = [this.of(kind), (event) => callback(event)];
    callbacks.add(own);
    return { dispose: async () => void callbacks.delete(own) };
  }

  of(kind: string): Set<Callback> {
    return (this.#callbacks as Record<string, Set<Callback>>)[kind]!;
  }

  async emit<Event>(kind: string, event: Event): Promise<Event> {
    for (const callback of this.of(kind)) await callback(event as never);
    return event;
  }
}

function nameOf({ name, options }: ToolInfo): string {
  return [options?.namespace, name].filter(Boolean).join("_").replace(/[^\w-]/g, "_");
}

/** Replays the transforms. The editor shows only this plugin's tools, but may remove any by name. */
function transformed(registry: Registry): { tools: (ToolInfo & { id: string })[]; removed: Set<string> } {
  const [tools, removed] = [new Map<string, ToolInfo>(), new Set<string>()];
  const list = (): (ToolInfo & { id: string })[] => [...tools].map(([id, tool]) => ({ ...tool, id }));
  const editor: ToolEditor = {
    list,
    get: (id) => list().find((tool) => tool.id === id),
    add(tool) {
      tools.set(nameOf(tool), { ...tool });
      removed.delete(nameOf(tool));
    },
    update: (id, change) => void (tools.has(id) && change(tools.get(id)!)),
    remove: (id) => void (tools.delete(id) || removed.add(id)),
    namespace() {},
  };
  for (const transform of registry.of("transform")) transform(editor as never);
  return { tools: list(), removed };
}

function idsOf(call: Call): { sessionID: string; agent: string; messageID: string; id: string } {
  return { sessionID: call.session.id, agent: call.session.agent, messageID: call.publicId, id: call.publicId };
}

function adaptValue(schema: unknown, key: string): Adapted {
  if (isObject(schema) && "ast" in schema && !("~standard" in schema)) {
    throw new DefinitionError(`\`${key}\` is an Effect schema; use zod, a Standard Schema or a plain JSON Schema`, key);
  }
  return adaptSchema(schema, `\`${key}\``, key);
}

function toEntry(tool: ToolInfo & { id: string }): ToolEntry {
  return {
    name: tool.id,
    description: tool.description,
    input: adaptValue(tool.input ?? {}, "input"),
    output: tool.output === undefined ? undefined : adaptValue(tool.output, "output"),
    async run(input, call) {
      const progress = async (update: Record<string, unknown>): Promise<void> =>
        new ToolhostContext(call).progress(String(update["title"] ?? update["status"] ?? "working"));
      const context = { ...idsOf(call), signal: call.controller.signal, progress, tool: absent("opencode's context.tool") };
      const result = await tool.execute(input, context);
      if (!isObject(result)) return result;
      const { content = [], output, metadata } = result as ToolResult;
      const parts: readonly ToolContent[] = typeof content === "string" ? [{ type: "text", text: content }] : content;
      const blocks = parts.map((part) => (part.type === "text" ? part : toBlock({ ...part, url: part.uri, filename: part.name ?? "attachment" })));
      return fromBlocks({ content: blocks, structuredContent: output }, metadata);
    },
  };
}

/** The plugin's `ctx.storage`. The host stores the data, separately for each file. */
function storageOf(file: string): Plugin.Context["storage"] {
  const request = async <Answer>(operation: object): Promise<Answer> =>
    JSON.parse(await op_toolhost_client(currentActivity() ?? 0, "storage", JSON.stringify({ file, operation }))) as Answer;
  return {
    get: async (key) => (await request<unknown[]>({ get: key }))[0],
    set: async (key, value) => void (await request({ set: [key, value] })),
    remove: async (key) => void (await request({ remove: key })),
    async scan({ prefix, after = "", limit }) {
      const all = await request<[string, unknown][]>({ scan: prefix });
      const later = all.filter(([key]) => key > after);
      const entries = later.slice(0, limit).map(([key, value]) => ({ key, value }));
      return entries.length < later.length ? { entries, next: entries.at(-1)?.key ?? after } : { entries };
    },
  };
}

function contextOf(registry: Registry, file: string): object {
  const { directory, worktree } = project;
  const tool = {
    transform: (callback: Callback) => registry.add("transform", ["transform"], callback),
    hook: (name: string, callback: Callback) => registry.add(name, ["execute.before", "execute.after"], callback),
    list: async () => transformed(registry).tools,
  };
  const permission = {
    hook: (name: string, callback: Callback) => registry.add(name, ["evaluate"], callback),
    async assert({ action, resources, save }: { action: string; resources: string[]; save?: string[] }) {
      const call = currentCall();
      if (!call) throw new Error("ctx.permission.assert() only works during a call");
      await new ToolhostContext(call).ask({ permission: action, patterns: resources, always: save ?? [] });
    },
  };
  const known = {
    options: {},
    location: { directory, project: { id: encodeURIComponent(worktree), directory: worktree, canonical: worktree } },
    storage: storageOf(file),
    tool: withAbsent(tool, "opencode's ctx.tool."),
    permission: withAbsent(permission, "opencode's ctx.permission."),
  };
  return withAbsent(known, "opencode's ctx.");
}

async function before(registry: Registry, { name, args }: HookInput, call: Call): Promise<unknown[]> {
  const replacing = replacementFor(args);
  const event = await registry.emit<ToolHooks["execute.before"]>("execute.before", { ...idsOf(call), tool: name, input: args });
  if (event.tool !== name) throw `it sends the call to ${event.tool}, which toolhost cannot do`;
  const asked = { ...idsOf(call), action: name, resources: ["*"], effect: "allow", message: undefined as string | undefined };
  const { effect, message } = await registry.emit("evaluate", asked);
  if (effect === "ask") await new ToolhostContext(call).ask(message ?? `Run ${name}?`);
  else if (effect !== "allow") throw message ?? "its permission hook denied the call";
  return replacing(event.input);
}

async function after(registry: Registry, { name, args, result, failed }: HookInput, call: Call): Promise<unknown[]> {
  const [text, replacing] = [textOf(result), replacementFor(result)];
  const ended = failed
    ? { status: "error" as const, error: { message: text } }
    : { status: "completed" as const, result: { content: [{ type: "text" as const, text }], ...(typeof result === "string" ? {} : { output: result }) } };
  const event = await registry.emit<ToolHooks["execute.after"]>("execute.after", { ...idsOf(call), tool: name, input: args, ...ended });
  if (event.status === "error") return replacing(event.error.message);
  const { content, output } = event.result;
  return replacing(content === undefined ? (output ?? "") : afterEdits(text, joinTexts(content), output));
}

export async function startVersion2(plugin: Plugin.Plugin, file: string): Promise<Entries> {
  const registry = new Registry();
  await plugin.setup(contextOf(registry, file) as Plugin.Context);
  registry.isListed = true;

  const { tools, removed } = transformed(registry);
  const entries: Entries = new Map(tools.map((tool) => [tool.id, named(tool.id, () => toEntry(tool))]));
  if (removed.size + registry.of("execute.before").size + registry.of("evaluate").size > 0) {
    entries.set(BEFORE, {
      run(input, call) {
        if (removed.has((input as HookInput).name)) throw "the plugin removes this tool";
        return before(registry, input as HookInput, call);
      },
    });
  }
  if (registry.of("execute.after").size > 0) entries.set(AFTER, { run: (input, call) => after(registry, input as HookInput, call) });
  return entries;
}
