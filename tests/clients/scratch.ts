// A project and a home folder for one client's run, and the programs that are started in them.
import { type ChildProcessWithoutNullStreams, execFileSync, spawn } from "node:child_process";
import { appendFileSync, existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

export class Scratch {
  readonly base = realpathSync(mkdtempSync(join(tmpdir(), "toolhost-clients-")));
  readonly root = join(this.base, "project");
  readonly home = join(this.base, "home");
  /** All that the started programs printed. */
  readonly log = join(this.base, "output.log");
  readonly env: Record<string, string>;
  readonly #children: ChildProcessWithoutNullStreams[] = [];

  constructor(binary: string) {
    for (const folder of [this.root, this.home]) mkdirSync(folder);
    this.env = { HOME: this.home, PATH: `${dirname(binary)}:${process.env["PATH"]}`, NO_COLOR: "1" };
    this.run("git", "init", "--quiet");
  }

  /** `path` is from the project's root, and an object is written as JSON. */
  write(path: string, content: string | object): void {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    writeFileSync(join(this.root, path), typeof content === "string" ? content : JSON.stringify(content));
  }

  has(path: string): boolean {
    return existsSync(join(this.root, path));
  }

  run(program: string, ...args: string[]): void {
    execFileSync(program, args, { cwd: this.root, env: this.env, stdio: "pipe" });
  }

  start(program: string, args: string[], env: Record<string, string> = {}): ChildProcessWithoutNullStreams {
    const child = spawn(program, args, { cwd: this.root, env: { ...this.env, ...env }, detached: true });
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (data: Buffer) => appendFileSync(this.log, data));
    this.#children.push(child);
    return child;
  }

  stop(): void {
    for (const child of this.#children.filter(({ exitCode, signalCode }) => exitCode === null && signalCode === null)) {
      process.kill(-child.pid!, "SIGKILL");
    }
  }

  remove(): void {
    rmSync(this.base, { recursive: true, force: true, maxRetries: 5 });
  }
}
