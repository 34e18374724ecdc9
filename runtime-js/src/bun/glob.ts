// `Bun.Glob`. A scan lists only the folders that the pattern can reach, so it
// needs no wider a read grant than the pattern implies.

import type { GlobScanOptions } from "bun";
import fs from "node:fs";
import path from "node:path";
import { errorCode, unlessAbsent } from "./errors.ts";
import { literalOf, matcherOf, splitAlternatives } from "./pattern.ts";

type Kind = "file" | "folder" | "other";

/** One segment of a pattern. */
type Step = { name: string } | { test: (name: string) => boolean; dotted: boolean } | "**";

function toStep(segment: string): Step {
  if (segment === "**") return segment;
  const name = segment.startsWith("!") ? undefined : literalOf(segment);
  return name === undefined ? { test: matcherOf(segment), dotted: /^\{?\\?\./.test(segment) } : { name };
}

function kindOf(entry: fs.Dirent | fs.Stats | undefined): Kind {
  if (entry?.isDirectory()) return "folder";
  return entry?.isFile() ? "file" : "other";
}

class Walk {
  readonly #root: string;
  readonly #options: GlobScanOptions;

  constructor(root: string, options: GlobScanOptions) {
    this.#root = root;
    this.#options = options;
  }

  /** The matches of `steps` beneath `prefix`, which is empty or ends in a slash. */
  *from(prefix: string, steps: Step[], ancestors: string[] = []): Generator<string> {
    const [step, ...rest] = steps;
    if (step === undefined) return;
    if (step !== "**" && "name" in step) return yield* this.#named(prefix, step.name, rest);
    if (step === "**") yield* this.from(prefix, rest);

    const folder = path.resolve(this.#root, prefix);
    const lineage = step === "**" && this.#options.followSymlinks
      ? [...ancestors, unlessAbsent(() => fs.realpathSync(folder)) ?? folder]
      : [];
    // A link back to a folder above would never end.
    if (ancestors.includes(lineage.at(-1) ?? "")) return;

    const entries = unlessAbsent(() => fs.readdirSync(folder, { withFileTypes: true })) ?? [];
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      const hidden = entry.name.startsWith(".") && !this.#options.dot;
      if (step === "**" ? hidden : (hidden && !step.dotted) || !step.test(entry.name)) continue;
      const found = prefix + entry.name;
      const kind = entry.isSymbolicLink() ? this.#linkKind(found) : kindOf(entry);
      if (rest.length === 0 && this.#wants(kind)) yield found;
      if (kind === "folder") yield* this.from(`${found}/`, step === "**" ? steps : rest, lineage);
    }
  }

  *#named(prefix: string, name: string, rest: Step[]): Generator<string> {
    if (rest.length > 0) return yield* this.from(`${prefix}${name}/`, rest);
    const found = name === "" ? prefix.slice(0, -1) : prefix + name;
    const stats = found === "" ? undefined : unlessAbsent(() => fs.statSync(path.resolve(this.#root, found)));
    if (stats && this.#wants(kindOf(stats)) && (name !== "" || stats.isDirectory())) yield found;
  }

  #linkKind(link: string): Kind {
    if (!this.#options.followSymlinks) return "other";
    try {
      return kindOf(fs.statSync(path.resolve(this.#root, link)));
    } catch (error) {
      if (this.#options.throwErrorOnBrokenSymlink || errorCode(error) === "EACCES") throw error;
      return "other";
    }
  }

  #wants(kind: Kind): boolean {
    return kind === "file" || this.#options.onlyFiles === false;
  }
}

export class Glob {
  readonly #pattern: string;
  #matcher: ((text: string) => boolean) | undefined;

  constructor(pattern: string) {
    if (typeof pattern !== "string") throw new TypeError("Glob.constructor: first argument is not a string");
    this.#pattern = pattern;
  }

  match(text: string): boolean {
    return (this.#matcher ??= matcherOf(this.#pattern))(text);
  }

  *scanSync(where: string | GlobScanOptions = {}): Generator<string> {
    const options = typeof where === "string" ? { cwd: where } : where;
    const root = path.resolve(options.cwd ?? "");
    // A missing starting folder is an error, where a missing subfolder is merely no match.
    if (!this.#pattern.startsWith("/")) fs.statSync(root);
    const walk = new Walk(root, options);
    const seen = new Set<string>();
    for (const pattern of splitAlternatives(this.#pattern)) {
      for (const found of walk.from("", pattern.split("/").map(toStep))) {
        if (!seen.has(found)) yield options.absolute ? path.resolve(root, found) : found;
        seen.add(found);
      }
    }
  }

  async *scan(where?: string | GlobScanOptions): AsyncGenerator<string> {
    yield* this.scanSync(where);
  }
}
