// What tools get for "fs": Node's module, with `fs.promises.exists` in place.

import "./fs-promises.ts";

export * from "node:fs";
export { default } from "node:fs";
