// The names that Bun has and toolhost lacks. They are exported so that a file
// which imports one still loads, and only the tool that uses it fails.

import { stub } from "./unsupported.ts";

const stubs: Record<string, unknown> = new Proxy({}, { get: (_, name) => stub(`Bun.${String(name)}`) });

export const {
  Archive, ArrayBufferSink, CSRF, Cookie, CookieMap, FFI, FetchSession, FileSystemRouter, Image, JSON5, JSONC,
  JSONL, MD4, MD5, ModuleGraph, RedisClient, S3Client, SHA1, SHA224, SHA256, SHA384, SHA512, SHA512_256, SQL,
  Terminal, Transpiler, WebView, XML, build, color, connect, cron, deepMatch, diff, dns, gc, generateHeapSnapshot,
  indexOfLine, listen, markdown, mmap, openInEditor, password, peek, plugin, postgres, randomUUIDv5,
  readableStreamToFormData, redis, resolve, resolveSync, s3, secrets, semver, sha, sliceAnsi, sql, stdin,
  stringWidth, udpSocket, unsafe, wrapAnsi, zstdCompress, zstdCompressSync, zstdDecompress, zstdDecompressSync,
} = stubs;
