// What tools get for "fs": Node's module, with `fs.promises.exists` in place.

import fs from "node:fs";
import "./fs-promises.ts";
import { readdirSync, readFileSync } from "./reading.ts";

export * from "node:fs";
export { readdirSync, readFileSync };

const { watch: watchOrEmit } = fs;

/** Node throws where the path is absent or refused, and callers catch that. Deno only emits an error later. */
export const watch = ((path: fs.PathLike, ...rest: []) => {
  fs.statSync(path);
  return watchOrEmit(path, ...rest);
}) as typeof fs.watch;

export default Object.assign(fs, { readdirSync, readFileSync, watch });
