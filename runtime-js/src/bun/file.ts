// `Bun.file` and `Bun.write`.

import { Buffer } from "node:buffer";
import fs from "node:fs";
import fsp from "node:fs/promises";
import path from "node:path";
import { Readable } from "node:stream";
import url from "node:url";
import { type Body, type ByteStream, decodeText, isBytes, ownBytes, readAll, toBuffer, toByteStream } from "./bytes.ts";
import { errorCode, unlessAbsent } from "./errors.ts";
import { mimeTypeOf } from "./mime.ts";
import { FileSink } from "./sink.ts";

type PathOrFd = string | number;

/** What Bun reports as the modification time of a file that is not there. */
const NEVER_MODIFIED = 2 ** 52 - 1;

/** A lazy reference to a file, or to a range of its bytes. */
export class BunFile {
  readonly #pathOrFd: PathOrFd;
  readonly #type: string | undefined;
  readonly #start: number;
  readonly #end: number;

  constructor(pathOrFd: PathOrFd, type?: string, start = 0, end = Infinity) {
    this.#pathOrFd = pathOrFd;
    this.#type = type;
    this.#start = start;
    this.#end = Math.max(start, end);
  }

  get [Symbol.toStringTag](): string {
    return "Blob";
  }

  /**
   * Lets a file go wherever a Blob can, such as into FormData. The runtime keeps
   * a Blob's content under symbols, which are answered here by reading the file.
   * Done on first use, since Blob is loaded lazily.
   */
  static inheritFromBlob(): void {
    if (BunFile.prototype instanceof Blob) return;
    for (const key of Object.getOwnPropertySymbols(new Blob([]))) {
      Object.defineProperty(BunFile.prototype, key, {
        get(this: BunFile): unknown {
          return Reflect.get(new Blob([ownBytes(BunFile.readSync(this))], { type: this.type }), key);
        },
      });
    }
    // A form keeps the name of a File, and calls any other Blob "blob".
    Object.setPrototypeOf(BunFile.prototype, File.prototype);
  }

  static pathOrFdOf(file: BunFile): PathOrFd {
    return file.#pathOrFd;
  }

  static isSlice(file: BunFile): boolean {
    return file.#start > 0 || file.#end < Infinity;
  }

  static readSync(file: BunFile): Buffer {
    return fs.readFileSync(file.#pathOrFd).subarray(file.#start, file.#end);
  }

  get name(): string | undefined {
    return typeof this.#pathOrFd === "string" ? this.#pathOrFd : undefined;
  }

  get type(): string {
    return this.#type ?? mimeTypeOf(this.name ?? "");
  }

  get size(): number {
    return Math.max(0, Math.min(this.#statIfPresent()?.size ?? 0, this.#end) - this.#start);
  }

  get lastModified(): number {
    return Math.floor(this.#statIfPresent()?.mtimeMs ?? NEVER_MODIFIED);
  }

  async exists(): Promise<boolean> {
    return this.#statIfPresent()?.isDirectory() === false;
  }

  async stat(): Promise<fs.Stats> {
    return this.#stat();
  }

  async text(): Promise<string> {
    const bytes = await this.#read();
    return bytes[0] === 0xff && bytes[1] === 0xfe ? new TextDecoder("utf-16le").decode(bytes) : decodeText(bytes);
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }

  async bytes(): Promise<Uint8Array<ArrayBuffer>> {
    return ownBytes(await this.#read());
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return (await this.bytes()).buffer;
  }

  stream(): ByteStream {
    return toByteStream(this.#open());
  }

  slice(start = 0, end = Infinity, type?: string): BunFile {
    const locate = (offset: number) =>
      Math.min(this.#end, this.#start + (offset < 0 ? Math.max(0, this.size + offset) : offset));
    return new BunFile(this.#pathOrFd, type ?? this.#type, locate(Math.trunc(start)), locate(Math.trunc(end)));
  }

  write(data: Body | BunFile): Promise<number> {
    return write(this, data);
  }

  writer(): FileSink {
    if (typeof this.#pathOrFd === "number") return FileSink.toDescriptor(this.#pathOrFd, () => {});
    const fd = fs.openSync(this.#pathOrFd, "w");
    return FileSink.toDescriptor(fd, () => fs.closeSync(fd));
  }

  async delete(): Promise<void> {
    if (this.name === undefined) throw new TypeError("A file descriptor cannot be deleted");
    await fsp.unlink(this.name);
  }

  unlink(): Promise<void> {
    return this.delete();
  }

  #stat(): fs.Stats {
    return typeof this.#pathOrFd === "number" ? fs.fstatSync(this.#pathOrFd) : fs.statSync(this.#pathOrFd);
  }

  #statIfPresent(): fs.Stats | undefined {
    return unlessAbsent(() => this.#stat());
  }

  #open(): Readable {
    if (this.#start === this.#end) return Readable.from([]);
    const range = { start: this.#start || undefined, end: this.#end - 1 };
    return typeof this.#pathOrFd === "number"
      ? fs.createReadStream("", { ...range, fd: this.#pathOrFd, autoClose: false })
      : fs.createReadStream(this.#pathOrFd, range);
  }

  async #read(): Promise<Buffer> {
    const whole = this.#start === 0 && this.#end === Infinity;
    if (whole && this.name !== undefined) return await fsp.readFile(this.name);
    return Buffer.concat(await this.#open().toArray());
  }
}

function toPathOrFd(target: PathOrFd | URL | BunFile): PathOrFd {
  if (typeof target === "string" || typeof target === "number") return target;
  if (target instanceof BunFile) return BunFile.pathOrFdOf(target);
  if (target instanceof URL) return url.fileURLToPath(target);
  throw new TypeError("Expected file path string or file descriptor");
}

export function file(target: PathOrFd | URL, options?: { type?: string }): BunFile {
  BunFile.inheritFromBlob();
  return new BunFile(toPathOrFd(target), options?.type);
}

/** Replaces a file's content, making its folders if need be. Resolves to the number of bytes. */
export async function write(
  target: PathOrFd | URL | BunFile,
  data: Body | BunFile,
  options: { createPath?: boolean; mode?: number } = {},
): Promise<number> {
  const pathOrFd = toPathOrFd(target);
  if (data === undefined || data === null) {
    throw new TypeError("Bun.write(pathOrFdOrBlob, blob) expects a Blob-y thing to write");
  }
  // Read first, so that the old content survives if the source fails or is the target itself.
  const content = isBytes(data) ? toBuffer(data) : await (data instanceof BunFile ? data.bytes() : readAll(data));
  // Synchronous, as in Bun, where tools get away with not awaiting a small write.
  const save = () => fs.writeFileSync(pathOrFd, content, { mode: options.mode });
  try {
    save();
  } catch (error) {
    if (errorCode(error) !== "ENOENT" || options.createPath === false || typeof pathOrFd === "number") throw error;
    fs.mkdirSync(path.dirname(pathOrFd), { recursive: true });
    save();
  }
  return content.length;
}
