// Turns whatever was thrown into text for a person or a model.

import { inspect } from "./logging.ts";

const FRAME = /^\s+at /;
const LOCATION = /(file:\/\/.*?):(\d+):(\d+)\)?$/;
/** A module linking error has no stack. Its position is at the end of the message. */
const LOCATION_IN_MESSAGE = /^(SyntaxError: .*) (at file:\/\/\S+:\d+:\d+)$/m;
const MAX_CAUSES = 3;
const MAX_OUTPUT = 4000;
/**
 * Matches our own refusal of a native add-on, and the messages with which common add-on loaders report a missing one.
 */
const ADD_ON = /is a native add-on|Could not locate the bindings file|No native build was found|Cannot find (native binding|module '[^']*\.node')/;
const ADD_ON_ADVICE =
  "a package needs a native add-on, which cannot run in the sandbox but can in a confined program. Move the code " +
  "that uses it to a script outside the tool folder, and run that: await Bun.$`node script.mjs`.text(). " +
  "Or put it in an MCP server, and mount that: toolhost add NAME -- node server.mjs";

/** Deno's advice names flags that toolhost lacks. The host's notice has the real remedy. */
const DENO_FLAG = /, run again with the --allow-\w+ flag/;
/** Matches the operation name that Deno appends to a denial, which would corrupt the suggested command at its end. */
const AFTER_COMMAND = /(\btoolhost (?:allow|approve|deny) [^\n]*?): \w+ '[^\n]*$/;

/** The file ran, but exports something that cannot be a tool. */
export class DefinitionError extends Error {
  readonly key: string | undefined;

  constructor(message: string, key?: string) {
    super(message);
    this.key = key;
  }
}

/**
 * The end of a program's output. It is cut between words, because the host's masking would not recognise half a secret.
 */
function endOf(output: unknown): string {
  const text = String(output ?? "").trim();
  return text.length > MAX_OUTPUT ? text.slice(-MAX_OUTPUT).replace(/^\S*/, "…") : text;
}

/**
 * The output of a failed program that the error's message lacks. Test runners and linters report failures on stdout.
 */
function programOutputOf(error: Error & { stdout?: unknown; stderr?: unknown }): string[] {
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
    return [heading, ...programOutputOf(thrown), ...frames, ...cause].join("\n");
  } catch {
    return "the tool threw a value that cannot be shown";
  }
}

/** Splits a load error into its message and the first source position outside a package. */
export function locateError(thrown: unknown): { message: string; location: [string, number, number] | undefined } {
  const lines = describeError(thrown).replace(LOCATION_IN_MESSAGE, "$1\n    $2").split("\n");
  const frames = lines.filter((line) => FRAME.test(line));
  const [, url, line, column] = LOCATION.exec(frames.find((frame) => !frame.includes("/node_modules/")) ?? "") ?? [];
  const message = (url ? lines.filter((text) => !FRAME.test(text)) : lines).join("\n");
  return {
    message: message.replace(/^(Type)?Error: (?=cannot |syntax error)/, ""),
    location: url ? [url, Number(line), Number(column)] : undefined,
  };
}
