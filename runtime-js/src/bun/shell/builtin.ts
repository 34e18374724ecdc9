// What the built-in commands share.

import { errorCode } from "../errors.ts";
import type { Io } from "./io.ts";
import { CommandFailure, type Scope } from "./scope.ts";

/** Resolves to the exit status, or to nothing for success. */
export type Builtin = (args: string[], io: Io, scope: Scope) => number | void | Promise<number | void>;

const REASONS: Record<string, string> = {
  EBUSY: "Device or resource busy",
  EEXIST: "File exists",
  EINVAL: "Invalid argument",
  EISDIR: "Is a directory",
  ELOOP: "Too many levels of symbolic links",
  ENAMETOOLONG: "File name too long",
  ENOENT: "No such file or directory",
  ENOSPC: "No space left on device",
  ENOTDIR: "Not a directory",
  ENOTEMPTY: "Directory not empty",
  EPERM: "Operation not permitted",
  EROFS: "Read-only file system",
  ERR_FS_EISDIR: "Is a directory",
};

/** The shell's wording for an ordinary file error. Any other error, including a denial, is rethrown. */
export function reasonOf(error: unknown): string {
  const reason = REASONS[errorCode(error) ?? ""];
  if (reason === undefined) throw error;
  return reason;
}

/** Splits leading options from operands. `known` lists the letters, and `long` their other spellings. */
export function parseFlags(
  command: string,
  args: string[],
  known: string,
  long: Record<string, string> = {},
): { flags: Set<string>; operands: string[] } {
  const flags = new Set<string>();
  const operands = [...args];
  while (/^-./.test(operands[0] ?? "")) {
    const option = operands.shift()!;
    if (option === "--") break;
    for (const letter of long[option] ?? option.slice(1)) {
      if (!known.includes(letter)) throw new CommandFailure(`${command}: illegal option -- ${option.slice(1)}\n`);
      flags.add(letter);
    }
  }
  return { flags, operands };
}

/** Acts on each operand, reporting those that fail and going on with the rest. */
export async function forEachOperand(
  command: string,
  operands: string[],
  io: Io,
  act: (operand: string) => unknown,
): Promise<number> {
  if (operands.length === 0) throw new CommandFailure(`${command}: missing operand\n`);
  let status = 0;
  for (const operand of operands) {
    try {
      await act(operand);
    } catch (error) {
      await io.stderr.write(`${command}: ${operand}: ${reasonOf(error)}\n`);
      status = 1;
    }
  }
  return status;
}
