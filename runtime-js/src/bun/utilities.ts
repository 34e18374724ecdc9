// Bun's small helpers, each a line or two over Node or the Web platform.

import { Buffer } from "node:buffer";
import process from "node:process";
import url from "node:url";
import util from "node:util";
import type { ZlibOptions } from "node:zlib";
import { type Bytes, decodeText, ownBytes, readAll, toBuffer } from "./bytes.ts";
import { BunFile } from "./file.ts";

/** The release of Bun that this layer is tested against. */
export const version = "1.5.0";
export const enableANSIColors = false;
export const stdout = new BunFile(1);
export const stderr = new BunFile(2);

/** `process.env`, which does not exist yet when this module is evaluated. */
export const env: Record<string, string | undefined> = new Proxy({}, {
  get: (_, name) => Reflect.get(process.env, name),
  set: (_, name, value) => Reflect.set(process.env, name, value),
  has: (_, name) => Reflect.has(process.env, name),
  deleteProperty: (_, name) => Reflect.deleteProperty(process.env, name),
  ownKeys: () => Object.keys(process.env),
  getOwnPropertyDescriptor: (_, name) => Reflect.getOwnPropertyDescriptor(process.env, name),
});

export function sleep(until: number | Date): Promise<void> {
  const delay = until instanceof Date ? until.getTime() - Date.now() : until;
  return new Promise((resolve) => setTimeout(resolve, Math.max(0, delay)));
}

export function sleepSync(milliseconds: number): void {
  if (typeof milliseconds !== "number") throw new TypeError("Bun.sleepSync expects a number of milliseconds");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

export const nanoseconds = (): number => Math.round(performance.now() * 1e6);
export const fetch: typeof globalThis.fetch = (input, init) => globalThis.fetch(input, init);
export const fileURLToPath = (location: string | URL): string => url.fileURLToPath(location);
export const pathToFileURL = (path: string): URL => url.pathToFileURL(path);
export const inspect = (value: unknown, options?: util.InspectOptions): string => util.inspect(value, options);
export const stripANSI = (text: string): string => util.stripVTControlCharacters(text);
export const allocUnsafe = (size: number): Uint8Array => new Uint8Array(size);

export function deepEquals(a: unknown, b: unknown, strict = false): boolean {
  return strict ? util.isDeepStrictEqual(a, b) : util.isDeepStrictEqual(loosened(a), loosened(b));
}

/** A copy without what Bun's loose comparison ignores: prototypes and undefined properties. */
function loosened(value: unknown, copies = new Map<unknown, object>()): unknown {
  const isArray = Array.isArray(value);
  if (!isArray && Object.prototype.toString.call(value) !== "[object Object]") return value;
  if (copies.has(value)) return copies.get(value);
  const copy = isArray ? [] : Object.create(null);
  copies.set(value, copy);
  for (const [key, member] of Object.entries(value as object)) {
    if (member !== undefined) copy[key] = loosened(member, copies);
  }
  return copy;
}

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;" };

export function escapeHTML(value: unknown): string {
  return String(value).replace(/[&<>"']/g, (char) => ENTITIES[char]!);
}

let lastUuidTick = 0n;

/** Time-ordered: twelve bits after the milliseconds count the ids made within one. */
export function randomUUIDv7(): string {
  const now = BigInt(Date.now()) << 12n;
  lastUuidTick = now > lastUuidTick ? now : lastUuidTick + 1n;
  const tick = lastUuidTick.toString(16).padStart(15, "0");
  return `${tick.slice(0, 8)}-${tick.slice(8, 12)}-7${tick.slice(12)}${crypto.randomUUID().slice(18)}`;
}

function zlibCall(name: "gzipSync" | "gunzipSync" | "deflateRawSync" | "inflateRawSync") {
  return (data: Bytes, options?: ZlibOptions): Uint8Array =>
    ownBytes(process.getBuiltinModule("node:zlib")[name](toBuffer(data), options));
}

export const gzipSync = zlibCall("gzipSync");
export const gunzipSync = zlibCall("gunzipSync");
export const deflateSync = zlibCall("deflateRawSync");
export const inflateSync = zlibCall("inflateRawSync");

export function concatArrayBuffers(parts: Bytes[], maxLength = Infinity, asBytes = false): ArrayBuffer | Uint8Array {
  const joined = ownBytes(Buffer.concat(parts.map(toBuffer)).subarray(0, maxLength));
  return asBytes ? joined : joined.buffer;
}

type Stream = ReadableStream<Uint8Array>;

export const readableStreamToArray = <T>(stream: ReadableStream<T>): Promise<T[]> => Array.fromAsync(stream);
export const readableStreamToBytes = async (stream: Stream) => ownBytes(await readAll(stream));
export const readableStreamToArrayBuffer = async (stream: Stream) => (await readableStreamToBytes(stream)).buffer;
export const readableStreamToBlob = async (stream: Stream) => new Blob([await readableStreamToBytes(stream)]);
export const readableStreamToText = async (stream: Stream) => decodeText(await readAll(stream));
export const readableStreamToJSON = async (stream: Stream): Promise<unknown> =>
  JSON.parse(await readableStreamToText(stream));
