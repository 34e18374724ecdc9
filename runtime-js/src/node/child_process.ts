// What tools get for "child_process": Node's module, where Deno's would run something else.

import { core } from "ext:core/mod.js";
import childProcess, { type SpawnSyncOptions } from "node:child_process";
import fs from "node:fs";
import { promisify } from "node:util";

export * from "node:child_process";

type Start = (file: string, ...rest: unknown[]) => unknown;

/** With `shell`, Node joins the arguments into one line as they are. Deno quotes each, so globs and `>` would be lost. */
function joiningForShell<Original>(start: Original): Original {
  const joining: Start = (file, ...rest) => {
    const [args, options, ...more] = rest;
    const isLine = Array.isArray(args) && (options as SpawnSyncOptions | undefined)?.shell;
    return isLine ? (start as Start)([file, ...args].join(" "), [], options, ...more) : (start as Start)(file, ...rest);
  };
  return joining as Original;
}

export const spawn = joiningForShell(childProcess.spawn);
export const spawnSync = joiningForShell(childProcess.spawnSync);
export const execFile = Object.assign(joiningForShell(childProcess.execFile), {
  [promisify.custom]: joiningForShell(promisify(childProcess.execFile)),
});
export const execFileSync = joiningForShell(childProcess.execFileSync);

// Every synchronous start ends here, where Deno would give the program no input in place of an open file.
type Internal = { default: { spawnSync(options: SpawnSyncOptions): unknown } };
const internal = core.loadExtScript<Internal>("ext:deno_node/internal/child_process.ts").default;
const { spawnSync: run } = internal;
internal.spawnSync = (options) => {
  const [stdin, ...others] = Array.isArray(options.stdio) ? options.stdio : [];
  const fd: unknown = typeof stdin === "object" ? (stdin as { fd?: number } | null)?.fd : stdin;
  const isFile = typeof fd === "number" && fd > 2 && options.input === undefined;
  return run(isFile ? { ...options, input: fs.readFileSync(fd), stdio: ["pipe", ...others] } : options);
};

export default Object.assign(childProcess, { spawn, spawnSync, execFile, execFileSync });
