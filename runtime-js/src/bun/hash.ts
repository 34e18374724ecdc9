// `Bun.hash`: quick hashes that are not cryptographic.

import { op_toolhost_hash } from "ext:core/ops";
import { isBytes, toBuffer } from "./bytes.ts";

type Hash<Result> = (data: unknown, seed?: number | bigint) => Result;

function wide(algorithm: string): Hash<bigint> {
  return (data, seed) => {
    if (data === undefined || data === null || data instanceof Blob) {
      throw new TypeError("data must be a string, ArrayBuffer or ArrayBufferView");
    }
    const whole = typeof seed === "bigint" ? seed : Number.isFinite(seed) ? BigInt(Math.trunc(seed!)) : 0n;
    return op_toolhost_hash(algorithm, toBuffer(isBytes(data) ? data : String(data)), BigInt.asUintN(64, whole));
  };
}

function narrow(algorithm: string): Hash<number> {
  const compute = wide(algorithm);
  return (data, seed) => Number(compute(data, seed));
}

export const hash = Object.assign(
  wide("wyhash"),
  Object.fromEntries([
    ...["wyhash", "cityHash64", "xxHash64", "xxHash3", "murmur64v2", "rapidhash"].map((name) => [name, wide(name)]),
    ...["adler32", "crc32", "cityHash32", "xxHash32", "murmur32v2", "murmur32v3"].map((name) => [name, narrow(name)]),
  ]) as object,
);
