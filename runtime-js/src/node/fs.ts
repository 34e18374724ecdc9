// What tools get for "fs": Node's module, with `fs.promises.exists` in place.

import fs from "node:fs";
import "./fs-promises.ts";
import { readdirSync, readFileSync } from "./reading.ts";

export * from "node:fs";
export { readdirSync, readFileSync };

const { existsSync: existsOrThrows } = fs;

/** Deno throws on the empty path, which tools pass for a setting that is not set. */
export function existsSync(path: fs.PathLike): boolean {
  return path !== "" && existsOrThrows(path);
}

export default Object.assign(fs, { existsSync, readdirSync, readFileSync });
