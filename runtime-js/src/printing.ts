// `process.stdout` and `process.stderr`. What a call writes there becomes its own log lines, which the sandbox's one
// pipe could not tell from another call's.

import { core } from "ext:core/mod.js";
import { op_toolhost_log } from "ext:core/ops";
import { currentCall } from "./running.ts";

interface Stream {
  prototype: { writeSync(bytes: Uint8Array): number };
}

const INFO = 1;
const MAX_LINE = 16_384;

/**
 * Each call's incomplete last line. It is buffered until it ends, because the host's masking would not recognise half a
 * secret.
 */
const unfinished = new Map<number, { decoder: InstanceType<typeof TextDecoder>; text: string }>();

function print(id: number, bytes: Uint8Array): number {
  const { decoder, text } = unfinished.get(id) ?? { decoder: new TextDecoder(), text: "" };
  const lines = (text + decoder.decode(bytes, { stream: true })).split("\n");
  unfinished.set(id, { decoder, text: lines.at(-1)!.length < MAX_LINE ? lines.pop()! : "" });
  for (const line of lines) op_toolhost_log(id, INFO, line.trimEnd(), "");
  return bytes.length;
}

export function endPrinting(id: number): void {
  const rest = unfinished.get(id)?.text;
  if (rest !== undefined) unfinished.delete(id);
  if (rest) op_toolhost_log(id, INFO, rest.trimEnd(), "");
}

export function capturePrinting(): void {
  const { Stdout, Stderr } = core.loadExtScript<Record<"Stdout" | "Stderr", Stream>>("ext:deno_io/12_io.js");
  for (const { prototype } of [Stdout, Stderr]) {
    const writeToPipe = prototype.writeSync;
    prototype.writeSync = function (bytes) {
      const call = currentCall();
      return call ? print(call.id, bytes) : writeToPipe.call(this, bytes);
    };
  }
}
