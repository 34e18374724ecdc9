// Cases for Bun's hashes and data formats, which must give the same results under toolhost and Bun.
import { hash, TOML, YAML } from "bun";
import fs from "node:fs";
import { cases, thrown } from "../cases.ts";
import * as settings from "../data/settings.yaml";
import project, { name } from "../data/project.toml" with { type: "toml" };

/** JSON would hide these. */
const shown = (value: unknown): string =>
  JSON.stringify(value, function (key, member) {
    const tag = Object.prototype.toString.call(this[key]);
    if (tag.includes("Temporal")) return `${tag} ${member}`;
    return typeof member === "bigint" || (typeof member === "number" && !Number.isFinite(member)) ? `number ${member}` : member;
  });

const YAML_DOCUMENTS = [
  "",
  "# only a comment",
  "a: 1\n---\nb: 2",
  "---\n...\n---\n",
  "[yes, 0o17, 0x1f, 017, 1_000, -.inf, .NaN, ~, 2001-01-01, 1e3, 12345678901234567890, True, +1, .5, 1., infinity, 1.2.3, ., 0x]",
  "a: &x {b: 1, c: [2]}\nd: &y {b: 3, e: 4}\nf:\n  b: 0\n  <<: [*x, *y]\ng:\n  <<: *x\n  b: 5\n'<<': 6",
  "a: 1\na: 2\n1: 3\nnull: 4\n0x10: 5\nb:",
  "[!!binary aGk=, !!set {x, y}, !other text, !!str 1, !!int '2', '3', \"a\\u00e9\\n\"]",
  "\ufeffa: |\r\n  x\r\n  y\r\nb: >-\r\n  中文\r\n  \"); throw 1\r\n",
  "__proto__: {a: 1}",
];
const TOML_DOCUMENTS = [
  "",
  "a = 1979-05-27T00:32:00-07:00\nb = 1979-05-27\nc = 07:32:00\nd = 1979-05-27 07:32:00.5",
  "a = -inf\nb = nan\nc = 0xff\nd = 1_000\ne = 1e21\n[[x]]\ny = 1\n[[x]]\n[z.w]\nq = { r.s = 1, }",
  "\ufeffa = '''x\r\ny'''\r\n__proto__ = 1",
];
const TEXTS = [
  "", " x", "x ", "yes", "N", "1", "+1", "1e3", "0x1f", "0b1", "1.2.3", "12:30", "2001-01-01", "~", "x: y", "a:", "a:b", "-", "- a",
  "-a", "a-b", "...", "---", "a#b", "a,b", "a[0]", "it's", 'say "hi"', "a\\b", "@a", "a?", "?a", "*a", "a*", "=", "<<", "a`", "%a",
  "two\nlines", "\t\x01\x7f\xa0\u2028", "中文 é", "http://a.test/b", ".inf", "null",
];
const shared = { z: 1 };
const NESTED = { a: 1, b: [1, "two", { c: true, d: [] }], e: {}, "k k": { l: { m: 2.5 } }, n: [[1, 2], [3]], o: [{ p: 1 }, { q: { r: 2 } }], s: undefined };

export default cases({
  "hashes of every length": () =>
    Object.entries(hash).map(([algorithm, compute]) => {
      const lengths = Array.from({ length: 300 }, (_, length) => Uint8Array.from({ length }, (_, at) => at * 7 + length));
      const all = lengths.flatMap((data) => [compute(data), compute(data, 5), compute(data, 2n ** 40n + 5n)]);
      return [algorithm, typeof all[0], Bun.CryptoHasher.hash("md5", all.join(), "hex")];
    }).toSorted(),
  "hash arguments": () => shown([hash("中文"), hash(5 as never), hash(new ArrayBuffer(3)), hash("a", -1), hash("a", 1.5), hash("a", 2 ** 40)]),
  "YAML is read": () => YAML_DOCUMENTS.map((text) => shown(YAML.parse(text))),
  "a YAML alias is the same object"() {
    const { a, b } = YAML.parse(Buffer.from("a: &x [1]\nb: *x"));
    return a === b;
  },
  "TOML is read": () => TOML_DOCUMENTS.map((text) => shown(TOML.parse(text))),
  "faults are syntax errors": () =>
    Promise.all([
      ...["a: [", "a: *b", "a: 1\n b: 2"].map((text) => thrown(() => YAML.parse(text), "name")),
      ...["a =", "a = 1\na = 2", "a = 9007199254740993"].map((text) => thrown(() => TOML.parse(text), "name")),
    ]),
  "YAML texts are written": () => TEXTS.map((text) => YAML.stringify(text)),
  "YAML is written": () =>
    [NESTED, [NESTED], { a: shared, b: shared }, [Number.NaN, -0, null, undefined]].flatMap((value) =>
      [undefined, 2, 4].map((space) => YAML.stringify(value, null, space))),
  "TOML is written": () => [NESTED, { TEXTS }, { at: new Date(0), then_: new Date(1500), mixed: [[1], { a: 1 }], large: 2 ** 60 }].map((value) => TOML.stringify(value)),
  "TOML has no null": () => thrown(() => TOML.stringify({ a: null }), "name"),
  imports: () => shown([Object.keys(settings), settings.default, settings.hosts, project, name]),
  require: () => shown([require("../data/settings.yaml").hosts, require("../data/project.toml").default]),
  "a string is written at its position"(folder) {
    const fd = fs.openSync(`${folder}/a.txt`, "r+");
    const sizes = [fs.writeSync(fd, "X", 3), fs.writeSync(fd, "5959", null, "hex"), fs.writeSync(fd, Buffer.from("_Z"), 1, 1, 5)];
    fs.closeSync(fd);
    return [sizes, fs.readFileSync(`${folder}/a.txt`, "utf8")];
  },
  existsSync: () => ["", "a\0b", "x".repeat(5000), undefined, 5, "cases.ts/x", "cases.ts"].map((path) => fs.existsSync(path as string)),
});
