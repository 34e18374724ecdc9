// What tools get for "fs": Node's module, with `fs.promises.exists` in place.

import { Buffer } from "node:buffer";
import fs from "node:fs";
import "./fs-promises.ts";
import { readdirSync, readFileSync } from "./reading.ts";

export * from "node:fs";
export { readdirSync, readFileSync };

const { watch: watchOrEmit, writeSync: writeBytes } = fs;

/** Node throws where the path is absent or refused, and callers catch that. Deno only emits an error later. */
export const watch = ((path: fs.PathLike, ...rest: []) => {
  fs.statSync(path);
  return watchOrEmit(path, ...rest);
}) as typeof fs.watch;

/** Deno ignores the position of a string. */
export const writeSync = ((fd: number, data: Uint8Array | string, ...rest: [number?, BufferEncoding?]) => {
  if (typeof data !== "string") return writeBytes(fd, data, ...(rest as []));
  const [position, encoding] = rest;
  return writeBytes(fd, Buffer.from(data, encoding), 0, undefined, position);
}) as typeof fs.writeSync;

export default Object.assign(fs, { readdirSync, readFileSync, watch, writeSync });
