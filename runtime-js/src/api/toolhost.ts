// What `import ... from "toolhost"` and `"@kition/tools"` give. The types are in `types/toolhost.d.ts`.

import type { Block } from "toolhost";
import { Content } from "../results.ts";

export { z } from "zod";

/** Definitions that went through a helper, so that a broken one is an error and not just an ordinary export. */
export const declared = new WeakSet<object>();

export function defineTool<Definition extends object>(definition: Definition): Definition {
  declared.add(definition);
  return definition;
}

function toBlock(block: string | Block): Block {
  if (typeof block === "string") return { type: "text", text: block };
  if ("data" in block && typeof block.data !== "string") throw new TypeError(`the ${block.type}'s \`data\` must be base64 text`);
  return block;
}

export function content(...blocks: (string | Block)[]): Content {
  return new Content(blocks.map(toBlock));
}
