// Conversions between the many shapes that Bun accepts as data.

import { Buffer } from "node:buffer";
import type { Readable } from "node:stream";
import util from "node:util";

export type Bytes = string | ArrayBufferView | ArrayBufferLike;
export type Body = Bytes | Blob | Response | Request | ReadableStream<Uint8Array> | Body[];

export function isBinary(value: unknown): value is ArrayBufferView | ArrayBufferLike {
  return ArrayBuffer.isView(value) || util.types.isAnyArrayBuffer(value);
}

export function isBytes(value: unknown): value is Bytes {
  return typeof value === "string" || isBinary(value);
}

/** Binary data is viewed, not copied. */
export function toBuffer(data: Bytes): Buffer {
  if (ArrayBuffer.isView(data)) return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  return isBinary(data) ? Buffer.from(data) : Buffer.from(String(data));
}

/** A plain array with a buffer of its own, since small Buffers share a pool. */
export function ownBytes(data: Uint8Array): Uint8Array<ArrayBuffer> {
  return new Uint8Array(data);
}

export function decodeText(data: Uint8Array): string {
  return new TextDecoder().decode(data);
}

export async function* chunksOf(body: Body): AsyncGenerator<Uint8Array> {
  if (isBytes(body)) yield toBuffer(body);
  else if (Array.isArray(body)) { for (const part of body) yield* chunksOf(part); }
  else if (body instanceof Blob) yield* body.stream();
  else if (body instanceof ReadableStream) { for await (const chunk of body) yield toBuffer(chunk); }
  else if (body instanceof Response || body instanceof Request) yield* chunksOf(body.body ?? "");
  else yield toBuffer(body);
}

export async function readAll(body: Body): Promise<Buffer> {
  return Buffer.concat(await Array.fromAsync(chunksOf(body)));
}

/** The methods that Bun adds to a ReadableStream. */
interface Consumers {
  text(): Promise<string>;
  json(): Promise<unknown>;
  bytes(): Promise<Uint8Array>;
  blob(): Promise<Blob>;
}

export type ByteStream = ReadableStream<Uint8Array> & Consumers;

/**
 * A Web stream over `source`. Until someone reads it, it buffers without limit,
 * because tools await a child's exit before they read its output.
 */
export function toByteStream(source: Readable): ByteStream {
  let hasReader = false;
  let open = true;
  const stream = new ReadableStream<Uint8Array>({
    start(controller) {
      const finish = (error?: Error) => {
        if (open && error) controller.error(error);
        else if (open) controller.close();
        open = false;
      };
      source.on("data", (chunk: Buffer) => {
        if (open) controller.enqueue(ownBytes(chunk));
        if (hasReader && (controller.desiredSize ?? 0) < 0) source.pause();
      });
      source.on("error", finish).on("end", finish).on("close", () => finish());
    },
    pull() {
      hasReader = true;
      source.resume();
    },
    cancel() {
      open = false;
      source.destroy();
    },
  }, { highWaterMark: 0 });
  const text = async () => decodeText(await readAll(stream));
  const bytes = async () => ownBytes(await readAll(stream));
  return Object.assign(stream, {
    text,
    bytes,
    json: async (): Promise<unknown> => JSON.parse(await text()),
    blob: async () => new Blob([await bytes()]),
  });
}
