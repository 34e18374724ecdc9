// Evaluates the Node modules and Web APIs that most tools use. The order matters: `process`, `module`, then the rest.

import { core, internals } from "ext:core/mod.js";
import { loadNow } from "../lazy.ts";
import { afterBoot } from "../main.ts";
import { beforeForks } from "../warm-up.ts";
import { precompile } from "./precompile.ts";

const NODE_MODULES = ["process", "module", "path", "fs", "fs/promises", "child_process", "buffer", "os", "util", "url", "events"];
const WEB_SCRIPTS = ["web/06_streams.js", "fetch/20_headers.js", "fetch/23_request.js", "fetch/23_response.js"];

for (const name of NODE_MODULES) loadNow(`node:${name}`);
for (const name of WEB_SCRIPTS) core.loadExtScript(`ext:deno_${name}`);

// At a process's first lazy load, deno_core rebuilds every op's function. So the loaders that starting Node and the usual
// globals would call are called here, and the template spares its forks the work.
for (const name of ["Buffer", "setTimeout"]) Reflect.get(globalThis, name);
process.getBuiltinModule("node:process");
(internals["loadProcessForWorkers"] as () => void)();
beforeForks.push(() => loadNow("node:process"));

const globals = globalThis as { nodeBootstrap?: (args: unknown) => void };
precompile(globals.nodeBootstrap, internals["__bootstrapNodeProcess"], internals["__initWorkerThreads"]);

// Deno looked for this function before we loaded it, so starting Node is left to us, except in a worker of Node's.
afterBoot.push(() => {
  const { nodeBootstrap } = globals;
  delete globals.nodeBootstrap;
  if (internals["__nodeBootstrapArgs"]) nodeBootstrap?.(internals["__nodeBootstrapArgs"]);
});
