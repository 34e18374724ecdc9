// Runs an external program for `Bun.$`.

import type { ChildProcess } from "node:child_process";
import type { Readable } from "node:stream";
import { exitStatus, SAME_AS_STDOUT, startChild } from "../child.ts";
import { errorCode } from "../errors.ts";
import { which } from "../which.ts";
import type { Io, Output } from "./io.ts";
import { CommandFailure, type Scope } from "./scope.ts";

async function forward(source: Readable | null, output: Output): Promise<void> {
  try {
    for await (const chunk of source ?? []) await output.write(chunk);
  } catch (error) {
    // On EPIPE, leaving the loop has closed the pipe, which tells the program that nobody is reading.
    if (errorCode(error) !== "EPIPE") throw error;
  }
}

/** Runs one program to its end, and resolves to its exit status. */
export async function runProgram(name: string, args: string[], io: Io, scope: Scope): Promise<number> {
  const { stdin, stdout, stderr } = io;
  const source = typeof stdin === "object" ? stdin : undefined;
  // Two pipes would lose the order in which the program wrote.
  const errors = stderr === stdout ? SAME_AS_STDOUT : stderr.descriptor ?? "pipe";
  const [cwd, env] = [scope.cwd, scope.environment()];
  let child: ChildProcess;
  try {
    child = startChild(name, args, {
      cwd,
      env,
      stdio: [typeof stdin === "object" ? "pipe" : stdin, stdout.descriptor ?? "pipe", errors],
    });
  } catch (error) {
    const isMissing = errorCode(error) === "ENOENT" || which(name, { PATH: env.PATH, cwd }) === null;
    throw isMissing ? new CommandFailure(`bun: command not found: ${name}\n`) : error;
  }

  let inputFailure: unknown;
  const abandon = (error: unknown) => {
    inputFailure = error;
    child.kill();
  };
  source?.once("error", abandon).pipe(child.stdin!);
  const [status] = await Promise.all([exitStatus(child), forward(child.stdout, stdout), forward(child.stderr, stderr)]);
  source?.unpipe(child.stdin!);
  if (inputFailure) throw inputFailure;
  return status;
}
