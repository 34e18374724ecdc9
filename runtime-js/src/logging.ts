// `ctx.log` and `console`: both become log lines of the running call.

import { core } from "ext:core/mod.js";
import { op_toolhost_log } from "ext:core/ops";
import type { Context, LogMethod } from "toolhost";

interface DenoConsole {
  Console: new (print: (message: string, level: number) => void) => Console;
  inspect(value: unknown): string;
}

const denoConsole = core.loadExtScript<DenoConsole>("ext:deno_web/01_console.js");

export function inspect(value: unknown): string {
  return denoConsole.inspect(value);
}

export function createConsole(): Console {
  return new denoConsole.Console((message, level) => op_toolhost_log(0, level, message.trimEnd(), ""));
}

export function createLog(id: number): Context["log"] {
  const method =
    (level: number): LogMethod =>
    (message, fields) =>
      op_toolhost_log(id, level, typeof message === "string" ? message : inspect(message), encodeFields(fields));
  return { debug: method(0), info: method(1), warn: method(2), error: method(3) };
}

function encodeFields(fields: unknown): string {
  if (fields === undefined) return "";
  const isRecord = typeof fields === "object" && fields !== null && !Array.isArray(fields) && !(fields instanceof Error);
  try {
    return JSON.stringify(isRecord ? fields : { value: fields }, (_, value: unknown) => {
      if (value instanceof Map || value instanceof Set) return [...value];
      return value instanceof Error || typeof value === "bigint" ? String(value) : value;
    });
  } catch {
    return JSON.stringify({ value: inspect(fields) });
  }
}
