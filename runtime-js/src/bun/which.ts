// `Bun.which`.

import { op_toolhost_which } from "ext:core/ops";
import path from "node:path";

/** The full path of a program, or null. */
export function which(name: string, options: { PATH?: string; cwd?: string } = {}): string | null {
  const located = name.includes("/") ? path.resolve(options.cwd ?? "", name) : name;
  return op_toolhost_which(located, options.PATH ?? null);
}
