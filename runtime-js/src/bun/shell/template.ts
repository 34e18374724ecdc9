// `Bun.$`: the template tag and the promise that it returns.

import fs from "node:fs";
import path from "node:path";
import process from "node:process";
import type { Environment } from "../child.ts";
import { expandBraces } from "../pattern.ts";
import { Interpreter } from "./interpreter.ts";
import { Capture } from "./io.ts";
import { ShellError, ShellOutput } from "./output.ts";
import { Scope } from "./scope.ts";
import { Script } from "./script.ts";

interface Settings {
  cwd?: string;
  env?: Environment;
  quiet?: boolean;
  throws: boolean;
}

async function execute(script: Script, settings: Settings): Promise<ShellOutput> {
  const cwd = path.resolve(settings.cwd ?? "");
  // Otherwise a missing folder would be reported as a missing program.
  if (settings.cwd !== undefined) fs.statSync(cwd);
  const stdout = new Capture(settings.quiet ? undefined : process.stdout);
  const stderr = new Capture(settings.quiet ? undefined : process.stderr);
  const scope = new Scope(cwd, settings.env ?? process.env);
  if (settings.cwd !== undefined) scope.enter(cwd);
  const exitCode = await new Interpreter(script, scope).run({ stdin: "ignore", stdout, stderr });
  const output = new ShellOutput(stdout.bytes(), stderr.bytes(), exitCode);
  if (exitCode !== 0 && settings.throws) throw new ShellError(output);
  return output;
}

/** Starts when it is first awaited, so that its methods can still configure it. */
class ShellPromise extends Promise<ShellOutput> {
  readonly #settings: Settings;
  #start: (() => void) | undefined;

  constructor(script: Script, settings: Settings) {
    let settle!: (result: Promise<ShellOutput>) => void;
    super((resolve) => (settle = resolve));
    this.#settings = settings;
    this.#start = () => settle(execute(script, settings));
  }

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  cwd(folder?: string): this {
    return this.#configure({ cwd: folder });
  }

  env(variables?: Environment): this {
    return this.#configure({ env: variables });
  }

  quiet(quiet = true): this {
    return this.#configure({ quiet });
  }

  nothrow(): this {
    return this.throws(false);
  }

  throws(throws: boolean): this {
    this.#settings.throws = throws;
    return this;
  }

  async text(encoding?: BufferEncoding): Promise<string> {
    return (await this.#silently()).text(encoding);
  }

  async json(): Promise<unknown> {
    return (await this.#silently()).json();
  }

  async bytes(): Promise<Uint8Array> {
    return (await this.#silently()).bytes();
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return (await this.#silently()).arrayBuffer();
  }

  async blob(): Promise<Blob> {
    return (await this.#silently()).blob();
  }

  async *lines(): AsyncGenerator<string> {
    yield* (await this.text()).split("\n");
  }

  run(): this {
    const start = this.#start;
    this.#start = undefined;
    start?.();
    return this;
  }

  // oxlint-disable-next-line no-thenable -- this is a promise
  override then<A = ShellOutput, B = never>(
    fulfilled?: ((output: ShellOutput) => A | PromiseLike<A>) | null,
    rejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.run();
    return super.then(fulfilled, rejected);
  }

  #silently(): this {
    return this.#start ? this.quiet() : this;
  }

  #configure(change: Partial<Settings>): this {
    if (!this.#start) throw new Error("Shell is already running");
    Object.assign(this.#settings, change);
    return this;
  }
}

interface Tag {
  (strings: TemplateStringsArray, ...values: unknown[]): ShellPromise;
  cwd(folder?: string): Tag;
  env(variables?: Environment): Tag;
  nothrow(): Tag;
  throws(throws: boolean): Tag;
}

/** A tag with defaults of its own. Callable with `new`, as `$.Shell`. */
function Shell(): Tag {
  const defaults: Settings = { throws: true };
  const setting = (change: Partial<Settings>): Tag => {
    Object.assign(defaults, change);
    return tag;
  };
  const run = (strings: TemplateStringsArray, ...values: unknown[]) => {
    if (!Array.isArray(strings?.raw)) throw new Error("Please use '$' as a tagged template function: $`cmd arg1 arg2`");
    return new ShellPromise(new Script(strings.raw, values), { ...defaults });
  };
  const tag: Tag = Object.assign(run, {
    cwd: (cwd?: string) => setting({ cwd }),
    env: (env?: Environment) => setting({ env }),
    nothrow: () => setting({ throws: false }),
    throws: (throws: boolean) => setting({ throws }),
  });
  return tag;
}

function escape(value: unknown): string {
  const text = String(value);
  return /^[A-Za-z_./:@%+^-]+$/.test(text) ? text : `"${text.replace(/[$`"\\]/g, "\\$&")}"`;
}

export const $ = Object.assign(Shell(), {
  Shell,
  ShellError,
  ShellPromise,
  escape,
  braces: (pattern: string): string[] => expandBraces(pattern, (body) => body.includes(",")),
});
