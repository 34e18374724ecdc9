// The form sends what was entered, and nothing else.

import assert from "node:assert/strict";
import { execSync, spawnSync } from "node:child_process";
import { scenario, tool } from "./harness.mjs";

const NULLABLE = `z.object({
  text: z.string().nullable(), count: z.number().nullable(), flag: z.boolean().nullable(), size: z.enum(["s", "m"]).nullable(),
  place: z.object({ town: z.string() }).nullable(), tags: z.array(z.string()).nullable(),
})`;

scenario("null can be chosen for any type, and is not the text null", { echo: tool(NULLABLE) }, async (it) => {
  await it.start();
  for (const name of ["text", "count", "place", "tags"]) await it.choose("null", `Type of ${name}`);
  for (const name of ["flag", "size"]) await it.choose("null", name);
  const nulls = { text: null, count: null, flag: null, size: null, place: null, tags: null };
  assert.deepEqual(await it.sent(), nulls);

  await it.choose("string", "Type of text");
  await it.type("text", "null");
  await it.choose("list", "Type of tags");
  assert.deepEqual(await it.sent(), { ...nulls, text: "null", tags: [] });
});

const LISTS = `z.object({
  numbers: z.array(z.number()).optional(), towns: z.array(z.string().nullable()).optional(), pair: z.tuple([z.string(), z.number()]).optional(),
  labels: z.array(z.string()).default(["bug"]), paging: z.object({ size: z.number() }).default({ size: 20 }),
})`;

scenario("a list holds what was typed, and shows its default", { echo: tool(LISTS) }, async (it) => {
  await it.start();
  await it.see('Default: ["bug"]');
  await it.see('Default: {"size":20}');
  await it.press("Add to numbers");
  await it.page.keyboard.type("5");
  await it.press("Add to numbers");
  await it.page.keyboard.type("7");
  await it.page.keyboard.press("Backspace");
  await it.press("Run");
  await it.see("Enter a value, or remove this item");
  await it.see("No call yet", "Result");

  await it.press("Remove item 2");
  await it.press("Add to towns");
  await it.page.keyboard.type("Paris");
  await it.press("Set pair");
  await it.type("pair 1", "a");
  await it.type("pair 2", "1");
  await it.press("Change labels");
  assert.equal(await it.box("labels 1").inputValue(), "bug");
  await it.page.getByRole("group", { name: "labels" }).getByRole("button", { name: "Remove item 1" }).click();
  assert.deepEqual(await it.sent(), { numbers: [5], towns: ["Paris"], pair: ["a", 1], labels: [], paging: { size: 20 } });
});

const LOOSE = "z.object({ count: z.number().optional(), when: z.union([z.string(), z.number()]).optional(), any: z.unknown().optional() })";

scenario("text that is no number is not sent, copied or carried to another view", { echo: tool(LOOSE) }, async (it) => {
  await it.start();
  await it.box("count").pressSequentially("1,000");
  assert.equal(await it.copied("Copy as command"), null);
  await it.see("Enter a number");
  await it.choose("JSON");
  await it.press("Run");
  assert.equal(await it.box("count").inputValue(), "1,000");
  await it.see("No call yet", "Result");

  await it.type("count", "1000");
  await it.box("when").pressSequentially("2024-01-05");
  await it.type("any", '{"a":[1]}');
  assert.deepEqual(await it.sent(), { count: 1000, when: "2024-01-05", any: { a: [1] } });
  await it.choose("number", "Type of when");
  await it.press("Run");
  await it.see("Enter a number");
});

const UNION = `z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("file"), path: z.string(), note: z.string().optional() }),
  z.object({ kind: z.literal("url"), url: z.string(), note: z.string().optional() }),
])`;

scenario("a union and a record have fields", { fetch: tool(UNION), scores: tool("z.record(z.string(), z.number())") }, async (it) => {
  await it.start();
  await it.type("path", "a.txt");
  await it.type("note", "kept");
  assert.deepEqual(await it.sent(), { kind: "file", path: "a.txt", note: "kept" });
  await it.choose("url", "Type of the input");
  await it.type("url", "http://example.test");
  assert.deepEqual(await it.sent(), { kind: "url", url: "http://example.test", note: "kept" });

  await it.openTool("scores");
  for (const keys of ["a\t1", "a.b\t2", "7\t3", "a\t4"]) {
    await it.press("Add to the input");
    await it.page.keyboard.type(keys.split("\t")[0]);
    await it.page.keyboard.press("Tab");
    await it.page.keyboard.type(keys.split("\t")[1]);
  }
  await it.press("Run");
  await it.see("That name is taken");
  await it.type("Name 4 in the input", "z");
  assert.deepEqual(await it.sent(), { a: 1, "a.b": 2, 7: 3, z: 4 });
});

const MIXED = `(() => {
  const Tree = z.object({ name: z.string(), get children() { return z.array(Tree).optional(); } });
  return z.object({
    text: z.string(), size: z.enum(["s", "m"]).default("m"), tree: Tree.optional(), list: z.array(z.union([z.string(), z.number()])).optional(),
    map: z.record(z.string(), z.object({ on: z.boolean().default(true) })).optional(), step: ${UNION}.optional(), last: z.string().optional(),
  });
})()`;

