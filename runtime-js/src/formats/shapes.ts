// Detects hooks and plugins with unrecognised exports. Ignoring one would let through the calls that it should guard.

import { isObject } from "../schemas.ts";
import type { Exports } from "./entry.ts";

/** Matches `ShapeMismatch` in `crates/protocol`. */
type ShapeMismatch = "nothingKnown" | "unknownHook";

export class ShapeError extends Error {
  readonly mismatch: ShapeMismatch;
  readonly export: string | undefined;

  constructor(mismatch: ShapeMismatch, message: string, name?: string) {
    super(name === undefined ? message : `export \`${name}\`: ${message}`);
    this.mismatch = mismatch;
    this.export = name;
  }
}

/** Whether `value` is a function, or contains one within `depth` levels. */
export function holdsCode(value: unknown, depth = 2): boolean {
  return typeof value === "function" || (depth > 0 && isObject(value) && Object.values(value).some((member) => holdsCode(member, depth - 1)));
}

/** How many letters one word has that the other lacks. Swapped letters cost nothing. */
function lettersApart(written: string, meant: string): number {
  const missing = [...meant];
  const extra = [...written].filter((letter) => !missing.includes(letter) || !missing.splice(missing.indexOf(letter), 1));
  return Math.max(extra.length, missing.length);
}

/** The hook that a name seems to mean: a typing slip, or what another system calls it. */
export function hookMeantBy(name: string): "beforeTool" | "afterTool" | undefined {
  const plain = name.toLowerCase().replace(/[^a-z]/g, "");
  if (/^(on)?(tool(execute|call)?)?(after$|(after|post)(tool|call|exec|hook))|^(on)?toolresult$/.test(plain)) return "afterTool";
  if (/^(on)?(tool(execute|call)?)?(before$|(before|pre)(tool|call|exec|hook))|^(on)?toolcall$/.test(plain)) return "beforeTool";
  return (["beforeTool", "afterTool"] as const).find((hook) => lettersApart(plain, hook.toLowerCase()) <= 1);
}

/** A module's exports. One that was compiled to CommonJS keeps them one level down. */
export function ownExports(module: Exports): Exports {
  const { "module.exports": compiled, ...exports } = module;
  return isObject(compiled) && compiled["__esModule"] ? compiled : exports;
}
