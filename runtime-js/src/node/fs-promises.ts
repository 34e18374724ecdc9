// What tools get for "fs/promises": Node's module with our fixes, and the `exists` that Bun adds to it.

import fs from "node:fs";
import promises from "node:fs/promises";
import { unlessAbsent } from "../bun/errors.ts";
import { promised } from "./fs-fixes.ts";
import { readdir, readFile } from "./reading.ts";

export * from "node:fs/promises";
export { readdir, readFile };
export const { copyFile, cp, opendir, rmdir, writeFile } = promised;

export async function exists(path: fs.PathLike): Promise<boolean> {
  return unlessAbsent(() => fs.statSync(path)) !== undefined;
}

export default Object.assign(promises, promised, { exists, readdir, readFile });
