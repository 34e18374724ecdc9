// What tools get for "fs/promises": Node's module, and the `exists` that Bun adds to it.

import fs from "node:fs";
import promises from "node:fs/promises";
import { unlessAbsent } from "../bun/errors.ts";
import { readdir, readFile } from "./reading.ts";

export * from "node:fs/promises";
export { readdir, readFile };

export async function exists(path: fs.PathLike): Promise<boolean> {
  return unlessAbsent(() => fs.statSync(path)) !== undefined;
}

export default Object.assign(promises, { exists, readdir, readFile });
