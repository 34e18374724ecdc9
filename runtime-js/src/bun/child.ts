// What `Bun.spawn` and the shell share about child processes.

import childProcess, { type ChildProcess } from "node:child_process";
import os from "node:os";
import { getSystemErrorMap } from "node:util";
import { errorCode } from "./errors.ts";
import { which } from "./which.ts";

export type Environment = Record<string, string | undefined>;
export type Descriptor = "pipe" | "ignore" | "inherit" | number;

/** A special value for a child's stderr: the same pipe or file as its stdout. Matches `ops/pipes.rs` in the sandbox. */
export const SAME_AS_STDOUT = 2 ** 31 - 1;

export interface Launch {
  cwd?: string;
  env?: Environment;
  argv0?: string;
  detached?: boolean;
  stdio: Descriptor[];
}

/** Starts a program, or throws if it did not start. Node would report that only a tick later, so a patch keeps the error. */
export function startChild(program: string, args: string[], launch: Launch): ChildProcess {
  const child = childProcess.spawn(program, args, launch);
  child.on("error", () => {});
  if (child.pid === undefined) throw startFailure(program, launch, Reflect.get(child, "_startError"));
  // A child may exit without reading its input.
  child.stdin?.on("error", () => {});
  return child;
}

/** Why a program did not start, in Bun's words. `cause` is Node's error. */
export function startFailure(program: string, { cwd, env }: Launch, cause: unknown): unknown {
  const code = errorCode(cause);
  const errno = -os.constants.errno[code as keyof typeof os.constants.errno];
  const reason = getSystemErrorMap().get(errno)?.[1];
  if (reason === undefined) return cause;
  const isUnknown = code === "ENOENT" && !program.includes("/") && which(program, { PATH: env?.PATH, cwd }) === null;
  const message = isUnknown ? `Executable not found in $PATH: "${program}"` : `${code}: ${reason}, posix_spawn '${program}'`;
  return Object.assign(new Error(message), { code, path: program, errno });
}

/** Resolves to the exit code as a shell reports it: 128 plus the number of a fatal signal. */
export function exitStatus(child: ChildProcess): Promise<number> {
  return new Promise((resolve) => {
    child.once("exit", (code, signal) => resolve(signal ? 128 + os.constants.signals[signal] : code ?? 1));
  });
}
