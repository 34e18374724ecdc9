// Runs a package's script as Node runs its main module, in a sandbox that has real standard streams and makes no calls.

import { Console } from "node:console";
import Module from "node:module";
import process from "node:process";
import { inspect } from "node:util";
import { handleUncaught } from "../uncaught.ts";
import "./fs.ts";
import "./require.ts";

interface Program {
  script: string;
  args: string[];
  cwd: string;
}

function crash(error: unknown): never {
  process.stderr.write(`${(error instanceof Error && error.stack) || inspect(error)}\n`);
  process.exit(1);
}

/** As in Node, an error that nothing caught goes to the program's listeners, or ends it. */
function uncaught(error: unknown, kind: "uncaughtException" | "unhandledRejection"): void {
  const listeners = [kind, "uncaughtException"].find((name) => process.listenerCount(name) > 0);
  if (listeners) Reflect.apply(process.emit, process, [listeners, error]);
  else crash(error);
}

export async function run(url: string, isCommonJs: boolean, { script, args, cwd }: Program): Promise<void> {
  // Remove `Bun`, because packages that detect it use features that only the real Bun has.
  Reflect.deleteProperty(globalThis, "Bun");
  Object.assign(globalThis, { console: new Console(process.stdout, process.stderr) });
  handleUncaught(uncaught);
  process.argv.splice(1, Infinity, script, ...args);
  try {
    if (cwd !== process.cwd()) process.chdir(cwd);
    if (isCommonJs) Module.runMain();
    else await import(url);
  } catch (error) {
    crash(error);
  }
}
