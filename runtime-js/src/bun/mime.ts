// The MIME type that `Bun.file` reports for each file extension.

import path from "node:path";

const UTF8 = ";charset=utf-8";
const SCRIPT = `text/javascript${UTF8}`;

const TYPES: Record<string, string> = {
  ".cjs": SCRIPT,
  ".css": `text/css${UTF8}`,
  ".csv": "text/csv",
  ".gif": "image/gif",
  ".gz": "application/gzip",
  ".htm": `text/html${UTF8}`,
  ".html": `text/html${UTF8}`,
  ".jpeg": "image/jpeg",
  ".jpg": "image/jpeg",
  ".js": SCRIPT,
  ".json": `application/json${UTF8}`,
  ".jsx": SCRIPT,
  ".md": "text/markdown",
  ".mjs": SCRIPT,
  ".mp3": "audio/mpeg",
  ".mp4": "video/mp4",
  ".pdf": "application/pdf",
  ".png": "image/png",
  ".svg": "image/svg+xml",
  ".toml": "application/toml",
  ".ts": SCRIPT,
  ".tsx": SCRIPT,
  ".txt": `text/plain${UTF8}`,
  ".wasm": "application/wasm",
  ".webp": "image/webp",
  ".xml": "application/xml",
  ".yaml": "text/yaml",
  ".yml": "text/yaml",
  ".zip": "application/zip",
};

export function mimeTypeOf(name: string): string {
  return TYPES[path.extname(name).toLowerCase()] ?? "application/octet-stream";
}
