// Evaluates the Node modules and Web APIs that most tools use. The order matters: `process`, `module`, then the rest.

import { core, internals } from "ext:core/mod.js";
import { loadNow } from "../lazy.ts";
import { afterBoot } from "../main.ts";
import { beforeForks } from "../warm-up.ts";

const NODE_MODULES = ["process", "module", "path", "fs", "fs/promises", "child_process", "buffer", "os", "util", "url", "events"];
const WEB_SCRIPTS = ["web/06_streams.js", "fetch/20_headers.js", "fetch/23_request.js", "fetch/23_response.js"];

for (const name of NODE_MODULES) loadNow(`node:${name}`);
for (const name of WEB_SCRIPTS) core.loadExtScript(`ext:deno_${name}`);

// At a process's first lazy load, deno_core rebuilds every op's function. Starting Node needs no such load once `process`
// has been required, and the template spares its forks the work.
loadNow<typeof import("node:process")>("node:process").getBuiltinModule("node:process");
beforeForks.push(() => loadNow("node:process"));

// These long functions cannot run before a process exists, but every process would compile them.
const globals = globalThis as { nodeBootstrap?: (args: unknown) => void };
const compile = new Function("start", "%EnsureFeedbackVectorForFunction(start)");
for (const start of [globals.nodeBootstrap, internals["__bootstrapNodeProcess"], internals["__initWorkerThreads"]]) compile(start);

// Deno looked for this function before we loaded it, so starting Node is left to us, except in a worker of Node's.
afterBoot.push(() => {
  const { nodeBootstrap } = globals;
  delete globals.nodeBootstrap;
  if (internals["__nodeBootstrapArgs"]) nodeBootstrap?.(internals["__nodeBootstrapArgs"]);
});
