// Applies a command's input or output redirect in `Bun.$`.

import fs from "node:fs";
import { Readable } from "node:stream";
import { type Body, chunksOf, isBinary, toBuffer } from "../bytes.ts";
import { BunFile } from "../file.ts";
import { reasonOf } from "./builtin.ts";
import { expandToArguments, type Expansion } from "./expand.ts";
import { bufferOutput, DISCARD, fileOutput, type Io, type Output } from "./io.ts";
import { CommandFailure } from "./scope.ts";
import type { Redirect } from "./syntax.ts";

/** Calls `run` with a command's redirect applied, and closes what it opened. */
export async function withRedirect(
  { maybeFd, op, ioFile }: Redirect,
  io: Io,
  context: Expansion,
  run: (io: Io) => Promise<number>,
): Promise<number> {
  const writingTo = (output: Output): Io => {
    if (maybeFd?.kind === "stdoutStderr") return { ...io, stdout: output, stderr: output };
    return { ...io, [streamName(maybeFd?.fd ?? 1)]: output };
  };
  const reading = op.kind === "input";

  if (ioFile.kind === "fd") {
    if (reading) throw new Error("Bun.$ cannot redirect input from a descriptor");
    return await run(writingTo(io[streamName(ioFile.value)]));
  }

  const data = context.script.dataOf(ioFile.value);
  if (data && reading) return await run({ ...io, stdin: Readable.from(chunksOf(data as Body)) });
  if (data instanceof BunFile) return await run(writingTo(fileOutput(BunFile.pathOrFdOf(data) as number)));
  if (isBinary(data)) return await run(writingTo(bufferOutput(toBuffer(data))));
  if (data) throw new Error("Bun.$ can redirect output only to a path, a Bun.file or a buffer");

  const [name, ...others] = await expandToArguments([ioFile.value], context);
  if (name === undefined || others.length > 0) throw new CommandFailure("bun: ambiguous redirect\n");
  // These name the command's own streams, so no file is opened and no grant needed.
  if (name === "/dev/null") return await run(reading ? { ...io, stdin: "ignore" } : writingTo(DISCARD));
  if (name === "/dev/stdout" && !reading) return await run(writingTo(io.stdout));
  if (name === "/dev/stderr" && !reading) return await run(writingTo(io.stderr));

  const fd = open(context.scope.resolve(name), name, reading ? "r" : op.value === "append" ? "a" : "w");
  try {
    return await run(reading ? { ...io, stdin: fd } : writingTo(fileOutput(fd)));
  } finally {
    fs.closeSync(fd);
  }
}

function streamName(fd: number): "stdout" | "stderr" {
  if (fd !== 1 && fd !== 2) throw new Error(`Bun.$ cannot redirect descriptor ${fd}`);
  return fd === 1 ? "stdout" : "stderr";
}

function open(path: string, shownAs: string, flags: string): number {
  try {
    return fs.openSync(path, flags);
  } catch (error) {
    throw new CommandFailure(`bun: ${reasonOf(error)}: ${shownAs}`);
  }
}
