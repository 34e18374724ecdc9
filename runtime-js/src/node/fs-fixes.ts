// The functions of `node:fs` whose results in Deno differ from Node's.

import { Buffer } from "node:buffer";
import fs from "node:fs";
import promises from "node:fs/promises";
import { isAbsolute, join, relative } from "node:path";
import { callbackify } from "node:util";
import { unsupported } from "../bun/unsupported.ts";

type Target = fs.PathOrFileDescriptor;
type Data = string | NodeJS.ArrayBufferView;
type WriteOptions = Exclude<fs.WriteFileOptions, BufferEncoding | null>;

const deno = { ...fs };
const denoPromises = { ...promises };

/** Node throws where the path is absent or refused, and callers catch that. Deno only emits an error later. */
export const watch = ((path: fs.PathLike, ...rest: []) => {
  fs.statSync(path);
  return deno.watch(path, ...rest);
}) as typeof fs.watch;

/** Deno ignores the position of a string. */
export const writeSync = ((fd: number, data: Uint8Array | string, ...rest: [number?, BufferEncoding?]) => {
  if (typeof data !== "string") return deno.writeSync(fd, data, ...(rest as []));
  const [position, encoding] = rest;
  return deno.writeSync(fd, Buffer.from(data, encoding), 0, undefined, position);
}) as typeof fs.writeSync;

function asObject(options: unknown): WriteOptions {
  return typeof options === "string" ? { encoding: options as BufferEncoding } : { ...(options as WriteOptions) };
}

function isData(data: unknown): data is Data {
  return typeof data === "string" || ArrayBuffer.isView(data);
}

/** A mode is for a new file, and the umask applies to it. Deno sets it on any file, as given. */
export function writeFileSync(target: Target, data: Data, given?: fs.WriteFileOptions): void {
  const { mode, ...options } = asObject(given);
  // Deno refuses bad data before it empties the file.
  if (mode === undefined || typeof target === "number" || !isData(data)) return deno.writeFileSync(target, data, options);
  const bytes = ArrayBuffer.isView(data) ? data : Buffer.from(data, options.encoding ?? undefined);
  const fd = fs.openSync(target, options.flag ?? "w", mode);
  try {
    deno.writeFileSync(fd, bytes, options);
  } finally {
    fs.closeSync(fd);
  }
}

/** Deno's own passes a mode of 0o666, and so opens every file that it appends to for everyone. */
export function appendFileSync(target: Target, data: Data, given?: fs.WriteFileOptions): void {
  const options = asObject(given);
  writeFileSync(target, data, { ...options, flag: options.flag || "a" });
}

/** Deno's own also takes no buffer for a path. */
export function writeFile(given: Target, data: Data, ...rest: unknown[]): void {
  const target = Buffer.isBuffer(given) ? given.toString() : given;
  const callback = rest.pop() as fs.NoParamCallback;
  const options = asObject(rest[0]);
  if (options.mode === undefined || typeof target === "number" || !isData(data)) return deno.writeFile(target, data, options, callback);
  callbackify(() => promises.writeFile(target, data, options))(callback);
}

export function appendFile(target: Target, data: Data, ...rest: unknown[]): void {
  const callback = rest.pop();
  const options = asObject(rest[0]);
  writeFile(target, data, { ...options, flag: options.flag || "a" }, callback);
}

/** Deno's error for a target that exists has no code. Creating the file gives the right one. */
export function copyFileSync(from: fs.PathLike, to: fs.PathLike, mode = 0): void {
  if (mode & fs.constants.COPYFILE_EXCL && fs.lstatSync(to, { throwIfNoEntry: false })) fs.closeSync(fs.openSync(to, "wx"));
  deno.copyFileSync(from, to, mode);
}

/** Bun, and Node before version 25, remove a whole tree. */
export function rmdirSync(path: fs.PathLike, options?: { recursive?: boolean }): void {
  if (options?.recursive && fs.lstatSync(path).isDirectory()) fs.rmSync(path, { recursive: true });
  else deno.rmdirSync(path);
}

/** Deno has no default buffer size beside other options, and would leave out the subfolders in silence. */
export function opendirSync(path: fs.PathLike, given?: fs.OpenDirOptions): fs.Dir {
  if (given?.recursive) throw unsupported("The recursive option of opendir");
  return deno.opendirSync(path, { ...asObject(given), bufferSize: given?.bufferSize ?? 32 } as fs.OpenDirOptions);
}

/** `path` from the root, and with no `..`, which only the file system can resolve. */
function absolute(path: string | URL): string | URL {
  if (typeof path !== "string" || path === "") return path;
  const [, climbed, rest] = /^((?:.*\/)?\.\.)(\/.*)?$/s.exec(path) ?? [];
  if (climbed) return fs.realpathSync(climbed) + (rest ?? "");
  return isAbsolute(path) ? path : `${process.cwd()}/${path}`;
}

/**
 * Deno's `cp` is right only for such paths. With others it finds no folder for a bare name, breaks relative links, and
 * takes `../copy` for a folder inside `.`. A filter still sees the paths as they were written.
 */
function cpArguments<Options extends fs.CopyOptions>(from: string | URL, to: string | URL, options?: Options) {
  const [source, target, filter] = [absolute(from), absolute(to), options?.filter];
  const asWritten = (path: string, top: string | URL, written: string | URL): string => {
    if (typeof top !== "string" || typeof written !== "string") return path;
    return path === top ? written : join(written, relative(top, path));
  };
  const filtering = (one: string, other: string) => filter!(asWritten(one, source, from), asWritten(other, target, to));
  return [source, target, typeof filter === "function" ? { ...options!, filter: filtering } : options] as const;
}

export function cpSync(from: string | URL, to: string | URL, options?: fs.CopySyncOptions): void {
  deno.cpSync(...cpArguments(from, to, options));
}

function later<Args extends unknown[], Result>(run: (...args: Args) => Result): (...args: Args) => Promise<Result> {
  return async (...args) => run(...args);
}

/** Deno empties the file before it looks at the data and the options. Its synchronous function refuses them first. */
const writeFileLater: typeof promises.writeFile = async (target, data, options) => {
  const isWritable = isData(data) || Symbol.iterator in Object(data) || Symbol.asyncIterator in Object(data);
  const { encoding, flush } = asObject(options);
  const isValid = isWritable && Buffer.isEncoding(encoding || "utf8") && typeof (flush ?? false) === "boolean";
  return isValid ? denoPromises.writeFile(target, data, options) : deno.writeFileSync(target as Target, data as never, asObject(options));
};

export const promised = {
  copyFile: later(copyFileSync),
  cp: async (from: string | URL, to: string | URL, options?: fs.CopyOptions) => denoPromises.cp(...cpArguments(from, to, options)),
  opendir: later(opendirSync),
  rmdir: later(rmdirSync),
  writeFile: writeFileLater,
};

export const copyFile = callbackify(promised.copyFile);
export const cp = callbackify(promised.cp);
export const opendir = callbackify(promised.opendir);
export const rmdir = callbackify(promised.rmdir);
