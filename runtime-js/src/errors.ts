// Turns whatever was thrown into text for a person or a model.

import { inspect } from "./logging.ts";

const FRAME = /^\s+at /;
const PLACE = /(file:\/\/.*?):(\d+):(\d+)\)?$/;
/** An import that cannot be linked has no stack. Its place ends the message. */
const PLACE_IN_MESSAGE = /^(SyntaxError: .*) (at file:\/\/\S+:\d+:\d+)$/m;
const MAX_CAUSES = 3;
const MAX_OUTPUT = 4000;
/** Our own refusal, and how the usual loaders of native add-ons say that they found none. */
const ADD_ON = /is a native add-on|Could not locate the bindings file|No native build was found|Cannot find (native binding|module '[^']*\.node')/;
const ADD_ON_ADVICE =
  "a package needs a native add-on, which cannot run in the sandbox but can in a confined program. Move the code " +
  "that uses it to a script outside the tool folder, and run that: await Bun.$`node script.mjs`.text(). " +
  "Or put it in an MCP server, and mount that: toolhost add NAME -- node server.mjs";

/** Deno's advice names flags that toolhost lacks. The host's notice has the real remedy. */
const DENO_FLAG = /, run again with the --allow-\w+ flag/;
/** Deno appends its operation to a denial, which would spoil the command that ends it. */
const AFTER_COMMAND = /(\btoolhost (?:allow|approve|deny) [^\n]*?): \w+ '[^\n]*$/;

/** The file ran, but exports something that cannot be a tool. */
export class DefinitionError extends Error {
  readonly key: string | undefined;

  constructor(message: string, key?: string) {
    super(message);
    this.key = key;
  }
}

/** Cut between words, since half a secret would get past the host's masking. */
function endOf(output: unknown): string {
  const text = String(output ?? "").trim();
  return text.length > MAX_OUTPUT ? text.slice(-MAX_OUTPUT).replace(/^\S*/, "…") : text;
}

/** What a failed program said that its error's message leaves out. Test runners and linters say it on standard output. */
function complaintOf(error: Error & { stdout?: unknown; stderr?: unknown }): string[] {
  if (error.name === "ShellError") return [endOf(error.stdout), endOf(error.stderr)].filter(Boolean);
  return error.name === "Error" && String(error.message).startsWith("Command failed") ? [endOf(error.stdout)].filter(Boolean) : [];
}

function withoutAdditions(message: unknown): string {
  return String(message).replace(DENO_FLAG, "").replace(AFTER_COMMAND, "$1");
}

/** The message and the frames that lie in the user's own files, causes included. */
export function describeError(thrown: unknown, causes = MAX_CAUSES): string {
  try {
    if (!(thrown instanceof Error)) return typeof thrown === "string" ? thrown : inspect(thrown);
    const heading = `${thrown.name}: ${ADD_ON.test(thrown.message) ? ADD_ON_ADVICE : withoutAdditions(thrown.message)}`;
    const frames = String(thrown.stack ?? "")
      .split("\n")
      .filter((line) => FRAME.test(line) && line.includes("file://") && !heading.includes(line));
    const cause = thrown.cause === undefined || causes === 0 ? [] : [`Caused by ${describeError(thrown.cause, causes - 1)}`];
    return [heading, ...complaintOf(thrown), ...frames, ...cause].join("\n");
  } catch {
    return "the tool threw a value that cannot be shown";
  }
}

/** Splits a load error into its message and the first place outside a package. */
export function locateError(thrown: unknown): { message: string; place: [string, number, number] | undefined } {
  const lines = describeError(thrown).replace(PLACE_IN_MESSAGE, "$1\n    $2").split("\n");
  const frames = lines.filter((line) => FRAME.test(line));
  const [, url, line, column] = PLACE.exec(frames.find((frame) => !frame.includes("/node_modules/")) ?? "") ?? [];
  const message = (url ? lines.filter((text) => !FRAME.test(text)) : lines).join("\n");
  return {
    message: message.replace(/^(Type)?Error: (?=cannot |syntax error)/, ""),
    place: url ? [url, Number(line), Number(column)] : undefined,
  };
}
