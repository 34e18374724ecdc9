// Reads YAML and TOML. The Rust half is `crates/sandbox/src/data`.

import { op_toolhost_translate_data } from "ext:core/ops";
import { loadNow } from "../lazy.ts";
import { decodeText, isBinary, toBuffer } from "./bytes.ts";

export function parseData(format: "toml" | "yaml", input: unknown): unknown {
  const text = isBinary(input) ? decodeText(toBuffer(input)) : String(input);
  const { code, needs } = op_toolhost_translate_data(format, text);
  if (needs) loadNow(needs);
  return new Function(code)();
}

/** Whether YAML and TOML can represent `value`. */
export function isWritable(value: unknown): boolean {
  return value !== undefined && typeof value !== "function" && typeof value !== "symbol";
}
