// Bun's `FileSink`.

import fs from "node:fs";
import type { Writable } from "node:stream";
import { type Bytes, toBuffer } from "./bytes.ts";

/** Bun's incremental writer, for a file or a child's input. Writes are never buffered. */
export class FileSink {
  readonly #send: (chunk: Uint8Array) => void;
  #close: (() => void) | undefined;

  constructor(send: (chunk: Uint8Array) => void, close: () => void) {
    this.#send = send;
    this.#close = close;
  }

  static toDescriptor(fd: number, close: () => void): FileSink {
    return new FileSink((chunk) => fs.writeFileSync(fd, chunk), close);
  }

  static toStream(stream: Writable): FileSink {
    // The caller may reuse its buffer before the stream gets to it.
    return new FileSink((chunk) => void stream.write(new Uint8Array(chunk)), () => void stream.end());
  }

  write(data: Bytes): number {
    // The descriptor's number may belong to another file by now.
    if (!this.#close) throw new Error("This FileSink has already been closed");
    const chunk = toBuffer(data);
    this.#send(chunk);
    return chunk.length;
  }

  flush(): number {
    return 0;
  }

  end(): number {
    this.#close?.();
    this.#close = undefined;
    return 0;
  }

  close(): void {
    this.end();
  }

  start(): void {}
  ref(): void {}
  unref(): void {}
}
