// Helpers for handling system errors.

/** The `code` of a system error, such as "ENOENT". */
export function errorCode(error: unknown): string | undefined {
  const { code, message } = (error ?? {}) as { code?: string; message?: string };
  // Where Node says ENOENT, Deno gives no code.
  return message?.includes("Empty path is not allowed") ? "ENOENT" : code;
}

/** The result of `look`, or undefined if its path does not exist. Other errors, such as a denial, are rethrown. */
export function unlessAbsent<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    const code = errorCode(error);
    if (code === "ENOENT" || code === "ENOTDIR") return undefined;
    throw error;
  }
}
