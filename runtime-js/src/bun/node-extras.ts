// What Bun adds to Node's own modules.

import fs from "node:fs";
import fsp from "node:fs/promises";
import { unlessAbsent } from "./errors.ts";

/** `exists` of `fs/promises`. */
export async function exists(path: fs.PathLike): Promise<boolean> {
  return unlessAbsent(() => fs.statSync(path)) !== undefined;
}

/** Patches the module objects. A named import also needs the loader to re-export the name. */
export function installNodeExtras(): void {
  Object.assign(fsp, { exists });
}
