// `Bun.CryptoHasher`, over `node:crypto`.

import type { Buffer } from "node:buffer";
import type { BinaryToTextEncoding, Hash, Hmac } from "node:crypto";
import process from "node:process";
import { type Bytes, toBuffer } from "./bytes.ts";

/** `Bun.CryptoHasher`: a digest, or an HMAC when it is given a key. */
export class CryptoHasher {
  readonly algorithm: string;
  readonly #start: () => Hash | Hmac;
  #state: Hash | Hmac;

  constructor(algorithm: string, key?: Bytes) {
    const { createHash, createHmac } = process.getBuiltinModule("node:crypto");
    this.algorithm = algorithm;
    this.#start = () => key === undefined ? createHash(algorithm) : createHmac(algorithm, toBuffer(key));
    this.#state = this.#start();
  }

  static hash(algorithm: string, data: Bytes, encoding?: BinaryToTextEncoding): string | Buffer {
    return new CryptoHasher(algorithm).update(data).digest(encoding);
  }

  update(data: Bytes, encoding: BufferEncoding = "utf8"): this {
    if (typeof data === "string") this.#state.update(data, encoding);
    else this.#state.update(toBuffer(data));
    return this;
  }

  digest(encoding?: BinaryToTextEncoding): string | Buffer {
    const digest = this.#state.digest();
    this.#state = this.#start();
    return encoding ? digest.toString(encoding) : digest;
  }
}
