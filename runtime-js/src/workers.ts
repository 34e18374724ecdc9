// The global `Worker`, and what both kinds of worker share. The Rust half is `crates/sandbox/src/workers.rs`.

import { op_toolhost_adopt_workers } from "ext:core/ops";
import { loadNow } from "./lazy.ts";

type WorkerClass = new (specifier: string | URL, options?: object) => EventTarget;

export let isMainThread = true;

export function enterWorker(): void {
  isMainThread = false;
}

/** As in Bun, every worker is a module, and a path starts from the working directory. */
export function asInBun(DenoWorker: WorkerClass): WorkerClass {
  return class Worker extends DenoWorker {
    constructor(specifier: string | URL, options?: object) {
      const url = URL.parse(String(specifier)) ?? loadNow<typeof import("node:url")>("node:url").pathToFileURL(String(specifier));
      super(url, { ...options, type: "module" });
      op_toolhost_adopt_workers();
    }

    /** The host decides how long a sandbox lives. */
    ref(): void {}
    unref(): void {}
  };
}
