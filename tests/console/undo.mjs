// A call's changes are shown as a diff, and Undo puts them back or changes nothing.

import assert from "node:assert/strict";
import { scenario, tool } from "./harness.mjs";

const EDIT = tool(
  "z.object({})",
  `await ctx.vault.writeFile("notes/a.md", "one\\n<b>2</b>\\n");
  await ctx.vault.writeFile("notes/new.bin", new Uint8Array([0, 1]));
  await ctx.vault.remove("notes/old.md");
  return "edited";`,
);

function setUp(it) {
  it.write("notes/a.md", "one\ntwo\n");
  it.write("notes/old.md", "old\n");
  it.ok("allow", "edit", "--write", "notes");
}

const files = (it) => ["a.md", "old.md", "new.bin"].map((name) => it.exists(`notes/${name}`) && it.read(`notes/${name}`));
const [BEFORE, AFTER] = [["one\ntwo\n", "old\n", false], ["one\n<b>2</b>\n", false, "\0\x01"]];

scenario("a call's diff is shown, undone and redone", { edit: EDIT, look: tool("z.object({})") }, async (it) => {
  setUp(it);
  await it.start();
  await it.run();
  for (const text of ["-two", "+<b>2</b>", "-old", "A binary file"]) await it.see(text, "Changes");
  assert.deepEqual(files(it), AFTER);
  await it.press("Undo");
  await it.see("Undone", "Changes");
  assert.deepEqual(files(it), BEFORE);
  await it.press("Redo");
  await it.button("Undo").waitFor();
  assert.deepEqual(files(it), AFTER);

  it.ok("undo");
  await it.see("Undone", "Changes");
  await it.openTool("look");
  await it.run();
  assert.equal(await it.region("Changes").count(), 0);
});

scenario("another process's call is undone from the audit log, unless a file has changed since", { edit: EDIT }, async (it) => {
  setUp(it);
  it.ok("call", "edit");
  it.write("notes/a.md", "edited by hand\n");
  await it.start();
  await it.open("Audit log");
  await it.region("Calls").locator("summary").click();
  await it.press("Undo");
  await it.see(/nothing was undone.*notes\/a\.md/, "Changes");
  assert.deepEqual(files(it), ["edited by hand\n", ...AFTER.slice(1)]);
  // The browser logs the refusal as a failed request.
  it.faults = it.faults.filter((fault) => !fault.includes("409"));

  it.write("notes/a.md", AFTER[0]);
  await it.press("Undo");
  await it.see("Undone", "Changes");
  assert.deepEqual(files(it), BEFORE);
});
