// The Bun APIs that work here.

export { file, write } from "./file.ts";
export { Glob } from "./glob.ts";
export { CryptoHasher } from "./hasher.ts";
export { $ } from "./shell/template.ts";
export { spawn, spawnSync } from "./spawn.ts";
export * from "./utilities.ts";
export { which } from "./which.ts";
