import { tool } from "@opencode-ai/plugin";
import { product } from "../lib/product";

const args = { a: tool.schema.number(), b: tool.schema.number() };

export const add = tool({ description: "Adds", args, execute: async ({ a, b }) => String(a + b) });
export const multiply = tool({ description: "Multiplies", args, execute: async ({ a, b }) => String(product(a, b)) });
export const notATool = 42;
