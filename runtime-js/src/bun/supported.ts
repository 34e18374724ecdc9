// The Bun APIs that work here.

export { file, write } from "./file.ts";
export { Glob } from "./glob.ts";
export { hash } from "./hash.ts";
export { CryptoHasher } from "./hasher.ts";
export { serve } from "./serve/server.ts";
export { $ } from "./shell/template.ts";
export { spawn, spawnSync } from "./spawn.ts";
export { TOML } from "./toml.ts";
export * from "./utilities.ts";
export { which } from "./which.ts";
export { YAML } from "./yaml.ts";
export { isMainThread } from "../workers.ts";
