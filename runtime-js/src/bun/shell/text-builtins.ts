// The built-in commands that touch no file.

import path from "node:path";
import { which as findProgram } from "../which.ts";
import { type Builtin, forEachOperand } from "./builtin.ts";
import { CommandFailure, Exit } from "./scope.ts";

const ESCAPES: Record<string, string> = {
  "\\": "\\",
  a: "\x07",
  b: "\b",
  e: "\x1b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
};

function unescape(text: string): string {
  return text.replace(
    /\\(?:0([0-7]{0,3})|x([\da-fA-F]{1,2})|(.))/g,
    (whole, octal?: string, hex?: string, letter?: string) => {
      if (letter !== undefined) return ESCAPES[letter] ?? whole;
      return String.fromCharCode(hex ? parseInt(hex, 16) : parseInt(`0${octal}`, 8));
    },
  );
}

const echo: Builtin = (args, io) => {
  const words = [...args];
  let flags = "";
  while (/^-[neE]+$/.test(words[0] ?? "")) flags += words.shift();
  const text = flags.lastIndexOf("e") > flags.lastIndexOf("E") ? unescape(words.join(" ")) : words.join(" ");
  // Bun adds no newline to text that already ends in one.
  return io.stdout.write(flags.includes("n") || text.endsWith("\n") ? text : `${text}\n`);
};

const exit: Builtin = ([status = "0", ...extra]) => {
  if (extra.length > 0) throw new CommandFailure("exit: too many arguments\n");
  if (!/^\d+$/.test(status)) throw new CommandFailure("exit: numeric argument required\n");
  throw new Exit(Number(status) % 256);
};

const exportVariables: Builtin = (args, _, scope) => {
  for (const arg of args) {
    const [name = "", ...value] = arg.split("=");
    scope.export(name, value.length > 0 ? value.join("=") : scope.get(name) ?? "");
  }
};

const which: Builtin = async (names, io, scope) => {
  let status = names.length === 0 ? 1 : 0;
  for (const name of names) {
    const found = findProgram(name, { PATH: scope.get("PATH"), cwd: scope.cwd });
    if (found === null) status = 1;
    await io.stdout.write(`${found ?? `which: ${name} not found`}\n`);
  }
  return status;
};

const seq: Builtin = async (args, io) => {
  const operands = [...args];
  const separator = operands[0]?.startsWith("-s") ? operands.shift()!.slice(2) || operands.shift() : "\n";
  const numbers = operands.map(Number);
  const last = numbers.pop();
  const [first = 1, step = first <= (last ?? 0) ? 1 : -1] = numbers;
  if (last === undefined || numbers.length > 2 || step === 0 || ![first, step, last].every(Number.isFinite)) {
    throw new CommandFailure("usage: seq [-s string] [first [incr]] last\n");
  }
  for (let index = 0; index * Math.abs(step) <= (last - first) * Math.sign(step); index++) {
    await io.stdout.write(`${first + index * step}${separator}`);
  }
};

const yes: Builtin = async (args, io) => {
  const lines = `${args.join(" ") || "y"}\n`.repeat(1024);
  while (true) {
    await io.stdout.write(lines);
    // Lets the reader's exit be noticed.
    await new Promise((resolve) => setTimeout(resolve));
  }
};

function pathBuiltin(name: "basename" | "dirname"): Builtin {
  return (args, io) => forEachOperand(name, args, io, (arg) => io.stdout.write(`${path[name](arg) || arg}\n`));
}

export const TEXT_BUILTINS: Record<string, Builtin> = {
  basename: pathBuiltin("basename"),
  dirname: pathBuiltin("dirname"),
  echo,
  exit,
  export: exportVariables,
  false: () => 1,
  pwd: (_, io, scope) => io.stdout.write(`${scope.cwd}\n`),
  seq,
  true: () => 0,
  which,
  yes,
};
