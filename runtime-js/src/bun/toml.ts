// `Bun.TOML`. Its output is formatted as Bun's is.

import { isWritable, parseData } from "./data.ts";

const tagOf = (value: unknown): string => Object.prototype.toString.call(value).slice("[object ".length, -1);
const isMoment = (value: unknown): boolean => /^(Date|Temporal\.(Instant|PlainDate|PlainTime|PlainDateTime))$/.test(tagOf(value));
const isTable = (value: unknown): value is object => typeof value === "object" && value !== null && !Array.isArray(value) && !isMoment(value);
const isTableList = (value: unknown): value is object[] => Array.isArray(value) && value.length > 0 && value.every(isTable);
const entriesOf = (table: object): [string, unknown][] => Object.entries(table).filter(([, value]) => isWritable(value));

const writeText = (text: string): string => JSON.stringify(text.toWellFormed()).replaceAll("\x7f", "\\u007f");
const writeKey = (key: string): string => (/^[\w-]+$/.test(key) ? key : writeText(key));
const writePair = ([key, value]: [string, unknown]): string => `${writeKey(key)} = ${writeValue(value, key)}`;

function writeNumber(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
  const text = Object.is(value, -0) ? "-0" : String(value);
  // Without `.0`, these values would be read back as a different integer, or be rejected.
  return text === "-0" || (/^-?\d+$/.test(text) && !Number.isSafeInteger(value)) ? `${text}.0` : text;
}

function writeValue(value: unknown, key: string): string {
  if (typeof value === "string") return writeText(value);
  if (typeof value === "number") return writeNumber(value);
  if (value instanceof Date) return value.toISOString().replace(/\.?0*Z$/, "Z");
  if (typeof value === "boolean" || isMoment(value)) return String(value);
  if (Array.isArray(value)) return `[${Array.from(value, (item) => writeValue(item, key)).join(", ")}]`;
  if (!isTable(value)) throw new Error(`TOML cannot represent ${value === null ? "null" : typeof value} (key '${key}')`);
  const pairs = entriesOf(value).map(writePair);
  return pairs.length > 0 ? `{ ${pairs.join(", ")} }` : "{}";
}

/** The paragraphs of `table`: its header and plain values, then the tables within it. */
function* writeTable(table: object, path: string[], isInList: boolean): Generator<string[]> {
  const { plain = [], nested = [] } = Object.groupBy(entriesOf(table), ([, value]) => (isTable(value) || isTableList(value) ? "nested" : "plain"));
  const name = path.map(writeKey).join(".");
  const isImplied = path.length === 0 || (plain.length === 0 && nested.length > 0);
  yield [...(isInList ? [`[[${name}]]`] : isImplied ? [] : [`[${name}]`]), ...plain.map(writePair)];
  for (const [key, value] of nested) {
    for (const inner of [value].flat() as object[]) yield* writeTable(inner, [...path, key], Array.isArray(value));
  }
}

function stringify(root: unknown): string | undefined {
  if (!isWritable(root)) return undefined;
  if (!isTable(root)) throw new Error("TOML.stringify expects an object, since a document is a table");
  const paragraphs = [...writeTable(root, [], false)].filter((lines) => lines.length > 0);
  return paragraphs.map((lines) => `${lines.join("\n")}\n`).join("\n");
}

export const TOML = { parse: (input: unknown): unknown => parseData("toml", input), stringify };
