// Files in a hooks folder: `beforeTool` and `afterTool`.

import type { AfterTool, BeforeTool } from "toolhost";
import { ToolhostContext } from "../context.ts";
import { isObject } from "../schemas.ts";
import { AFTER, BEFORE, type Entries, type Exports, type HookInput } from "./entry.ts";
import { holdsCode, hookMeantBy, ShapeError } from "./shapes.ts";
import { ExportError } from "./tools.ts";

function hookNamed<Hook>(exports: Exports, name: string): Hook | undefined {
  const hook = exports[name] ?? (isObject(exports["default"]) ? exports["default"][name] : undefined);
  if (hook !== undefined && typeof hook !== "function") throw new ExportError(name, "it must be a function");
  return hook as Hook | undefined;
}

/**
 * Snapshots `value` before a hook can mutate it. The returned function gives `[answer]`, or `[]` if nothing changed, so
 * that the host keeps its original bytes.
 */
export function replacementFor(value: unknown): (answer: unknown) => unknown[] {
  const original = JSON.stringify(value);
  return (answer) => (JSON.stringify(answer) === original ? [] : [answer]);
}

/**
 * Whether `answer` is another framework's form of refusal. It would otherwise be taken for new arguments, and let the
 * call through.
 */
function readsAsRefusal(answer: unknown, args: object): boolean {
  if (!isObject(answer)) return false;
  const isArgument = (key: string): boolean => key in args && Object.keys(args).every((given) => given in answer);
  const says = (key: string, ...words: unknown[]): boolean => words.includes(answer[key]) && !isArgument(key);
  return says("decision", "block", "deny") || says("allow", false) || says("block", true) || says("continue", false);
}

export function findHooks(exports: Exports): Entries {
  const entries: Entries = new Map();
  const before = hookNamed<BeforeTool>(exports, "beforeTool");
  const after = hookNamed<AfterTool>(exports, "afterTool");
  for (const [name, value] of Object.entries({ ...(exports["default"] as object), ...exports })) {
    const meant = holdsCode(value) && hookMeantBy(name);
    if (meant && !(meant === "beforeTool" ? before : after)) throw new ShapeError("unknownHook", "hooks are named `beforeTool` and `afterTool`", name);
  }
  if (!before && !after) throw new ShapeError("nothingKnown", "it exports no hook; export a function named `beforeTool` or `afterTool`");

  if (before) {
    entries.set(BEFORE, {
      async run(input, call) {
        const { name, args } = input as HookInput;
        const replacing = replacementFor(args);
        const answer: unknown = await before(name, args, new ToolhostContext(call));
        if (answer === null) return null;
        if (readsAsRefusal(answer, args)) throw `it returned ${JSON.stringify(answer)}`;
        if (answer === undefined || (isObject(answer) && !Array.isArray(answer))) return replacing(answer ?? args);
        throw `beforeTool must return arguments, nothing or null, but returned ${JSON.stringify(answer)}`;
      },
    });
  }
  if (after) {
    entries.set(AFTER, {
      async run(input, call) {
        const { name, args, result, failed, part } = input as HookInput;
        const replacing = replacementFor(result);
        const answer = await after(name, args, result, Object.assign(new ToolhostContext(call), { failed, part: part ?? undefined }));
        return replacing(answer === undefined ? result : answer);
      },
    });
  }
  return entries;
}
