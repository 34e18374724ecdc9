// opencode 1 plugins, for their `tool`, `tool.execute.before` and `tool.execute.after` entries.

import type { CallInfo, Hooks, Plugin, PluginInput } from "@opencode-ai/plugin";
import { type Call, project } from "../context.ts";
import { isObject } from "../schemas.ts";
import { textOf } from "./blocks.ts";
import { AFTER, BEFORE, type Entries, type Exports, type HookInput } from "./entry.ts";
import { replacementFor } from "./hooks.ts";
import { holdsCode, hookMeantBy, ShapeError } from "./shapes.ts";
import { named, toTool } from "./tools.ts";

/** There is no opencode server here. Logs and toasts go to the log; anything else says what is missing. */
function absentClient(path: string): unknown {
  return new Proxy(() => {}, {
    get: (_, name) => (typeof name === "string" && name !== "then" ? absentClient(`${path}.${name}`) : undefined),
    async apply(_, __, [request]: { body?: { message?: string } }[]) {
      if (!/\.(log|showToast)$/.test(path)) throw new Error(`opencode's ${path}() is not available in toolhost`);
      console.info(request?.body?.message ?? "");
    },
  });
}

function callInfo(tool: string, call: Call): CallInfo {
  return { tool, sessionID: call.session.id, callID: call.publicId };
}

/** The first words of opencode's hooks and events that are not about a tool's call. */
const OTHER_SUBJECTS =
  /^(auth|chat|command|config|dispose|event|experimental|file|installation|lsp|message|permission|provider|server|session|shell|stop|todo|tui)(\.|$)/;
const TOOL_HOOKS = ["tool.execute.before", "tool.execute.after", "tool.definition"];

function requireKnownHooks(hooks: Hooks): Hooks {
  const isKnown = (key: string, value: unknown): boolean =>
    key === "tool" || OTHER_SUBJECTS.test(key) || (TOOL_HOOKS.includes(key) && typeof value === "function");
  const [unknown] =
    Object.entries(hooks).find(([key, value]) => !isKnown(key, value) && holdsCode(value)) ??
    Object.entries(hooks.tool ?? {}).find(([, tool]) => holdsCode(tool) && typeof tool.execute !== "function") ??
    [];
  if (unknown === undefined && typeof hooks !== "function") return hooks;
  const found = unknown === undefined ? "a function" : `\`${unknown}\`, which is neither a tool nor a hook of opencode`;
  throw new ShapeError("unknownHook", `the plugin returns ${found}; hooks are named \`tool.execute.before\` and \`tool.execute.after\``);
}

function pluginsAmong(exports: Exports): Plugin[] {
  const main = exports["default"];
  if (isObject(main) && typeof main["server"] === "function") return [main["server"] as Plugin];
  // This plugin only extends opencode's terminal UI.
  if (isObject(main) && Object.keys(main).every((key) => key === "id" || key === "tui") && "tui" in main) return [];
  const remedy = "a plugin is a function that returns its hooks, or a default export with `setup`";
  for (const [name, value] of Object.entries(exports)) {
    const isPlainObject = isObject(value) && typeof value !== "function";
    const names = [name, ...(isPlainObject ? Object.keys(value) : [])];
    if (holdsCode(value) && ((isPlainObject && name === "default") || names.some(hookMeantBy))) {
      throw new ShapeError("unknownHook", `toolhost does not know this shape; ${remedy}`, name);
    }
  }
  const plugins = [...new Set(Object.values(exports))].filter((value) => typeof value === "function");
  if (plugins.length > 0) return plugins as Plugin[];
  throw holdsCode(exports, 3) ? new ShapeError("nothingKnown", `it exports no plugin; ${remedy}`) : `it exports no plugin; ${remedy}`;
}

async function startPlugins(exports: Exports): Promise<Hooks[]> {
  const input: PluginInput = {
    ...project,
    project: { id: encodeURIComponent(project.worktree), worktree: project.worktree },
    client: absentClient("client"),
    get $() {
      return (globalThis as unknown as { Bun: { $: unknown } }).Bun.$;
    },
  };
  const started: Hooks[] = [];
  for (const plugin of pluginsAmong(exports)) started.push(requireKnownHooks((await plugin(input)) ?? {}));
  return started;
}

export async function startVersion1(exports: Exports): Promise<Entries> {
  const entries: Entries = new Map();
  const plugins = await startPlugins(exports);
  for (const [name, definition] of plugins.flatMap((plugin) => Object.entries(plugin.tool ?? {}))) {
    const tool = named(name, () => toTool(definition, name));
    if (tool) entries.set(name, tool);
  }
  if (plugins.some((plugin) => plugin["tool.execute.before"])) {
    entries.set(BEFORE, {
      async run(input, call) {
        const { name, args } = input as HookInput;
        const [output, replacing] = [{ args }, replacementFor(args)];
        for (const plugin of plugins) await plugin["tool.execute.before"]?.(callInfo(name, call), output);
        return replacing(output.args);
      },
    });
  }
  if (plugins.some((plugin) => plugin["tool.execute.after"])) {
    entries.set(AFTER, {
      async run(input, call) {
        const { name, args, result, failed } = input as HookInput;
        if (failed) return [];
        const text = textOf(result);
        const output = { title: "", output: text, metadata: {} };
        for (const plugin of plugins) await plugin["tool.execute.after"]?.({ ...callInfo(name, call), args }, output);
        return output.output === text ? [] : [output.output];
      },
    });
  }
  return entries;
}
