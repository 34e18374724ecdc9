// What tools get for "worker_threads": Node's module, with each new worker tracked by `workers.ts`.

import "./workers.ts";

export * from "node:worker_threads";
export { default } from "node:worker_threads";
