// A `Math.random` that differs in each process. Sandboxes are forked from one template, so they all inherit V8's seed.

import { op_toolhost_fill_random } from "ext:core/ops";

/** How many random words to fetch at once: enough to make the cost of the op negligible. */
const POOL_SIZE = 512;

export function separateRandomNumbers(): void {
  let words = new Uint32Array(0);
  let next = 0;
  Math.random = function random(): number {
    if (next === words.length) {
      if (next === 0) words = new Uint32Array(POOL_SIZE);
      op_toolhost_fill_random(new Uint8Array(words.buffer));
      next = 0;
    }
    return ((words[next++]! >>> 11) * 2 ** 32 + words[next++]!) / 2 ** 53;
  };
}
