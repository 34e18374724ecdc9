// Fast paths for `readFile` and `readdir`. Calls with unusual arguments fall back to Node's own functions.

import fs from "node:fs";
import promises from "node:fs/promises";
import { join } from "node:path";
import { op_toolhost_list_free_folder, op_toolhost_read_free_text } from "ext:core/ops";

type Call<Result = unknown> = (path: unknown, options?: unknown) => Result;

const { readFileSync: nodeReadFileSync, readdirSync: nodeReaddirSync } = fs as unknown as Record<"readFileSync" | "readdirSync", Call>;
const { readFile: nodeReadFile, readdir: nodeReaddir } = promises as unknown as Record<"readFile" | "readdir", Call>;

/** The one option that `options` holds, if it has no other. */
function only(name: string, options: unknown): unknown {
  const isAlone = typeof options === "object" && options !== null && Object.keys(options).length === 1;
  return isAlone ? (options as Record<string, unknown>)[name] : undefined;
}

function isUtf8(options: unknown): boolean {
  const encoding = typeof options === "string" ? options : only("encoding", options);
  return encoding === "utf8" || encoding === "utf-8";
}

export function readFileSync(path: unknown, options?: unknown): unknown {
  const text = typeof path === "string" && isUtf8(options) ? op_toolhost_read_free_text(path) : undefined;
  return text ?? nodeReadFileSync(path, options);
}

/** A hop to another thread and back takes longer than reading most files. */
export async function readFile(path: unknown, options?: unknown): Promise<unknown> {
  const isPlain = typeof path === "string" && (options === undefined || isUtf8(options));
  return isPlain ? readFileSync(path, options) : nodeReadFile(path, options);
}

/** A folder's names in order, with one slash after a folder and two after a link. */
function namesIn(folder: string): string[] {
  const markedName = (entry: fs.Dirent): string => entry.name + (entry.isDirectory() ? "/" : entry.isSymbolicLink() ? "//" : "");
  return op_toolhost_list_free_folder(folder) ?? (nodeReaddirSync(folder, { withFileTypes: true }) as fs.Dirent[]).map(markedName);
}

function isPlainListing(path: unknown, options: unknown): path is string {
  if (typeof path !== "string" || options === undefined) return typeof path === "string";
  const { recursive, withFileTypes, encoding } = Object(options) as Record<string, unknown>;
  return recursive === true && !withFileTypes && isUtf8(encoding ?? "utf8");
}

/** A link that cannot be followed is only named. If a permission is the cause, the host reports that. */
function leadsToFolder(link: string): boolean {
  try {
    return fs.statSync(link).isDirectory() && namesIn(link).length > 0;
  } catch {
    return false;
  }
}

export function readdirSync(path: unknown, options?: unknown): unknown {
  if (!isPlainListing(path, options)) return nodeReaddirSync(path, options);
  const [found, prefixes]: [string[], string[]] = [[], [""]];
  for (const prefix of prefixes) {
    for (const marked of namesIn(prefix ? join(path, prefix.slice(0, -1)) : path)) {
      const marks = marked.endsWith("/") ? marked.length - marked.indexOf("/") : 0;
      const name = prefix + (marks ? marked.slice(0, -marks) : marked);
      if (options && (marks === 1 || (marks === 2 && leadsToFolder(join(path, name))))) prefixes.push(`${name}/`);
      found.push(name);
    }
  }
  return found;
}

export async function readdir(path: unknown, options?: unknown): Promise<unknown> {
  return isPlainListing(path, options) ? readdirSync(path, options) : nodeReaddir(path, options);
}
