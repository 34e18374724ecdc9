// Entries: the tools and hooks that the host can call by name. Every format is adapted to these.

import type { Part } from "toolhost";
import type { Call } from "../context.ts";
import type { Adapted } from "../schemas.ts";

export interface Entry {
  input?: Adapted;
  output?: Adapted | undefined;
  run(input: unknown, call: Call): unknown;
}

export interface ToolEntry extends Entry {
  input: Adapted;
  name: string;
  title?: unknown;
  description: unknown;
  annotations?: unknown;
  permissions?: unknown;
  /** Whether the tool's own definition requires a person to approve every call. */
  alwaysAsks?: boolean;
}

/** Hooks are called under these names, which no export can have. */
export const BEFORE = "#before";
export const AFTER = "#after";

/** What the host sends a hook. A before hook answers `null` to refuse; either answers `[]` or `[replacement]`. */
export interface HookInput {
  name: string;
  args: Record<string, unknown>;
  result: unknown;
  failed: boolean;
  part: Part | null;
}

export type Entries = Map<string, Entry | ToolEntry>;
export type Exports = Record<string, unknown>;
