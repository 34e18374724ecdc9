// What tools get for "child_process": Node's module, where Deno's would run something else.

import { core } from "ext:core/mod.js";
import { Buffer } from "node:buffer";
import childProcess, { type ChildProcess, type SpawnOptions, type SpawnSyncOptions, type SpawnSyncReturns } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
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

/** Deno would give a program no input in place of an open file, and would ignore the encoding of a text. */
function withInputBytes(options: SpawnSyncOptions): SpawnSyncOptions {
  const { input, encoding, stdio } = options;
  if (typeof input === "string" && encoding && encoding !== "buffer") return { ...options, input: Buffer.from(input, encoding) };
  const [stdin, ...others] = Array.isArray(stdio) ? stdio : [];
  const fd: unknown = typeof stdin === "object" ? (stdin as { fd?: number } | null)?.fd : stdin;
  const isFile = typeof fd === "number" && fd > 2 && input === undefined;
  return isFile ? { ...options, input: fs.readFileSync(fd), stdio: ["pipe", ...others] } : options;
}

// Every synchronous start ends here.
type Internal = { default: { spawnSync(options: SpawnSyncOptions & { file: string }): SpawnSyncReturns<unknown> } };
const internal = core.loadExtScript<Internal>("ext:deno_node/internal/child_process.ts").default;
const { spawnSync: run } = internal;
internal.spawnSync = ({ file, ...options }) => {
  const result = run({ file, ...withInputBytes(options) });
  if (result.output) result.output[0] = null;
  return result.pid ? result : notStarted(file, result.error!);
};

function notStarted(file: string, error: NodeJS.ErrnoException): SpawnSyncReturns<unknown> {
  const number = os.constants.errno[error.code as keyof typeof os.constants.errno];
  if (number && !error.syscall) {
    const syscall = `spawnSync ${file}`;
    Object.assign(error, { message: `${syscall} ${error.code}: ${error.message}`, errno: -number, syscall, path: file });
  }
  return { error, pid: 0, status: null, signal: null, output: null!, stdout: null, stderr: null };
}

export default Object.assign(childProcess, { spawn, spawnSync, execFile, execFileSync });
