// Cases for Bun's workers, which must give the same results under toolhost and Bun.
import { once } from "node:events";
import { MessageChannel, Worker as Thread } from "node:worker_threads";
import { cases } from "../cases.ts";

const PARENT = "const { parentPort, workerData, Worker } = require('node:worker_threads');";

/** What a worker with this code reports until it has ended. */
async function events(code: string | URL, workerData?: unknown): Promise<unknown[]> {
  const worker = new Thread(code, { eval: typeof code === "string", workerData });
  const seen: unknown[] = [];
  worker.on("message", (message) => seen.push(message)).on("error", (error) => seen.push(`${error.name}: ${error.message}`));
  seen.push(await new Promise((resolve) => worker.on("exit", resolve)));
  return seen;
}

export default cases({
  async "a TypeScript file, with shared memory and ports"() {
    const [shared, { port1, port2 }] = [new Int32Array(new SharedArrayBuffer(4)), new MessageChannel()];
    const options = { workerData: { shared, port: port2 }, transferList: [port2], argv: ["one"], env: { GIVEN: "given" } };
    const worker = new Thread(new URL("../data/worker.ts", import.meta.url), options);
    const [facts] = await once(port1, "message");
    worker.postMessage(Uint8Array.of(1, 2), []);
    const [doubled] = await once(worker, "message");
    port1.close();
    await worker.terminate();
    return [facts, shared[0], [...doubled], Bun.isMainThread];
  },
  "ways to end": () =>
    Promise.all([
      events(`${PARENT} parentPort.postMessage(workerData)`, { a: [1] }),
      events("process.exit(7)"),
      events("setTimeout(() => { throw new RangeError('late') })"),
      events("Promise.reject(new Error('rejected'))"),
    ]),
  "a data URL": () => events(new URL("data:text/javascript,import {parentPort} from 'node:worker_threads';parentPort.postMessage(1)")),
  "a worker of a worker": () =>
    events(`${PARENT} new Worker(workerData, { eval: true }).on('message', (it) => parentPort.postMessage(it))`, `${PARENT} parentPort.postMessage(2)`),
  async "the global Worker"() {
    const worker = new Worker(new URL("../data/web-worker.ts", import.meta.url));
    worker.postMessage("a/b", []);
    const [{ data }] = await once(worker, "message");
    worker.terminate();
    return data;
  },
});
