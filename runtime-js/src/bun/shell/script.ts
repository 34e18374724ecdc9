// Turns a template into a parsed script.
//
// Invariant: the parser never sees an interpolated value. Each is replaced by a
// numbered placeholder and put back after parsing, so none can become syntax.

import { op_toolhost_parse_shell } from "ext:core/ops";
import { isBinary } from "../bytes.ts";
import { BunFile } from "../file.ts";
import { adaptDialect } from "./dialect.ts";
import type { List, Word } from "./syntax.ts";

const placeholder = (index: number) => `\uE000${index}\uE001`;
const PLACEHOLDER = /\uE000(\d+)\uE001/;

/** Whether a value is a source or target for a redirect, rather than a word. */
function isData(value: unknown): value is object {
  return typeof value === "object" &&
    (isBinary(value) || value instanceof Blob || value instanceof Response || value instanceof ReadableStream);
}

export class Script {
  readonly tree: List;
  readonly #values: (string | object)[] = [];

  constructor(strings: readonly string[], values: unknown[]) {
    const source = strings
      .map((text, index) => this.#fromSource(text) + (index < values.length ? this.#fromValue(values[index]) : ""))
      .join("");
    const line = adaptDialect(source, (text) => this.#toPlaceholder(text));
    try {
      this.tree = line.trim() === "" ? { items: [] } : JSON.parse(op_toolhost_parse_shell(line));
    } catch (error) {
      const cause = (error as Error).message.split("\n")[0];
      throw new Error(`Bun.$ cannot parse \`${strings.join("${...}").trim()}\`: ${cause}`);
    }
  }

  /** Splits parsed text into the author's shell source and the literal values that were interpolated. */
  pieces(text: string): { text: string; literal: boolean }[] {
    return text.split(PLACEHOLDER).flatMap((piece, index): { text: string; literal: boolean }[] => {
      if (index % 2 === 0) return piece === "" ? [] : [{ text: piece, literal: false }];
      const value = this.#values[Number(piece)];
      if (typeof value !== "string") throw new Error("Bun.$ takes a buffer, Blob or Response only after < or >");
      return [{ text: value, literal: true }];
    });
  }

  /** The object that a redirect names, if it names one. */
  dataOf([part, ...rest]: Word): object | undefined {
    const match = part?.kind === "text" && rest.length === 0 ? PLACEHOLDER.exec(part.value) : null;
    const value = match && match[0] === match.input ? this.#values[Number(match[1])] : undefined;
    return typeof value === "object" ? value : undefined;
  }

  #toPlaceholder(value: string | object): string {
    return placeholder(this.#values.push(value) - 1);
  }

  #fromSource(text: string): string {
    return text.replace(/[\uE000-\uE002]/g, (char) => this.#toPlaceholder(char));
  }

  #fromValue(value: unknown): string {
    if (Array.isArray(value)) return value.map((member) => this.#fromValue(member)).join(" ");
    if (value instanceof BunFile && value.name !== undefined) return this.#toPlaceholder(value.name);
    if (isData(value)) return this.#toPlaceholder(value);
    if (typeof value === "object" && value !== null) {
      if ("raw" in value) return this.#fromSource(String(value.raw));
      if (value.toString === Object.prototype.toString) {
        throw new Error("Invalid JS object used in shell: [object Object], you might need to call `.toString()` on it");
      }
    }
    const text = String(value);
    if (text.includes("\0")) throw new TypeError("The shell argument must be a string without null bytes");
    return this.#toPlaceholder(text);
  }
}
