// What tools get for "worker_threads": Node's module, with its workers followed.

import "./workers.ts";

export * from "node:worker_threads";
export { default } from "node:worker_threads";
