// The JavaScript entry point. `crates/sandbox/src/driver.rs`, or `workers.rs`, calls `toolhostBoot` once and removes
// it.

import { call, cancel } from "./calls.ts";
import { project } from "./context.ts";
import { installGlobals } from "./globals.ts";
import { loadNow, loadOverNode } from "./lazy.ts";
import { load } from "./loading.ts";
import { makeDeterministic } from "./record-replay.ts";
import { warmUp } from "./warm-up.ts";
import { enterWorker } from "./workers.ts";

/** Work that a snapshot leaves for each process, because it needs that process's own id and arguments. */
export const afterBoot: (() => void)[] = [];

function enterProcess(): void {
  for (const step of afterBoot) step();
}

function start(directory: string, worktree: string, recordedStart: string): void {
  if (recordedStart) makeDeterministic(Number(recordedStart));
  Object.assign(project, { directory, worktree });
}

function run(url: string, isCommonJs: boolean, program: string): void {
  loadNow("node:console");
  void loadOverNode<typeof import("./node/program.ts")>("node/program.ts").run(url, isCommonJs, JSON.parse(program));
}

Object.assign(globalThis, {
  toolhostBoot({ isWorker = false } = {}) {
    if (isWorker) enterWorker();
    installGlobals();
    if (isWorker) enterProcess();
    return { enterProcess, start, load, call, cancel, warmUp, run };
  },
});
