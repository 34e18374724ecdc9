// Attributes each new `node:worker_threads` worker to the running call, however the module was loaded.

import { core } from "ext:core/mod.js";
import { op_toolhost_adopt_workers } from "ext:core/ops";
import type { Worker } from "node:worker_threads";

const { channel } = core.loadExtScript<typeof import("node:diagnostics_channel")>("ext:deno_node/diagnostics_channel.js");

channel("worker_threads").subscribe((message) => {
  const { worker } = message as { worker: Worker };
  op_toolhost_adopt_workers();
  // Deno drops an error that nobody listens for, and the call would wait for ever. Node throws it.
  worker.on("error", (error) => {
    if (worker.listenerCount("error") === 1) throw error;
  });
});
