// JSON as a person typed it or a tool returned it. No number is rounded on the way.

declare global {
  interface JSON {
    rawJSON(text: string): object;
    isRawJSON(value: unknown): boolean;
  }
}

export function parse(text: string): unknown {
  return JSON.parse(text, (_key, value, context?: { source?: string }) => {
    const source = typeof value === "number" ? context?.source : undefined;
    return source && source !== String(value) ? JSON.rawJSON(source) : value;
  });
}

export function isNumber(value: unknown): boolean {
  return typeof value === "number" || (JSON.isRawJSON?.(value) ?? false);
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isNumber(value) && !(value instanceof Error);
}

export function print(value: unknown): string {
  return JSON.stringify(value, null, 2) ?? "";
}
