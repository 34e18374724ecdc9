// A running server, and what it costs in memory.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Contender } from "./contenders.ts";

const watchdog = new Worker(new URL("watchdog.ts", import.meta.url));

/** The proportional set size of a process and all beneath it, in MB. */
export function memoryOf(pid: number | string): number {
  const own = Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1] ?? 0) / 1024;
  const children = readdirSync(`/proc/${pid}/task`).flatMap(
    (task) => readFileSync(`/proc/${pid}/task/${task}/children`, "utf8").match(/\d+/g) ?? [],
  );
  return children.reduce((sum, child) => sum + memoryOf(child), own);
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

  async stop(): Promise<void> {
    this.child.kill();
    await this.child.exited;
    watchdog.postMessage(null);
  }
}
