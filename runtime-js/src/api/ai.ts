// The replacement for the AI SDK's `ai` package, used when it is not installed.

import { AI_SCHEMA } from "../formats/agents.ts";

export const tool = <Definition>(definition: Definition): Definition => definition;
export const dynamicTool = tool;
export const zodSchema = tool;

export function jsonSchema(schema: unknown, options?: { validate?: unknown }): object {
  return { [AI_SCHEMA]: true, jsonSchema: typeof schema === "function" ? schema() : schema, validate: options?.validate };
}

export const generateId = (): string => crypto.randomUUID().replaceAll("-", "").slice(0, 16);
