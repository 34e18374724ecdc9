import { isMainThread, parentPort, workerData } from "node:worker_threads";

const { shared, port } = workerData as { shared: Int32Array; port: MessagePort };
Atomics.add(shared, 0, 5);
port.postMessage([isMainThread, Bun.isMainThread, Bun.YAML.parse("a: 1"), process.argv.slice(2), process.env.GIVEN]);
parentPort!.on("message", (bytes: Uint8Array) => parentPort!.postMessage(bytes.map((byte) => byte * 2)));
