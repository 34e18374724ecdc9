// The module "bun". Its default export is also the global `Bun`.
//
// Invariant: nothing in this folder checks a permission. Every effect goes
// through `node:fs`, `node:child_process` or `Deno.serve`, whose ops are checked in Rust.
//
// Invariant: top-level code only defines things, as it runs while the snapshot
// is made.

import process from "node:process";
import * as missing from "./missing.ts";
import * as supported from "./supported.ts";

export * from "./missing.ts";
export * from "./supported.ts";

export default {
  ...missing,
  ...supported,
  get argv(): string[] {
    return process.argv;
  },
  get isMainThread(): boolean {
    return supported.isMainThread;
  },
  get cwd(): string {
    return process.cwd();
  },
};
