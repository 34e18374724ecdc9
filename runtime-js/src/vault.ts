// `ctx.vault`. The checks and the work are in `crates/files/src/vault.rs`.

import { core } from "ext:core/mod.js";
import { op_toolhost_vault, op_toolhost_vault_read } from "ext:core/ops";
import type { Vault, VaultEntry, VaultStat } from "toolhost";

function text(value: unknown, what = "path"): string {
  if (typeof value !== "string") throw new TypeError(`the ${what} must be a string, not ${typeof value}`);
  return value;
}

function bytes(data: string | Uint8Array): Uint8Array {
  return data instanceof Uint8Array ? data : core.encode(text(data, "data, unless it is a Uint8Array,"));
}

function perform<Reply = void>(op: object, data?: Uint8Array): Reply {
  return op_toolhost_vault<Reply>(op, data);
}

export const vault: Vault = {
  readFile: async (path) => core.decode(op_toolhost_vault_read(text(path))),
  readBytes: async (path) => op_toolhost_vault_read(text(path)),
  writeFile: async (path, data) => void perform({ write: { path: text(path) } }, bytes(data)),
  appendFile: async (path, data) => void perform({ append: { path: text(path) } }, bytes(data)),
  list: async (path = "") => perform<{ entries: VaultEntry[] }>({ list: { path: text(path) } }).entries,
  glob: async (pattern) => perform<{ paths: string[] }>({ glob: { pattern: text(pattern, "pattern") } }).paths,
  stat: async (path) => perform<{ stat: VaultStat }>({ stat: { path: text(path) } }).stat,
  exists: async (path) => perform<{ exists: boolean }>({ exists: { path: text(path) } }).exists,
  mkdir: async (path) => void perform({ mkdir: { path: text(path) } }),
  rename: async (from, to) => void perform({ rename: { path: text(from), to: text(to) } }),
  remove: async (path, options) => void perform({ remove: { path: text(path), recursive: options?.recursive === true } }),
};
