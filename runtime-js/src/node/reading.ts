// Quicker forms of the calls that scan a folder of files. Any unusual argument is left to Node's own.

import fs from "node:fs";
import promises from "node:fs/promises";
import { relative } from "node:path";
import { op_toolhost_read_free_text } from "ext:core/ops";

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

function isPlainWalk(path: unknown, options: unknown): path is string {
  return typeof path === "string" && only("recursive", options) === true;
}

/** Works out the relative path once for each folder, where Deno does so for each entry. */
export function readdirSync(path: unknown, options?: unknown): unknown {
  if (!isPlainWalk(path, options)) return nodeReaddirSync(path, options);
  let [folder, prefix] = [path, ""];
  return (nodeReaddirSync(path, { recursive: true, withFileTypes: true }) as fs.Dirent[]).map(({ parentPath, name }) => {
    if (parentPath !== folder) [folder, prefix] = [parentPath, `${relative(path, parentPath)}/`];
    return prefix + name;
  });
}

export async function readdir(path: unknown, options?: unknown): Promise<unknown> {
  return isPlainWalk(path, options) ? readdirSync(path, options) : nodeReaddir(path, options);
}
