// The programs under test. Each gets its own copy of a project's files and its own home folder, in a scratch folder.
import { cpSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { type Files, standardFiles } from "./files.ts";

export const NAMES = ["toolhost", "bun", "deno"] as const;
export type Name = (typeof NAMES)[number];

export const PACKAGES = resolve(import.meta.dir, "../tests/node_modules");
export const scratch = realpathSync(mkdtempSync(join(tmpdir(), "toolhost-bench-")));
export const HTTP_TOKEN = "benchmark-token-0123456789abcdef";

// Both run from fresh copies. The way that a file was written changes how quickly the kernel maps it, and the rival's
// memory must not be shared with this process, which runs on Bun too.
const [toolhost, bun] = [join(scratch, "toolhost"), join(scratch, "bun")];
cpSync(process.env.TOOLHOST_BIN ?? join(import.meta.dir, "../target/release/toolhost"), toolhost, { dereference: true });
cpSync(process.execPath, bun);
const RUNTIMES = { bun: [bun], deno: [join(PACKAGES, "deno/deno"), "run", "--allow-all", "--quiet"] };

export class Contender {
  readonly root: string;
  readonly home: string;
  readonly env: Record<string, string>;

  constructor(
    readonly name: Name,
    files: Files = standardFiles(),
  ) {
    const folder = mkdtempSync(join(scratch, `${name}-`));
    this.root = join(folder, "project");
    this.home = join(folder, "home");
    mkdirSync(this.home);
    this.env = { PATH: "/usr/bin:/bin", HOME: this.home, DENO_NO_UPDATE_CHECK: "1", TOOLHOST_TOKEN: HTTP_TOKEN };
    this.write(files);
    if (name === "toolhost") {
      this.setUp("allow", "*");
    } else {
      this.write({ "package.json": JSON.stringify({ type: "module" }) });
      cpSync(join(import.meta.dir, "rivals"), this.root, { recursive: true });
      symlinkSync(PACKAGES, join(this.root, "node_modules"));
    }
  }

  write(files: Files): void {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(this.root, path)), { recursive: true });
      writeFileSync(join(this.root, path), text);
    }
  }

  /** Runs a toolhost command, such as a grant. The rivals need none. */
  setUp(...args: string[]): this {
    if (this.name === "toolhost") this.run([toolhost, ...args]);
    return this;
  }

  /** Runs a command to its end, and returns its output. */
  run(command: string[]): string {
    const { success, stdout, stderr } = Bun.spawnSync(command, { cwd: this.root, env: this.env, timeout: 120_000 });
    if (!success) throw new Error(`${command.join(" ")} failed: ${stderr}`);
    return stdout.toString().trimEnd();
  }

  emptyCaches(): void {
    const caches = readdirSync(this.home).filter((entry) => entry === ".cache" || entry === ".bun");
    for (const entry of caches) rmSync(join(this.home, entry), { recursive: true });
  }

  stdioCommand(): string[] {
    return this.command(["serve"], ["stdio.js"]);
  }

  httpCommand(port: number, mode: string): string[] {
    return this.command(["serve", "--http", `127.0.0.1:${port}`], ["http.js", String(port), mode]);
  }

  callCommand(tool: string, input: object): string[] {
    const json = JSON.stringify(input);
    return this.command(["call", tool, "--json", json], ["call.js", tool, json]);
  }

  private command(ours: string[], theirs: string[]): string[] {
    return this.name === "toolhost" ? [toolhost, ...ours] : [...RUNTIMES[this.name], ...theirs];
  }
}
