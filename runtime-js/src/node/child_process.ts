// What tools get for "child_process": Node's module, where Deno's would run something else.

import { core } from "ext:core/mod.js";
import { Buffer } from "node:buffer";
import childProcess, { type ChildProcess, type SpawnOptions, type SpawnSyncOptions } from "node:child_process";
import fs from "node:fs";
import { pipeline, Readable } from "node:stream";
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

/** Deno would pass on the number of another program's pipe, which the sandbox does not hand out. The bytes are relayed. */
function relayingInput(start: typeof childProcess.spawn): typeof childProcess.spawn {
  const relaying: Start = (file, ...rest) => {
    const options = rest.at(-1) as SpawnOptions | undefined;
    const [source, ...others] = Array.isArray(options?.stdio) ? options.stdio : [];
    if (!(source instanceof Readable && "_handle" in source)) return (start as Start)(file, ...rest);
    const child = (start as Start)(file, ...rest.slice(0, -1), { ...options, stdio: ["pipe", ...others] }) as ChildProcess;
    if (child.stdin) pipeline(source, child.stdin, () => {});
    return child;
  };
  return relaying as typeof childProcess.spawn;
}

export const spawn = relayingInput(joiningForShell(childProcess.spawn));
export const spawnSync = joiningForShell(childProcess.spawnSync);
export const execFile = Object.assign(joiningForShell(childProcess.execFile), {
  [promisify.custom]: joiningForShell(promisify(childProcess.execFile)),
});
export const execFileSync = joiningForShell(childProcess.execFileSync);

// Every synchronous start ends here. Deno would give the program no input in place of an open file, and would ignore the
// encoding of a text.
type Internal = { default: { spawnSync(options: SpawnSyncOptions): unknown } };
const internal = core.loadExtScript<Internal>("ext:deno_node/internal/child_process.ts").default;
const { spawnSync: run } = internal;
internal.spawnSync = (options) => {
  const [stdin, ...others] = Array.isArray(options.stdio) ? options.stdio : [];
  const fd: unknown = typeof stdin === "object" ? (stdin as { fd?: number } | null)?.fd : stdin;
  const isFile = typeof fd === "number" && fd > 2 && options.input === undefined;
  if (isFile) return run({ ...options, input: fs.readFileSync(fd), stdio: ["pipe", ...others] });
  const { input, encoding } = options;
  return run(typeof input === "string" && encoding && encoding !== "buffer" ? { ...options, input: Buffer.from(input, encoding) } : options);
};

export default Object.assign(childProcess, { spawn, spawnSync, execFile, execFileSync });
