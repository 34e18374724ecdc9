// Where a command's bytes come from and go to.

import { Buffer } from "node:buffer";
import fs from "node:fs";
import { PassThrough, type Readable, type Writable } from "node:stream";

export interface Output {
  /** A descriptor that a program can write to directly, so that its output need not pass through JavaScript. */
  readonly descriptor?: number | "ignore";
  /** Rejects with EPIPE once nobody reads. */
  write(data: string | Uint8Array): void | Promise<void>;
}

export interface Io {
  stdin: Readable | number | "ignore";
  stdout: Output;
  stderr: Output;
}

export const DISCARD: Output = { descriptor: "ignore", write() {} };

export function fileOutput(fd: number): Output {
  return { descriptor: fd, write: (data) => fs.writeFileSync(fd, data) };
}

/** Fills `target` from its start, dropping what does not fit. */
export function bufferOutput(target: Buffer): Output {
  let filled = 0;
  return { write: (data) => void (filled += Buffer.from(data).copy(target, filled)) };
}

/** Keeps everything written, and shows it on `echo` too. */
export class Capture implements Output {
  readonly #chunks: Uint8Array[] = [];
  readonly #echo: Writable | undefined;

  constructor(echo?: Writable) {
    this.#echo = echo;
  }

  write(data: string | Uint8Array): void {
    this.#chunks.push(typeof data === "string" ? Buffer.from(data) : data);
    this.#echo?.write(data);
  }

  bytes(): Buffer {
    return Buffer.concat(this.#chunks);
  }
}

/** Joins two commands. A writer waits while the reader is behind. */
export class Pipe implements Output {
  readonly reader = new PassThrough();

  async write(data: string | Uint8Array): Promise<void> {
    const stream = this.reader;
    if (stream.destroyed) throw Object.assign(new Error("Broken pipe"), { code: "EPIPE" });
    if (stream.write(data)) return;
    await new Promise<void>((resolve) => {
      const proceed = () => {
        stream.off("drain", proceed).off("close", proceed);
        resolve();
      };
      stream.on("drain", proceed).on("close", proceed);
    });
  }
}
