// The page keeps a person's input, choices and reading position through saves, prompts, reloads and restarts.

import assert from "node:assert/strict";
import { scenario, tool } from "./harness.mjs";

const FIELDS = "note: z.string(), count: z.number().optional()";

scenario("a save keeps half-typed fields and the focus", { echo: tool(`z.object({ ${FIELDS} })`) }, async (it) => {
  await it.start();
  await it.type("count", "1e");
  await it.box("note").pressSequentially("a big");
  it.saveTool("echo", tool(`z.object({ first: z.string().optional(), ${FIELDS} })`));
  await it.box("first").waitFor();
  await it.page.keyboard.type(" gap");
  assert.deepEqual([await it.box("note").inputValue(), await it.box("count").inputValue()], ["a big gap", "1e"]);
});

scenario("a prompt leaves the focus in a field", { ask: tool(`z.object({ ${FIELDS} })`, "await ctx.ask('Go on?');") }, async (it) => {
  await it.start();
  await it.box("note").pressSequentially("a big\n");
  await it.see("Go on?");
  await it.page.keyboard.type(" gap");
  assert.equal(await it.box("note").inputValue(), "a big gap");
  for (const key of ["Escape", "g", "Tab", "Enter"]) await it.page.keyboard.press(key);
  await it.see("OK", "Result");
});

const TWO = { first: tool(`z.object({ ${FIELDS} })`), second: tool(`z.object({ ${FIELDS} })`) };

scenario("input, filters, the view and the theme outlast a reload and a restart", TWO, async (it) => {
  await it.start();
  await it.choose("JSON");
  await it.type("Arguments as JSON", '{"note": "unfinis');
  await it.open("Audit log");
  await it.choose("Errors");
  await it.openTool("second");
  await it.press("Switch theme");
  await it.type("count", "1,0");
  for (const again of [() => it.page.reload(), () => it.start()]) {
    await again();
    await it.page.getByRole("heading", { name: "second" }).waitFor();
    assert.equal(await it.box("count").inputValue(), "1,0");
    assert.equal(await it.page.locator("html").getAttribute("data-theme"), "dark");
    await it.openTool("first");
    assert.equal(await it.box("Arguments as JSON").inputValue(), '{"note": "unfinis');
    await it.open("Audit log");
    assert.ok(await it.page.getByRole("radio", { name: "Errors" }).isChecked());
    await it.openTool("second");
  }
});

scenario("the audit view keeps its filters after Back, and an open record in its place", TWO, async (it) => {
  it.ok("call", "first", "--note", "old");
  await it.start();
  await it.page.getByRole("link", { name: "Past calls" }).click();
  const [search, rows] = [it.page.getByRole("searchbox", { name: "Tool", exact: true }), it.region("Calls").locator("summary")];
  await search.fill("IRS");
  await it.choose("Hour");
  await rows.click();
  await it.press("Open with this input");
  assert.equal(await it.box("note").inputValue(), "old");
  await it.page.goBack();
  assert.equal(await search.inputValue(), "IRS");
  assert.ok(await it.page.getByRole("radio", { name: "Hour" }).isChecked());

  await rows.click();
  const place = await rows.boundingBox();
  it.ok("call", "first", "--note", "new");
  await it.button("Show new calls").waitFor();
  assert.deepEqual(await rows.boundingBox(), place);
  await it.press("Show new calls");
  await it.see("new", "Calls");
});

const ENDLESS = tool("z.object({})", "ctx.progress(1, 2, 'Halfway'); await new Promise((end) => ctx.signal.addEventListener('abort', end));");
const MANY = Object.fromEntries([..."1234567"].map((number) => [`slow${number}`, ENDLESS]));

scenario("buttons work with many tabs open and many calls running", MANY, async (it) => {
  await it.start();
  for (let tabs = 1; tabs < 8; tabs++) await it.newTab();
  await it.page.bringToFront();
  for (const name of Object.keys(MANY)) {
    await it.openTool(name);
    await it.press("Run");
    await it.see("Halfway", "Result");
  }
  assert.equal(await it.page.getByRole("img", { name: "Running" }).count(), 7);
  await it.press("Cancel");
  await it.see(/^Cancelled$/, "Result");
  assert.equal(await it.page.getByRole("img", { name: "Running" }).count(), 6);
  await it.open("Audit log");
  await it.see("slow7", "Calls");
});
