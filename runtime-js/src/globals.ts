// The globals that we add to Deno's, or put in place of them.

import { core } from "ext:core/mod.js";
import * as opencode from "./api/opencode.ts";
import * as toolhost from "./api/toolhost.ts";
import { failOwner } from "./calls.ts";
import { fetchThroughHost } from "./fetch.ts";
import { createConsole } from "./logging.ts";

type Require = (specifier: string) => unknown;

const console = createConsole();

function lazy<Module>(specifier: string): Module {
  return core.createLazyLoader<Module>(specifier)();
}

const bun = (): unknown => lazy<{ default: unknown }>("node:/toolhost/bun/index.ts").default;

const BUILT_IN: Record<string, (() => unknown) | undefined> = {
  toolhost: () => toolhost,
  "@kition/tools": () => toolhost,
  "@opencode-ai/plugin": () => opencode,
  "@opencode-ai/plugin/tool": () => opencode,
  bun,
  "bun:sqlite": () => lazy("node:/toolhost/bun/sqlite.ts"),
};

/** `require` for an ES module, as Bun gives it. */
function requireFor(url: string): Require {
  const require = lazy<{ createRequire(url: string): Require }>("node:module").createRequire(url);
  return Object.assign((specifier: string) => (BUILT_IN[specifier] ?? require)(specifier), require);
}

/** Bun's names for what `import.meta` knows. */
function extendMeta(meta: { url: string; dirname: string; filename: string }): void {
  Object.assign(meta, { dir: meta.dirname, path: meta.filename, file: meta.filename.split("/").pop() });
  Object.defineProperties(meta, { env: { get: () => process.env }, require: { get: () => requireFor(meta.url) } });
}

function define(name: PropertyKey, value: unknown): void {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}

export function installGlobals(): void {
  define("console", console);
  define("fetch", (input: string | URL | Request, init?: RequestInit) => fetchThroughHost(0, undefined, input, init));
  define(Symbol.for("toolhost.require"), requireFor);
  define(Symbol.for("toolhost.meta"), extendMeta);
  Object.defineProperty(globalThis, "Bun", { get: bun, set: (value: unknown) => define("Bun", value), configurable: true });
  define("Worker", function Worker(): never {
    throw new Error("Worker is not available in toolhost");
  });

  addEventListener("unhandledrejection", (event) => {
    event.preventDefault();
    failOwner(event.reason);
  });
  addEventListener("error", (event) => {
    event.preventDefault();
    failOwner(event.error);
  });
}
