// `Bun.spawn` and `Bun.spawnSync`.

import type { Buffer } from "node:buffer";
import type { ChildProcess } from "node:child_process";
import fs from "node:fs";
import { Readable } from "node:stream";
import childProcess from "../node/child_process.ts";
import { type Body, type ByteStream, chunksOf, isBinary, toBuffer, toByteStream } from "./bytes.ts";
import { type Descriptor, type Environment, exitStatus, type Launch, startChild, startFailure } from "./child.ts";
import { errorCode } from "./errors.ts";
import { BunFile } from "./file.ts";
import { FileSink } from "./sink.ts";
import { unsupported } from "./unsupported.ts";

type Stdio = Descriptor | null | undefined | BunFile | Exclude<Body, string>;
type Signal = NodeJS.Signals | number;

interface Options {
  cmd?: string[];
  cwd?: string;
  env?: Environment;
  argv0?: string;
  detached?: boolean;
  stdin?: Stdio;
  stdout?: Stdio;
  stderr?: Stdio;
  stdio?: Stdio[];
  signal?: AbortSignal;
  timeout?: number;
  killSignal?: Signal;
  maxBuffer?: number;
  onExit?(child: Subprocess, exitCode: number | null, signalCode: string | null, error: undefined): unknown;
}

interface Plan {
  program: string;
  args: string[];
  options: Options;
  launch: Launch;
  /** Data to feed to the child. */
  input: Body | undefined;
}

/** Works out a launch and hands it to `start`, keeping files open for just that long. */
function withPlan<T>(
  first: string[] | Options,
  second: Options | undefined,
  stderr: Descriptor,
  start: (plan: Plan) => T,
): T {
  const options = (Array.isArray(first) ? second : first) ?? {};
  const command = Array.isArray(first) ? first : options.cmd;
  if (!Array.isArray(command)) throw new TypeError("cmd must be an array");
  const [program, ...args] = command.map(String);
  if (program === undefined) throw new TypeError("cmd must not be empty");
  for (const name of ["ipc", "terminal"]) {
    if (Reflect.get(options, name)) throw unsupported(`The ${name} option of Bun.spawn`);
  }

  const opened: number[] = [];
  let input: Body | undefined;
  const describe = (fallback: Descriptor, index: number): Descriptor => {
    const given = (options.stdio ?? [options.stdin, options.stdout, options.stderr])[index];
    if (given === undefined) return fallback;
    if (given === null) return "ignore";
    if (typeof given === "number" || given === "pipe" || given === "ignore" || given === "inherit") return given;
    if (given instanceof BunFile && index === 0 && BunFile.isSlice(given)) {
      input = BunFile.readSync(given);
      return "pipe";
    }
    if (given instanceof BunFile) {
      const pathOrFd = BunFile.pathOrFdOf(given);
      if (typeof pathOrFd === "number") return pathOrFd;
      opened.push(fs.openSync(pathOrFd, index === 0 ? "r" : "w"));
      return opened.at(-1)!;
    }
    if (index > 0 || typeof given !== "object") {
      throw new TypeError("stdio must be an array of 'inherit', 'pipe', 'ignore', Bun.file(pathOrFd), number, or null");
    }
    input = given;
    return "pipe";
  };
  try {
    const stdio = (["ignore", "pipe", stderr] as const).map(describe);
    const { cwd, env, argv0, detached } = options;
    return start({ program, args, options, input, launch: { cwd: cwd || undefined, env, argv0, detached, stdio } });
  } finally {
    opened.forEach((fd) => fs.closeSync(fd));
  }
}

class Subprocess {
  readonly pid: number;
  readonly stdin: FileSink | undefined;
  readonly stdout: ByteStream | undefined;
  readonly stderr: ByteStream | undefined;
  readonly exited: Promise<number>;
  readonly #child: ChildProcess;

  constructor({ program, args, launch, options, input }: Plan) {
    options.signal?.throwIfAborted();
    const child = this.#child = startChild(program, args, launch);
    this.pid = child.pid!;
    this.stdout = child.stdout ? toByteStream(child.stdout) : undefined;
    this.stderr = child.stderr ? toByteStream(child.stderr) : undefined;
    const stop = () => this.kill(options.killSignal);
    if (child.stdin && input) Readable.from(chunksOf(input)).on("error", stop).pipe(child.stdin);
    else if (child.stdin) this.stdin = FileSink.toStream(child.stdin);

    let room = options.maxBuffer ?? Infinity;
    for (const output of [child.stdout, child.stderr]) {
      output?.on("data", (chunk: Buffer) => (room -= chunk.length) < 0 && stop());
    }
    const timer = options.timeout && options.timeout < 2 ** 31 ? setTimeout(stop, options.timeout) : undefined;
    options.signal?.addEventListener("abort", stop);
    this.exited = exitStatus(child);
    this.exited.then(() => {
      clearTimeout(timer);
      options.signal?.removeEventListener("abort", stop);
      return options.onExit?.(this, this.exitCode, this.signalCode, undefined);
    });
  }

  get exitCode(): number | null {
    return this.#child.exitCode;
  }

  get signalCode(): string | null {
    return this.#child.signalCode;
  }

  /** As in Bun, true after any exit. */
  get killed(): boolean {
    return this.exitCode !== null || this.signalCode !== null;
  }

  get readable(): ByteStream | undefined {
    return this.stdout;
  }

  get writable(): FileSink | undefined {
    return this.stdin;
  }

  kill(signal?: Signal): void {
    if (!this.killed) this.#child.kill(signal);
  }

  ref(): void {
    this.#child.ref();
  }

  unref(): void {
    this.#child.unref();
  }

  resourceUsage(): never {
    throw unsupported("Subprocess.resourceUsage");
  }

  send(): never {
    throw unsupported("Subprocess.send");
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.kill();
    await this.exited;
  }
}

export function spawn(command: string[] | Options, options?: Options): Subprocess {
  return withPlan(command, options, "inherit", (plan) => new Subprocess(plan));
}

interface SyncSubprocess {
  pid: number;
  exitCode: number | null;
  signalCode?: string;
  stdout: Buffer | undefined;
  stderr: Buffer | undefined;
  success: boolean;
  exitedDueToTimeout?: boolean;
  exitedDueToMaxBuffer?: boolean;
}

function inputNow(input: Body | undefined): Buffer | undefined {
  if (input === undefined || isBinary(input)) return input && toBuffer(input);
  throw unsupported("A Blob, stream or Response as the stdin of Bun.spawnSync");
}

export function spawnSync(command: string[] | Options, given?: Options): SyncSubprocess {
  return withPlan(command, given, "pipe", ({ program, args, launch, options, input }) => {
    options.signal?.throwIfAborted();
    const { timeout, killSignal, maxBuffer = Infinity } = options;
    const result = childProcess.spawnSync(program, args, {
      ...launch,
      timeout,
      killSignal,
      maxBuffer,
      input: inputNow(input),
    });
    if (!result.pid) throw startFailure(program, launch, result.error);
    const cause = errorCode(result.error);
    if (result.error && !["ETIMEDOUT", "ENOBUFS", "EPIPE"].includes(cause ?? "")) throw result.error;
    return {
      pid: result.pid,
      exitCode: result.status,
      stdout: result.stdout ?? undefined,
      stderr: result.stderr ?? undefined,
      success: result.status === 0,
      ...(result.signal ? { signalCode: result.signal } : {}),
      ...(timeout ? { exitedDueToTimeout: cause === "ETIMEDOUT" } : {}),
      ...(options.maxBuffer ? { exitedDueToMaxBuffer: cause === "ENOBUFS" } : {}),
    };
  });
}
