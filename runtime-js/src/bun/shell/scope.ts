// The state of a running shell, and the exceptions that end a command or a shell.

import path from "node:path";
import type { Environment } from "../child.ts";

/** The working directory and variables of a shell or subshell. */
export class Scope {
  cwd: string;
  previousCwd: string;
  readonly #inherited: Environment;
  #variables = new Map<string, string>();
  #exported = new Map<string, string>();

  constructor(cwd: string, inherited: Environment) {
    this.cwd = this.previousCwd = cwd;
    this.#inherited = inherited;
  }

  fork(): Scope {
    const copy = new Scope(this.cwd, this.#inherited);
    copy.previousCwd = this.previousCwd;
    copy.#variables = new Map(this.#variables);
    copy.#exported = new Map(this.#exported);
    return copy;
  }

  /** Inherited variables are read one at a time, so that the host can ask about each. */
  get(name: string): string | undefined {
    return this.#variables.get(name) ?? this.#inherited[name];
  }

  set(name: string, value: string): void {
    this.#variables.set(name, value);
  }

  export(name: string, value: string): void {
    this.set(name, value);
    this.#exported.set(name, value);
  }

  /** What a program started here gets. */
  environment(): Environment {
    return { ...this.#inherited, ...Object.fromEntries(this.#exported) };
  }

  enter(folder: string): void {
    this.previousCwd = this.cwd;
    this.cwd = folder;
    this.export("PWD", folder);
  }

  /** An empty name stays empty: `rm -r ""` must not mean the working directory. */
  resolve(name: string): string {
    return name === "" || path.isAbsolute(name) ? name : `${this.cwd.replace(/\/$/, "")}/${name}`;
  }
}

/** Ends the running command with a message and status 1, and lets the script go on. */
export class CommandFailure extends Error {}

/** Thrown by `exit`, to end the shell or subshell. */
export class Exit {
  readonly status: number;

  constructor(status: number) {
    this.status = status;
  }
}
