// What a finished script gives: its output, or an error that carries it.

import type { Buffer } from "node:buffer";
import { ownBytes } from "../bytes.ts";

export class ShellOutput {
  readonly stdout: Buffer;
  readonly stderr: Buffer;
  readonly exitCode: number;

  constructor(stdout: Buffer, stderr: Buffer, exitCode: number) {
    this.stdout = stdout;
    this.stderr = stderr;
    this.exitCode = exitCode;
  }

  text(encoding?: BufferEncoding): string {
    return this.stdout.toString(encoding);
  }

  json(): unknown {
    return JSON.parse(this.text());
  }

  bytes(): Uint8Array<ArrayBuffer> {
    return ownBytes(this.stdout);
  }

  arrayBuffer(): ArrayBuffer {
    return this.bytes().buffer;
  }

  blob(): Blob {
    return new Blob([this.bytes()]);
  }
}

/** Has the fields and methods of a `ShellOutput` too. */
export class ShellError extends Error {
  constructor(output: ShellOutput) {
    super(`Failed with exit code ${output.exitCode}`);
    Object.assign(this, output, { name: "ShellError" });
  }

  static {
    const { constructor: _, ...readers } = Object.getOwnPropertyDescriptors(ShellOutput.prototype);
    Object.defineProperties(this.prototype, readers);
  }
}
