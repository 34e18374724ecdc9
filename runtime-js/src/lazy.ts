// Loads a built-in module at the moment that it is needed, synchronously.

import { core } from "ext:core/mod.js";

/** Every Node module that `bun/` and `node/` import. */
const NODE_MODULES = ["process", "module", "buffer", "events", "stream", "util", "url", "path", "os", "fs", "fs/promises", "child_process"];

export function loadNow<Module>(specifier: string): Module {
  return core.createLazyLoader<Module>(specifier)();
}

/**
 * Loads one of our files that imports Node modules. They are loaded first, because deno_core aborts if linking has to
 * start one.
 */
export function loadOverNode<Module>(file: string): Module {
  for (const name of NODE_MODULES) loadNow(`node:${name}`);
  return loadNow(`node:/toolhost/${file}`);
}
