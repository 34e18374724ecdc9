/** The `code` of a system error, such as "ENOENT". */
export function errorCode(error: unknown): string | undefined {
  const { code, message } = (error ?? {}) as { code?: string; message?: string };
  // Where Node says ENOENT, Deno gives no code.
  return message?.includes("Empty path is not allowed") ? "ENOENT" : code;
}

/** Whether an error says that nothing is at a path. A refusal is not such an error. */
export function isAbsent(error: unknown): boolean {
  const code = errorCode(error);
  return code === "ENOENT" || code === "ENOTDIR";
}

/** The result of `look`, or undefined where its path leads nowhere. */
export function unlessAbsent<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw error;
  }
}
