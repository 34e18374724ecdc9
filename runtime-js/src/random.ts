// `Math.random` with a seed of this process's own. Sandboxes are forks of one process, and V8's seed is older than they.

import { op_toolhost_fill_random } from "ext:core/ops";

/** Enough for the cost of filling it not to count. */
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
