// Makes `require` find what `import` finds: the built-in modules, TypeScript files, data and text.

import Module from "node:module";
import { parseData } from "../bun/data.ts";
import { loadNow, loadOverNode } from "../lazy.ts";
import "./child_process.ts";
import fs from "./fs.ts";
import "./workers.ts";

interface Internals {
  _load(request: string, ...rest: unknown[]): unknown;
  _resolveFilename(request: string, ...rest: unknown[]): string;
  _extensions: Record<string, (module: { exports: unknown }, filename: string) => void>;
}

const REPLACED_MODULES = new Map([
  ["toolhost", "api/toolhost.ts"],
  ["@kition/tools", "api/toolhost.ts"],
  ["@opencode-ai/plugin", "api/opencode.ts"],
  ["@opencode-ai/plugin/tool", "api/opencode.ts"],
  ["bun", "bun/index.ts"],
  ["bun:sqlite", "bun/sqlite.ts"],
]);

const internals = Module as unknown as Internals;
const { _load: load, _resolveFilename: resolve, _extensions: extensions } = internals;

function resolves(request: string, rest: unknown[]): boolean {
  try {
    return Boolean(resolve.call(Module, request, ...rest));
  } catch {
    return false;
  }
}

internals._load = (request, ...rest) => {
  const ours = REPLACED_MODULES.get(request);
  if (ours) return loadOverNode(ours);
  if (request === "zod" && !resolves(request, rest)) return loadNow("node:/zod/index.js");
  return load.call(Module, request, ...rest);
};

// Tried only after a failure, so that packages pay nothing for it.
internals._resolveFilename = (request, ...rest) => {
  try {
    return resolve.call(Module, request, ...rest);
  } catch (error) {
    const twins = /^[./]/.test(request) ? [`${request.replace(/\.js$/, "")}.ts`, `${request}/index.ts`] : [];
    const twin = twins.find((candidate) => resolves(candidate, rest));
    if (twin === undefined) throw error;
    return resolve.call(Module, twin, ...rest);
  }
};

const FORMATS = { ".md": undefined, ".txt": undefined, ".toml": "toml", ".yaml": "yaml", ".yml": "yaml" } as const;

// Not enumerable, or `require("./name")` would try these endings too.
for (const [extension, format] of Object.entries(FORMATS)) {
  const value: Internals["_extensions"][string] = (module, filename) => {
    const text = fs.readFileSync(filename, "utf8");
    const content = format ? parseData(format, text) : text;
    module.exports = { ...(typeof content === "object" && !Array.isArray(content) && content), default: content };
  };
  Object.defineProperty(extensions, extension, { value, writable: true, configurable: true });
}

export const { createRequire } = Module;
