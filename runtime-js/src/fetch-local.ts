// The URLs that `fetch` answers without a network. Packages load their WebAssembly this way.

import { core } from "ext:core/mod.js";

const buffers = (): typeof import("node:buffer") => core.createLazyLoader<typeof import("node:buffer")>("node:buffer")();
const files = (): typeof import("node:fs") => core.createLazyLoader<typeof import("node:fs")>("node:fs")();

export function isLocal(url: string): boolean {
  return /^(blob|data|file):/.test(url);
}

export function fetchLocal(request: Request): Response {
  const url = request.url.replace(/#.*/, "");
  if (url.startsWith("data:")) return fromData(url);
  if (request.method !== "GET") throw new TypeError(`fetch failed: a local URL cannot take ${request.method}`);
  if (url.startsWith("file:")) {
    // An ordinary read, under the tool's read grants.
    const headers: Record<string, string> = url.endsWith(".wasm") ? { "content-type": "application/wasm" } : {};
    return new Response(files().readFileSync(new URL(url)), { headers });
  }
  const blob = buffers().resolveObjectURL(url);
  if (!blob) throw new TypeError("fetch failed: the blob: URL is unknown or was revoked");
  return new Response(blob);
}

function fromData(url: string): Response {
  const [, type, base64, encoded] = /^data:([^,]*?)(; *base64 *)?,(.*)$/i.exec(url) ?? [];
  if (encoded === undefined) throw new TypeError("fetch failed: a data: URL needs a comma before its data");
  // A parsed URL is ASCII, so this leaves one character for each byte.
  const bytes = encoded.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
  const body = buffers().Buffer.from(bytes, base64 ? "base64" : "latin1");
  return new Response(body, { headers: { "content-type": type?.replace(/^;/, "text/plain;") || "text/plain;charset=US-ASCII" } });
}