scenario("JSON passes through the form unchanged, whether or not it fits", { echo: tool(MIXED) }, async (it) => {
  await it.start();
  for (const json of [
    '{"text":"two\\nlines","id":12345678901234567890,"ratio":0.10000000000000000001}',
    '{"text":"","size":"xl","tree":7,"list":{"a":null},"map":[1]}',
    '{"text":7,"list":["1",1,null,"",[]],"map":{"":{},"a.b":{"on":false,"more":1}}}',
    '{"text":"\\u0000number:1","tree":{"name":"a","children":[{"name":"b","children":[]}]},"step":{"kind":"url","path":"x"}}',
  ]) {
    await it.choose("JSON");
    await it.type("Arguments as JSON", json);
    await it.choose("Form");
    await it.type("last", "typed");
    await it.choose("JSON");
    assert.equal((await it.box("Arguments as JSON").inputValue()).replace(/\s/g, ""), json.replace(/}$/, ',"last":"typed"}'));
  }
});

const [TEXT, objectOf] = [{ type: "string" }, (properties, more) => ({ type: "object", properties, ...more })];
const PLAIN = objectOf(
  {
    colour: { oneOf: [{ const: "r", title: "Red" }, { const: "g", title: "Green" }] },
    paging: objectOf({ size: { type: "number" } }),
    files: { type: "array", items: { type: "string", format: "data-url" } },
    "a.b": { $ref: "#/$defs/text" },
    constructor: TEXT,
  },
  // As text, since a linter takes an object with `then` for a promise.
  JSON.parse(`{ "$defs": { "text": { "type": "string" } }, "if": { "properties": { "colour": { "const": "r" } }, "required": ["colour"] },
    "then": { "properties": { "shade": { "type": "string" } } } }`),
);

scenario("a plain JSON Schema with conditions and odd names adds no value of its own", { echo: tool(JSON.stringify(PLAIN)) }, async (it) => {
  await it.start();
  await it.choose("Red");
  await it.press("Add to files");
  for (const name of ["shade", "a.b", "constructor", "files 1"]) await it.type(name, "x");
  assert.deepEqual(await it.sent(), { colour: "r", shade: "x", "a.b": "x", constructor: "x", files: ["x"] });
});

scenario("a field whose type changes gets the new type's box", { echo: tool("z.object({ id: z.number(), on: z.boolean() })") }, async (it) => {
  await it.start();
  await it.type("id", "42");
  await it.choose("true", "on");
  it.saveTool("echo", tool("z.object({ id: z.string(), on: z.string() })"));
  await it.box("on").waitFor();
  await it.box("id").press("End");
  await it.box("id").pressSequentially("-a");
  assert.deepEqual(await it.sent(), { id: "42-a", on: "true" });
});

const ELICIT = `return (await ctx.elicit("Order?", z.object({
  name: z.string(), count: z.int().min(1).max(5).default(2), isGift: z.boolean().default(true),
}))).content;`;

scenario("a tool's own form starts with its defaults and checks the rest", { order: tool("z.object({})", ELICIT) }, async (it) => {
  await it.start();
  await it.press("Run");
  assert.equal(await it.box("count").inputValue(), "2");
  await it.press("Send");
  await it.see("This is required");
  await it.type("name", "Tea");
  for (const [text, complaint] of [["99", "99 is greater than 5"], ["2.5", "Expected integer, 1 to 5"]]) {
    await it.type("count", text);
    await it.press("Send");
    await it.see(complaint);
  }
  await it.type("count", "5");
  await it.press("Send");
  await it.see("OK", "Result");
  assert.deepEqual(JSON.parse(await it.region("Result").locator("pre").textContent()), { name: "Tea", count: 5, isGift: true });
});

const SECRET = "s3cret-0123456789";
const LOGIN = tool("z.object({ user: z.string(), header: z.string() })", "return input.header === `Bearer ${await ctx.secrets.get('key')}`;");

scenario("a secret is asked for again, and its mask is never sent", { login: LOGIN }, async (it) => {
  assert.equal(spawnSync("toolhost", ["secrets", "set", "key"], { cwd: it.root, input: SECRET }).status, 0);
  it.ok("allow", "login", "--secret", "key");
  await it.start();
  await it.type("user", "ann");
  await it.type("header", `Bearer ${SECRET}`);
  assert.equal(await it.run(), "true");
  await it.open("Audit log");
  await it.region("Calls").locator("summary").click();
  await it.press("Open with this input");
  await it.see("This held a secret");
  assert.deepEqual([await it.box("user").inputValue(), await it.box("header").inputValue()], ["ann", ""]);
  assert.equal(await it.copied("Copy as command"), null);

  await it.type("header", `Bearer ${SECRET}`);
  assert.equal(await it.run(), "true");
  await it.start();
  await it.see("This held a secret");
  assert.equal(spawnSync("grep", ["-r", SECRET, `${process.env.HOME}/.local/state`]).status, 1);
});

scenario("a copied command works from any folder", {}, async (it) => {
  it.write("more tools/echo.ts", tool("z.object({ text: z.string() })", "return input.text;"));
  await it.start("--tools", "more tools");
  await it.type("text", "it's $HOME");
  assert.equal(execSync(await it.copied("Copy as command"), { cwd: "/", encoding: "utf8" }).trim(), "it's $HOME");
});
