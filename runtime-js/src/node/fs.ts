// What tools get for "fs": Node's module, with our fixes and fast paths, and `fs.promises.exists`, in place.

import fs from "node:fs";
import * as fixes from "./fs-fixes.ts";
import "./fs-promises.ts";
import { readdirSync, readFileSync } from "./reading.ts";

export * from "node:fs";
export { readdirSync, readFileSync };

const { promised: _, ...fixed } = fixes;
export const { appendFile, appendFileSync, copyFile, copyFileSync, cp, cpSync, opendir, opendirSync } = fixed;
export const { rmdir, rmdirSync, watch, writeFile, writeFileSync, writeSync } = fixed;

export default Object.assign(fs, fixed, { readdirSync, readFileSync });
