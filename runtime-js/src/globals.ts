// The globals that we add to Deno's, or put in place of them.

import { fetchThroughHost } from "./fetch.ts";
import { loadOverNode } from "./lazy.ts";
import { createConsole } from "./logging.ts";
import { capturePrinting } from "./printing.ts";
import { listenForUncaught } from "./uncaught.ts";
import { asInBun, isMainThread } from "./workers.ts";
import { separateRandomNumbers } from "./random.ts";

const console = createConsole();

let bunObject: unknown;
const bun = (): unknown => (bunObject ??= loadOverNode<{ default: unknown }>("bun/index.ts").default);

/** `require` for an ES module, as Bun gives it. */
function requireFor(url: string): unknown {
  return loadOverNode<{ createRequire(url: string): unknown }>("node/require.ts").createRequire(url);
}

/** Bun's names for what `import.meta` knows. */
function extendMeta(meta: { url: string; dirname: string; filename: string }): void {
  Object.assign(meta, { dir: meta.dirname, path: meta.filename, file: meta.filename.split("/").pop() });
  Object.defineProperties(meta, { env: { get: () => process.env }, require: { get: () => requireFor(meta.url) } });
}

function define(name: PropertyKey, value: unknown): void {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}

/** Deno's globals whose code is not built in. Node and Bun lack them too, and packages test for them by name. */
const ABSENT = /^(GPU|Cache|caches$|ImageBitmap|createImageBitmap$|OffscreenCanvas)/;

function removeAbsentGlobals(): void {
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    if (ABSENT.test(name)) Reflect.deleteProperty(globalThis, name);
  }
}

// What is the same in every isolate is done once, as the snapshot is made.
removeAbsentGlobals();
capturePrinting();
define("fetch", (input: string | URL | Request, init?: RequestInit) => fetchThroughHost(0, undefined, input, init));
define(Symbol.for("toolhost.require"), requireFor);
define(Symbol.for("toolhost.meta"), extendMeta);
define("Worker", asInBun(Reflect.get(globalThis, "Worker")));
Object.defineProperty(globalThis, "Bun", {
  get: bun,
  set(value: unknown) {
    define("Bun", value);
  },
  configurable: true,
});

/** Runs after Deno's own start-up, which wraps the console that it finds and gives a worker more globals. */
export function installGlobals(): void {
  define("console", console);
  separateRandomNumbers();
  // A worker's uncaught error goes to whoever started it.
  if (isMainThread) listenForUncaught();
  else removeAbsentGlobals();
}
