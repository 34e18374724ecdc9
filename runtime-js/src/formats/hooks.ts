// Files in a hooks folder: `beforeTool` and `afterTool`.

import type { AfterTool, BeforeTool } from "toolhost";
import { ToolhostContext } from "../context.ts";
import { isObject } from "../schemas.ts";
import { AFTER, BEFORE, type Entries, type Exports, type HookInput } from "./entry.ts";
import { ExportError } from "./tools.ts";

function hookNamed<Hook>(exports: Exports, name: string): Hook | undefined {
  const hook = exports[name] ?? (isObject(exports["default"]) ? exports["default"][name] : undefined);
  if (hook !== undefined && typeof hook !== "function") throw new ExportError(name, "it must be a function");
  return hook as Hook | undefined;
}

export function findHooks(exports: Exports): Entries {
  const entries: Entries = new Map();
  const before = hookNamed<BeforeTool>(exports, "beforeTool");
  const after = hookNamed<AfterTool>(exports, "afterTool");
  // A guard under a misspelt name would silently guard nothing.
  const misspelt = Object.keys(exports).find((name) => /^(before|after)_?tool/i.test(name) && !/^(before|after)Tool$/.test(name));
  if (misspelt && !before && !after) throw new ExportError(misspelt, "hooks are named `beforeTool` and `afterTool`");

  if (before) {
    entries.set(BEFORE, {
      async run(input, call) {
        const { name, args } = input as HookInput;
        const answer: unknown = await before(name, args, new ToolhostContext(call));
        if (answer === null) return null;
        if (answer === undefined || (isObject(answer) && !Array.isArray(answer))) return [answer ?? args];
        throw `beforeTool must return arguments, nothing or null, but returned ${JSON.stringify(answer)}`;
      },
    });
  }
  if (after) {
    entries.set(AFTER, {
      async run(input, call) {
        const { name, args, result, failed } = input as HookInput;
        const answer = await after(name, args, result, Object.assign(new ToolhostContext(call), { failed }));
        return [answer === undefined ? result : answer];
      },
    });
  }
  return entries;
}
