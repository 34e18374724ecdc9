// opencode 1 plugins, for their `tool`, `tool.execute.before` and `tool.execute.after` entries.

import type { CallInfo, Hooks, Plugin, PluginInput } from "@opencode-ai/plugin";
import { type Call, project } from "../context.ts";
import { isObject } from "../schemas.ts";
import { AFTER, BEFORE, type Entries, type Exports, type HookInput } from "./entry.ts";
import { replacementFor } from "./hooks.ts";
import { ExportError, toTool } from "./tools.ts";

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

async function startPlugins(exports: Exports): Promise<Hooks[]> {
  const main = exports["default"];
  const plugins = isObject(main) && "server" in main ? [main["server"]] : new Set(Object.values(exports));
  const input: PluginInput = {
    ...project,
    project: { id: encodeURIComponent(project.worktree), worktree: project.worktree },
    client: absentClient("client"),
    get $() {
      return (globalThis as unknown as { Bun: { $: unknown } }).Bun.$;
    },
  };
  const started: Hooks[] = [];
  for (const plugin of plugins) {
    if (typeof plugin === "function") started.push((await (plugin as Plugin)(input)) ?? {});
  }
  return started;
}

export async function findPluginEntries(exports: Exports): Promise<Entries> {
  const entries: Entries = new Map();
  const plugins = await startPlugins(exports);
  for (const [name, definition] of plugins.flatMap((plugin) => Object.entries(plugin.tool ?? {}))) {
    try {
      const tool = toTool(definition, name);
      if (tool) entries.set(name, tool);
    } catch (cause) {
      throw new ExportError(name, cause);
    }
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
        const text = typeof result === "string" ? result : JSON.stringify(result);
        const output = { title: "", output: text, metadata: {} };
        for (const plugin of plugins) await plugin["tool.execute.after"]?.({ ...callInfo(name, call), args }, output);
        return output.output === text ? [] : [output.output];
      },
    });
  }
  return entries;
}
