// The built-in commands that work on files.

import fs from "node:fs";
import path from "node:path";
import { errorCode, unlessAbsent } from "../errors.ts";
import { type Builtin, forEachOperand, parseFlags } from "./builtin.ts";
import { CommandFailure } from "./scope.ts";

const isFolder = (name: string) => unlessAbsent(() => fs.statSync(name))?.isDirectory() ?? false;

function longListing(stats: fs.Stats, name: string): string {
  const type = stats.isDirectory() ? "d" : stats.isSymbolicLink() ? "l" : "-";
  const mode = [..."rwxrwxrwx"].map((letter, bit) => (stats.mode & (0o400 >> bit) ? letter : "-")).join("");
  const [, day, month, , time] = stats.mtime.toUTCString().split(" ");
  const pad = (value: number, width: number) => String(value).padStart(width);
  const numbers = [pad(stats.nlink, 3), pad(stats.uid, 5), pad(stats.gid, 5), pad(stats.size, 8)].join(" ");
  return `${type}${mode} ${numbers} ${month} ${day} ${time!.slice(0, 5)} ${name}`;
}

const ls: Builtin = (args, io, scope) => {
  // Bun accepts the other letters and ignores them.
  const { flags, operands } = parseFlags("ls", args, "aAdlR1bBcCDfFgGhHiIkLmnNopqQrsStTuUvwxXZ");
  const show = (location: string, name: string) =>
    io.stdout.write(`${flags.has("l") ? longListing(fs.lstatSync(location), name) : name}\n`);
  const list = async (name: string, titled: boolean): Promise<void> => {
    const location = scope.resolve(name);
    if (!fs.statSync(location).isDirectory() || flags.has("d")) return await show(location, name);
    const entries = fs.readdirSync(location, { withFileTypes: true })
      .filter((entry) => flags.has("a") || flags.has("A") || !entry.name.startsWith("."))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    if (titled) await io.stdout.write(`${name}:\n`);
    // The parent may be unreadable, so both dots show this folder's details.
    if (flags.has("a")) { for (const dots of [".", ".."]) await show(location, dots); }
    for (const entry of entries) await show(`${location}/${entry.name}`, entry.name);
    for (const entry of entries) if (flags.has("R") && entry.isDirectory()) await list(`${name}/${entry.name}`, true);
  };
  return forEachOperand("ls", operands.length > 0 ? operands : ["."], io, (name) => list(name, operands.length > 1));
};

const rm: Builtin = (args, io, scope) => {
  const long = { "--recursive": "r", "--force": "f", "--verbose": "v", "--dir": "d" };
  const { flags, operands } = parseFlags("rm", args, "rRfvd", long);
  const recursive = flags.has("r") || flags.has("R");
  return forEachOperand("rm", operands, io, (name) => {
    const location = scope.resolve(name);
    if (/^\/+$|(?:^|\/)\.\.?\/*$/.test(name)) throw new CommandFailure(`rm: "${name}" may not be removed\n`);
    const look = () => fs.lstatSync(location);
    const stats = flags.has("f") ? unlessAbsent(look) : look();
    if (!stats) return;
    if (stats.isDirectory() && flags.has("d") && !recursive) fs.rmdirSync(location);
    else fs.rmSync(location, { recursive });
    return flags.has("v") && io.stdout.write(`${name}\n`);
  });
};

const mkdir: Builtin = (args, io, scope) => {
  const { flags, operands } = parseFlags("mkdir", args, "pv", { "--parents": "p", "--verbose": "v" });
  return forEachOperand("mkdir", operands.map((name) => scope.resolve(name)), io, (location) => {
    fs.mkdirSync(location, { recursive: flags.has("p") });
    return flags.has("v") && io.stdout.write(`${location}\n`);
  });
};

const touch: Builtin = (args, io, scope) => {
  const { operands } = parseFlags("touch", args, "");
  return forEachOperand("touch", operands.map((name) => scope.resolve(name)), io, (location) => {
    const now = new Date();
    if (unlessAbsent(() => fs.statSync(location))) fs.utimesSync(location, now, now);
    else fs.closeSync(fs.openSync(location, "a"));
  });
};

function move(from: string, to: string): void {
  try {
    fs.renameSync(from, to);
  } catch (error) {
    if (errorCode(error) !== "EXDEV") throw error;
    fs.cpSync(from, to, { recursive: true, preserveTimestamps: true, verbatimSymlinks: true });
    fs.rmSync(from, { recursive: true });
  }
}

const mv: Builtin = (args, io, scope) => {
  const { flags, operands } = parseFlags("mv", args, "fnv");
  const targetName = operands.pop() ?? "";
  const target = scope.resolve(targetName);
  const intoFolder = isFolder(target);
  if (operands.length > 1 && !intoFolder) throw new CommandFailure(`mv: ${targetName} is not a directory\n`);
  return forEachOperand("mv", operands, io, (name) => {
    const destination = intoFolder ? `${target}/${path.basename(name)}` : target;
    if (!flags.has("n") || !unlessAbsent(() => fs.lstatSync(destination))) move(scope.resolve(name), destination);
  });
};

const cd: Builtin = ([name, ...extra], _, scope) => {
  if (extra.length > 0) throw new CommandFailure("cd: too many arguments\n");
  const folder = name === "-" ? scope.previousCwd : path.resolve(scope.cwd, name ?? scope.get("HOME") ?? "");
  if (!isFolder(folder)) throw new CommandFailure(`cd: not a directory: ${name}\n`);
  scope.enter(folder);
};

/** `[[ ... ]]`, with the tests that Bun has. */
const condition: Builtin = (args, _, scope) => {
  const [first = "", second = "", third = ""] = args.slice(0, -1);
  const stats = () => unlessAbsent(() => fs.statSync(scope.resolve(second)));
  const tests = new Map<string, () => boolean | undefined>([
    ["-f", () => stats()?.isFile()],
    ["-d", () => stats()?.isDirectory()],
    ["-c", () => stats()?.isCharacterDevice()],
    ["-z", () => second === ""],
    ["-n", () => second !== ""],
    ["==", () => first === third],
    ["!=", () => first !== third],
  ]);
  const test = args.at(-1) === "]]" && args.length <= 4 ? tests.get(args.length === 4 ? second : first) : undefined;
  if (!test) throw new Error(`Bun.$ does not support the condition [[ ${args.join(" ")}`);
  return test() ? 0 : 1;
};

export const FILE_BUILTINS: Record<string, Builtin> = { "[[": condition, cd, ls, mkdir, mv, rm, touch };
