// pi's helpers for cutting long output.

import { Buffer } from "node:buffer";

export const DEFAULT_MAX_LINES = 2000;
export const DEFAULT_MAX_BYTES = 50 * 1024;

interface Limits {
  maxLines?: number;
  maxBytes?: number;
}

export interface Truncation extends Required<Limits> {
  content: string;
  truncated: boolean;
  truncatedBy: "lines" | "bytes" | null;
  totalLines: number;
  totalBytes: number;
  outputLines: number;
  outputBytes: number;
  lastLinePartial: boolean;
  firstLineExceedsLimit: boolean;
}

export function formatSize(bytes: number): string {
  const [unit, size] = bytes < 2 ** 20 ? ["KB", bytes / 2 ** 10] : ["MB", bytes / 2 ** 20];
  return bytes < 1024 ? `${bytes}B` : `${size.toFixed(1)}${unit}`;
}

/** The end of `line` that fits, without half a character. */
function lastBytes(line: string, room: number): string {
  return Buffer.from(line).subarray(-room).toString().replace(/^\ufffd+/, "");
}

function truncate(text: string, { maxLines = DEFAULT_MAX_LINES, maxBytes = DEFAULT_MAX_BYTES }: Limits, keepsEnd: boolean): Truncation {
  const lines = text === "" ? [] : text.replace(/\n$/, "").split("\n");
  const totalBytes = Buffer.byteLength(text);
  const truncated = lines.length > maxLines || totalBytes > maxBytes;
  const kept: string[] = [];
  let [room, isFull, lastLinePartial] = [maxBytes, false, false];
  for (const line of (keepsEnd ? lines.toReversed() : lines).slice(0, maxLines)) {
    const size = Buffer.byteLength(line);
    isFull = size > room;
    // Part of a line is better than nothing but blank ones.
    lastLinePartial = isFull && keepsEnd && room > 0 && kept.every((other) => other.trim() === "" && line.trim() !== "");
    if (!isFull || lastLinePartial) kept.push(isFull ? lastBytes(line, room) : line);
    if (isFull) break;
    room -= size + 1;
  }
  const content = truncated ? (keepsEnd ? kept.toReversed() : kept).join("\n") : text;
  return {
    content,
    truncated,
    truncatedBy: truncated ? (isFull && kept.length < maxLines ? "bytes" : "lines") : null,
    totalLines: lines.length,
    totalBytes,
    outputLines: kept.length,
    outputBytes: Buffer.byteLength(content),
    lastLinePartial,
    firstLineExceedsLimit: isFull && kept.length === 0,
    maxLines,
    maxBytes,
  };
}

export const truncateHead = (text: string, limits: Limits = {}): Truncation => truncate(text, limits, false);
export const truncateTail = (text: string, limits: Limits = {}): Truncation => truncate(text, limits, true);

export function truncateLine(line: string, maxChars = 500): { text: string; wasTruncated: boolean } {
  const wasTruncated = line.length > maxChars;
  return { text: wasTruncated ? `${line.slice(0, maxChars)}... [truncated]` : line, wasTruncated };
}
