// A running server, and what it costs in memory.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Contender } from "./contenders.ts";

const watchdog = new Worker(new URL("watchdog.ts", import.meta.url));

/** A file about a process, which is empty once the process has gone. */
function readProc(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "utf8");
  } catch {
    return "";
  }
}

function childrenOf(pid: number | string): string[] {
  return readdirSync(`/proc/${pid}/task`).flatMap((task) => readProc(`${pid}/task/${task}/children`).match(/\d+/g) ?? []);
}

const isRunning = (pid: string): boolean => /^State:\s+[^ZX\s]/m.test(readProc(`${pid}/status`));

/** The proportional set size of a process and all beneath it, in MB. */
export function memoryOf(pid: number | string): number {
  const own = Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1] ?? 0) / 1024;
  return childrenOf(pid).reduce((sum, child) => sum + memoryOf(child), own);
}

export class Server {
  /** When the process was spawned, by `performance.now()`. */
  readonly started: number;
  private readonly child: Bun.Subprocess;
  private readonly log: string;

  constructor(contender: Contender, command: string[], stdin?: number, stdout?: number) {
    this.log = join(contender.home, "../stderr.log");
    const options = { cwd: contender.root, env: contender.env, stderr: Bun.file(this.log) };
    this.started = performance.now();
    this.child = Bun.spawn(command, { ...options, stdin: stdin ?? "ignore", stdout: stdout ?? "ignore" });
    watchdog.postMessage(this.child.pid);
  }

  get running(): boolean {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  failure(what: string): Error {
    return new Error(`${what}\n${readFileSync(this.log, "utf8").slice(-2000)}`);
  }

  /** The proportional set size of the whole process tree, in MB. */
  memory(): number {
    return memoryOf(this.child.pid);
  }

  /** Also waits for the server's children, which would otherwise take a core from the next sample. */
  async stop(): Promise<void> {
    const children = this.running ? childrenOf(this.child.pid) : [];
    this.child.kill();
    await this.child.exited;
    while (children.some(isRunning)) await Bun.sleep(1);
    watchdog.postMessage(null);
  }
}
