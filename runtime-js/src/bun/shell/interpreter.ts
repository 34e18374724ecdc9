// Runs a parsed script. Each program is spawned separately and each redirect is opened separately, so each gets its own
// permission check. `sh` is never involved.

import { errorCode } from "../errors.ts";
import { unsupported } from "../unsupported.ts";
import type { Builtin } from "./builtin.ts";
import { KEYWORD_MARK } from "./dialect.ts";
import { expandToArguments, expandToText, type Expansion } from "./expand.ts";
import { FILE_BUILTINS } from "./file-builtins.ts";
import { Capture, type Io, Pipe } from "./io.ts";
import { runProgram } from "./program.ts";
import { withRedirect } from "./redirect.ts";
import { CommandFailure, Exit, type Scope } from "./scope.ts";
import type { Script } from "./script.ts";
import type { Command, List, Pipeline, Sequence, SimpleCommand } from "./syntax.ts";
import { TEXT_BUILTINS } from "./text-builtins.ts";

const BUILTINS = new Map<string, Builtin>(Object.entries({ ...FILE_BUILTINS, ...TEXT_BUILTINS }));

/** The `if` keyword (`if`, `then`, `elif` or `else`) that `item` encodes, if any. */
function keywordOf(item: List["items"][number] | undefined): string | undefined {
  const sequence = item?.sequence;
  const command = sequence?.kind === "pipeline" && sequence.inner.kind === "command" ? sequence.inner.inner : undefined;
  const part = command?.kind === "simple" ? command.args[0]?.[0] : undefined;
  return part?.kind === "text" && part.value.startsWith(KEYWORD_MARK) ? part.value.slice(1) : undefined;
}

export class Interpreter {
  readonly #script: Script;
  readonly #scope: Scope;
  /** Of the latest `$(...)`. A command that expands to nothing ends with it. */
  #substitutionStatus = 0;

  constructor(script: Script, scope: Scope) {
    this.#script = script;
    this.#scope = scope;
  }

  run(io: Io): Promise<number> {
    return this.#subshell((shell) => shell.#list(this.#script.tree, io));
  }

  async #subshell(run: (shell: Interpreter) => Promise<number>): Promise<number> {
    try {
      return await run(new Interpreter(this.#script, this.#scope.fork()));
    } catch (error) {
      if (error instanceof Exit) return error.status;
      throw error;
    }
  }

  async #list({ items }: List, io: Io): Promise<number> {
    if (items.some((item) => item.isAsync)) throw unsupported("A background command (&) in Bun.$");
    let status = 0;
    for (const { sequence } of items) status = await this.#sequence(sequence, io);
    return status;
  }

  /** The parser nests `a && b || c` to the right, but it means `(a && b) || c`. */
  async #sequence(sequence: Sequence, io: Io): Promise<number> {
    if (sequence.kind === "shellVar") {
      this.#scope.set(sequence.name, await expandToText(sequence.value, this.#expansion(io)));
      return 0;
    }
    if (sequence.kind === "pipeline") {
      const status = await this.#pipeline(sequence.inner, io);
      return sequence.negated ? Number(status === 0) : status;
    }
    let status = await this.#sequence(sequence.current, io);
    for (let link: Sequence = sequence; link.kind === "booleanList"; link = link.next) {
      const operand = link.next.kind === "booleanList" ? link.next.current : link.next;
      if ((status === 0) === (link.op === "and")) status = await this.#sequence(operand, io);
    }
    return status;
  }

  async #pipeline(pipeline: Pipeline, io: Io): Promise<number> {
    if (pipeline.kind === "command") return await this.#command(pipeline, io);
    const pipe = new Pipe();
    const writerIo = { ...io, stdout: pipe, stderr: pipeline.op === "stdoutStderr" ? pipe : io.stderr };
    // Both ends finish before a failure of either is reported.
    const [writer, reader] = await Promise.allSettled([
      this.#subshell((shell) => shell.#command(pipeline.current, writerIo)).finally(() => pipe.reader.end()),
      this.#subshell((shell) => shell.#pipeline(pipeline.next, { ...io, stdin: pipe.reader }))
        .finally(() => pipe.reader.destroy()),
    ]);
    if (reader.status === "rejected") throw reader.reason;
    if (writer.status === "rejected" && errorCode(writer.reason) !== "EPIPE") throw writer.reason;
    return reader.value;
  }

  #command({ inner, redirect }: Command, outer: Io): Promise<number> {
    const context = this.#expansion(outer);
    return reportingFailure(outer, async () => {
      // Arguments come first: `cmd $(cat f) > f` reads the file before it is emptied.
      const run = inner.kind === "simple" ? await this.#prepare(inner, context) : (io: Io) => this.#group(inner, io);
      return await (redirect
        ? withRedirect(redirect, outer, context, (io) => reportingFailure(io, () => run(io)))
        : run(outer));
    });
  }

  async #prepare({ envVars, args }: SimpleCommand, context: Expansion): Promise<(io: Io) => Promise<number>> {
    this.#substitutionStatus = 0;
    const [name, ...rest] = await expandToArguments(args, context);
    if (name?.startsWith(KEYWORD_MARK)) throw new Error(`Bun.$ found "${name.slice(1)}" outside an if`);
    const scope = envVars.length > 0 ? this.#scope.fork() : this.#scope;
    for (const variable of envVars) scope.export(variable.name, await expandToText(variable.value, context));
    return async (io) => {
      if (name === undefined) return this.#substitutionStatus;
      const builtin = BUILTINS.get(name);
      return builtin ? (await builtin(rest, io, scope)) ?? 0 : await runProgram(name, rest, io, scope);
    };
  }

  /** Runs a subshell, or an `if` that `dialect.ts` encoded as one. */
  async #group(list: List, io: Io): Promise<number> {
    if (keywordOf(list.items[0]) !== "if") return await this.#subshell((shell) => shell.#list(list, io));
    const clauses: (List & { keyword: string })[] = [];
    for (const item of list.items) {
      const keyword = keywordOf(item);
      if (keyword) clauses.push({ keyword, items: [] });
      else clauses.at(-1)!.items.push(item);
    }
    let holds = false;
    for (const clause of clauses) {
      if (clause.keyword === "if" || clause.keyword === "elif") holds = (await this.#list(clause, io)) === 0;
      else if (holds || clause.keyword === "else") return await this.#list(clause, io);
    }
    return 0;
  }

  #expansion(io: Io): Expansion {
    const substitute = async (list: List) => {
      const stdout = new Capture();
      this.#substitutionStatus = await this.#subshell((shell) => shell.#list(list, { ...io, stdout }));
      return stdout.bytes().toString();
    };
    return { script: this.#script, scope: this.#scope, substitute };
  }
}

async function reportingFailure(io: Io, run: () => Promise<number>): Promise<number> {
  try {
    return await run();
  } catch (error) {
    if (!(error instanceof CommandFailure)) throw error;
    await io.stderr.write(error.message);
    return 1;
  }
}
