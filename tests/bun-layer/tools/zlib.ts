// Cases for `node:zlib`, which must give the same results under toolhost and Bun.
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import zlib from "node:zlib";
import { type Case, cases } from "../cases.ts";

const TEXT = Buffer.from(Array.from({ length: 50_000 }, (_, line) => `line ${(line * 7919) % 10_007}`).join("\n"));
const FORMATS = {
  gzip: [zlib.gzipSync(TEXT), zlib.gunzipSync, zlib.gunzip, zlib.createGunzip],
  brotli: [zlib.brotliCompressSync(TEXT, { params: { 1: 4 } }), zlib.brotliDecompressSync, zlib.brotliDecompress, zlib.createBrotliDecompress],
  zstd: [zlib.zstdCompressSync(TEXT), zlib.zstdDecompressSync, zlib.zstdDecompress, zlib.createZstdDecompress],
} as const;
const INPUTS: Record<string, (packed: Buffer) => Buffer> = {
  whole: (packed) => packed,
  "cut in half": (packed) => packed.subarray(0, packed.length >> 1),
  "one byte short": (packed) => packed.subarray(0, -1),
  twice: (packed) => Buffer.concat([packed, packed]),
  "and a line break": (packed) => Buffer.concat([packed, Buffer.from("\n")]),
  "not compressed": () => Buffer.from("this is not compressed at all"),
};

async function outcome(decode: () => Buffer | Promise<Buffer>) {
  try {
    const bytes = await decode();
    return [bytes.length, bytes.subarray(0, TEXT.length).equals(TEXT)];
  } catch (error) {
    // The two Brotli libraries number their kinds of bad padding differently.
    return (error as { code: string }).code.replace(/_\d$/, "");
  }
}

const table: Record<string, Case> = {};
for (const [format, [packed, atOnce, withCallback, stream]] of Object.entries(FORMATS)) {
  for (const [name, change] of Object.entries(INPUTS)) {
    const input = change(packed);
    const pieces = () => Readable.from([input.subarray(0, 3), input.subarray(3, 1000), input.subarray(1000)]);
    table[`${format} ${name}`] = async () => [
      await outcome(() => atOnce(input)),
      await outcome(() => promisify(withCallback)(input)),
      await outcome(() => buffer(pieces().pipe(stream()))),
    ];
  }
}

export default cases(table);
