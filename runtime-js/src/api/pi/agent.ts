// The replacement for pi's `pi-coding-agent`: the helpers that tools use, without its UI or sessions.

import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { createTwoFilesPatch, FILE_HEADERS_ONLY, structuredPatch } from "node:/diff/index.js";

export * from "./built-in-tools.ts";
export * from "./truncate.ts";

export const CONFIG_DIR_NAME = ".pi";
/** The release of pi that this follows. */
export const VERSION = "1.11.0";

export const defineTool = <Definition>(definition: Definition): Definition => definition;

export function getAgentDir(): string {
  return process.env["PI_CODING_AGENT_DIR"]?.replace(/^~(?=\/|$)/, homedir()) || join(homedir(), CONFIG_DIR_NAME, "agent");
}

type Event = { toolName: string };
export const isToolCallEventType = (name: string, event: Event): boolean => event.toolName === name;
export const [isBashToolResult, isReadToolResult, isEditToolResult, isWriteToolResult, isGrepToolResult, isFindToolResult, isLsToolResult] =
  ["bash", "read", "edit", "write", "grep", "find", "ls"].map((name) => (event: Event) => isToolCallEventType(name, event));

const lastChanges = new Map<string, Promise<unknown>>();

function identityOf(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return resolve(path);
  }
}

/** Runs changes to one file one after another. */
export function withFileMutationQueue<Result>(path: string, change: () => Promise<Result>): Promise<Result> {
  const file = identityOf(path);
  const changed = (lastChanges.get(file) ?? Promise.resolve()).then(change);
  const settled: Promise<unknown> = changed.catch(() => {}).then(() => lastChanges.get(file) === settled && lastChanges.delete(file));
  lastChanges.set(file, settled);
  return changed;
}

function splitFrontmatter(text: string): [yaml: string, body: string] {
  const plain = text.replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");
  const [, yaml, body] = /^---(.*?)\n---(.*)$/s.exec(plain) ?? [];
  return yaml === undefined ? ["", plain] : [yaml, body!.trim()];
}

export function parseFrontmatter(text: string): { frontmatter: unknown; body: string } {
  const [yaml, body] = splitFrontmatter(text);
  const { Bun } = globalThis as unknown as { Bun: { YAML: { parse(text: string): unknown } } };
  return { frontmatter: (yaml.trim() && Bun.YAML.parse(yaml)) || {}, body };
}

export const stripFrontmatter = (text: string): string => splitFrontmatter(text)[1];

export function generateUnifiedPatch(path: string, before: string, after: string, context = 4): string {
  return createTwoFilesPatch(path, path, before, after, undefined, undefined, { context, headerOptions: FILE_HEADERS_ONLY });
}

/** A diff for display, with a number before each line. */
export function generateDiffString(before: string, after: string, context = 4): { diff: string; firstChangedLine: number | undefined } {
  const width = String(Math.max(before.split("\n").length, after.split("\n").length)).length;
  let firstChangedLine: number | undefined;
  const hunks = structuredPatch("", "", before, after, "", "", { context }).hunks.map(({ oldStart, newStart, lines }) => {
    let [oldLine, newLine] = [oldStart, newStart];
    const shown = lines.filter((line) => !line.startsWith("\\")).map((line) => {
      const [sign, number] = [line[0], line[0] === "+" ? newLine : oldLine];
      if (sign !== " ") firstChangedLine ??= newLine;
      if (sign !== "+") oldLine++;
      if (sign !== "-") newLine++;
      return `${sign}${String(number).padStart(width)} ${line.slice(1)}`;
    });
    return shown.join("\n");
  });
  return { diff: hunks.join(`\n ${" ".repeat(width)} ...\n`), firstChangedLine };
}
