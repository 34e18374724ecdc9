// Files in opencode's plugin folders, of either version.

import { isObject } from "../schemas.ts";
import type { Entries, Exports } from "./entry.ts";
import { startVersion1 } from "./opencode1.ts";

/** Kept out of the snapshots, since few sandboxes need it. */
const VERSION_2 = "node:/toolhost/formats/opencode2.ts";

export async function findPluginEntries(exports: Exports, url: string): Promise<Entries> {
  const main = exports["default"];
  if (!isObject(main) || typeof main["setup"] !== "function") return startVersion1(exports);
  const { startVersion2 } = (await import(VERSION_2)) as { startVersion2(plugin: object, url: string): Promise<Entries> };
  const entries = await startVersion2(main, url);
  // A plugin that supports both versions has the same content in each, unless its version 2 half is empty.
  return entries.size === 0 && typeof main["server"] === "function" ? startVersion1(exports) : entries;
}
