// Runs a program as pi does: with no stdin, and killed on abort or timeout.

import { spawn } from "node:child_process";
import type { Buffer } from "node:buffer";

export interface RunOptions {
  cwd: string;
  env?: NodeJS.ProcessEnv | undefined;
  signal?: AbortSignal | undefined;
  timeoutMs?: number | undefined;
  onData(bytes: Buffer, stream: "stdout" | "stderr"): void;
}

export function run(program: string, args: string[], { cwd, env, signal, timeoutMs, onData }: RunOptions): Promise<{ code: number | null; killed: boolean }> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { cwd, env, stdio: ["ignore", "pipe", "pipe"] });
    const stop = (): void => void child.kill();
    const timer = timeoutMs ? setTimeout(stop, timeoutMs) : undefined;
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop);
    const cleanUp = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", stop);
    };
    for (const stream of ["stdout", "stderr"] as const) child[stream]?.on("data", (bytes: Buffer) => onData(bytes, stream));
    child.on("error", (error) => (cleanUp(), reject(error)));
    child.on("close", (code) => (cleanUp(), resolve({ code, killed: child.killed })));
  });
}
