// The few MCP messages that the benchmark sends, and the check of their replies.

export interface Reply {
  id?: number;
  result?: { isError?: boolean; content?: { text?: string }[]; tools?: unknown[]; nextCursor?: string };
}

export const INITIALIZE = {
  protocolVersion: "2025-11-25",
  capabilities: {},
  clientInfo: { name: "bench", version: "1.0.0" },
};

export function message(id: number | undefined, method: string, params: object = {}): string {
  return JSON.stringify({ jsonrpc: "2.0", id, method, params });
}

export function textOf(reply: Reply | undefined): string {
  const text = reply?.result?.content?.[0]?.text;
  if (text === undefined || reply?.result?.isError) throw new Error(`the call failed: ${excerpt(reply)}`);
  return text;
}

export function expect<T>(actual: T, expected: T): void {
  if (actual !== expected) throw new Error(`expected ${excerpt(expected)}, got ${excerpt(actual)}`);
}

const excerpt = (value: unknown) => JSON.stringify(value ?? null).slice(0, 600);
