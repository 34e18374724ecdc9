// Expands parsed words: braces, then variables and substitutions, then globs.

import os from "node:os";
import { Glob } from "../glob.ts";
import { escapePattern } from "../pattern.ts";
import { CommandFailure, type Scope } from "./scope.ts";
import type { Script } from "./script.ts";
import type { List, Word, WordPart } from "./syntax.ts";

export interface Expansion {
  script: Script;
  scope: Scope;
  /** Runs `$(list)` and gives its output. */
  substitute(list: List): Promise<string>;
}

/** A run of characters within one argument. Only those not `literal` can be wildcards. */
interface Piece {
  text: string;
  literal: boolean;
}

/** Ends one argument and begins the next. */
const BREAK = null;

function withoutBraces(word: Word): Word[] {
  return word.reduce<Word[]>((heads, part) => {
    const tails = part.kind === "brace" ? part.value.flatMap(withoutBraces) : [[part]];
    return heads.flatMap((head) => tails.map((tail) => [...head, ...tail]));
  }, [[]]);
}

async function piecesOf(part: WordPart, context: Expansion, split: boolean): Promise<(Piece | typeof BREAK)[]> {
  const literal = (text: string): Piece[] => (text === "" ? [] : [{ text, literal: true }]);
  switch (part.kind) {
    case "text":
      return context.script.pieces(part.value);
    case "variable":
      return literal(context.scope.get(part.value) ?? "");
    case "tilde":
      return literal(context.scope.get("HOME") ?? os.homedir());
    case "quoted":
      return [{ text: await expandToText(part.value, context), literal: true }];
    case "brace": {
      const options = [];
      for (const option of part.value) options.push(await expandToText(option, context));
      return literal(`{${options.join(",")}}`);
    }
    case "command": {
      const output = await context.substitute(part.value);
      if (!split) return literal(output.trimEnd());
      return output.trim().split(/[ \t\r\n]+/).flatMap((
        field,
        index,
      ) => [...(index ? [BREAK] : []), ...literal(field)]);
    }
  }
}

/** A word as one string, as in quotes or an assignment. */
export async function expandToText(word: Word, context: Expansion): Promise<string> {
  let text = "";
  for (const part of word) {
    for (const piece of await piecesOf(part, context, false)) text += piece?.text;
  }
  return text;
}

function matchFiles(field: Piece[], cwd: string): string[] {
  const text = field.map((piece) => piece.text).join("");
  // As in Bun, only a star makes a pattern.
  if (!field.some((piece) => !piece.literal && piece.text.includes("*"))) return [text];
  const pattern = field.map((piece) => (piece.literal ? escapePattern(piece.text) : piece.text)).join("");
  const found = [...new Glob(pattern).scanSync({ cwd, onlyFiles: false })].sort();
  if (found.length === 0) throw new CommandFailure(`bun: no matches found: ${text}\n`);
  return found;
}

/** The arguments that words stand for. */
export async function expandToArguments(words: Word[], context: Expansion): Promise<string[]> {
  const fields: Piece[][] = [];
  for (const word of words.flatMap(withoutBraces)) {
    fields.push([]);
    for (const part of word) {
      for (const piece of await piecesOf(part, context, true)) {
        if (piece === BREAK) fields.push([]);
        else fields.at(-1)!.push(piece);
      }
    }
  }
  return fields.filter((field) => field.length > 0).flatMap((field) => matchFiles(field, context.scope.cwd));
}
