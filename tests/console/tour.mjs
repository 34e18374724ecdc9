// One session that uses every view, as a person would, in a copy of ./project.

import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { scenario } from "./harness.mjs";

async function fillsInAFormAndAnswersItsPrompt(it) {
  await it.openTool("save");
  await it.press("Run");
  await it.see("Invalid", "Result");

  await it.type("item", "green tea");
  await it.type("count", "3");
  await it.choose("large");
  await it.choose("false");
  await it.press("Add to tags");
  await it.page.keyboard.type("loose");
  await it.type("town", "Oban");
  await it.page.keyboard.press("Enter");
  await it.page.getByRole("button", { name: "No, this once" }).waitFor();
  assert.equal(await it.page.getByRole("group", { name: "Permission request" }).getByRole("button").count(), 6);
  await it.press("No, this once: stop the call");
  await it.see("Denied", "Timeline");
  await it.see("Refused", "Result");
  assert.ok(!it.exists("order.json"));

  await it.page.keyboard.press("Control+Enter");
  await it.press("Always allow for this tool");
  await it.see('"saved": "green tea"', "Result");
  await it.see("about to save", "Timeline");
  await it.see("order.json", "Timeline");
  const order = { item: "green tea", count: 3, size: "large", isGift: false, tags: ["loose"], address: { town: "Oban" } };
  assert.deepEqual(JSON.parse(it.read("order.json")), order);

  await it.choose("JSON");
  assert.deepEqual(JSON.parse(await it.page.getByLabel("Arguments as JSON").inputValue()), order);
}

async function filtersTheAuditLogAndReusesAnInput(it) {
  it.ok("call", "greet");
  await it.page.keyboard.press("l");
  const rows = it.page.getByRole("region", { name: "Calls" }).locator("summary");
  await it.see("greet", "Calls");
  await it.page.getByRole("searchbox", { name: "Tool", exact: true }).fill("sa*");
  await rows.filter({ hasText: "greet" }).waitFor({ state: "detached" });
  const figures = await it.page.getByRole("row", { name: "save" }).getByRole("cell").allTextContents();
  assert.deepEqual(figures.slice(0, 2), ["3", "2"]);
  await it.choose("Errors");
  await rows.nth(2).waitFor({ state: "detached" });
  assert.deepEqual(await rows.locator(".badge").allTextContents(), ["Refused", "Invalid"]);
  await rows.first().click();
  await it.press("Open with this input");
  assert.match(await it.page.getByLabel("Arguments as JSON").inputValue(), /green tea/);
}

async function revokesAGrant(it) {
  it.remove("order.json");
  await it.open("Grants");
  const write = it.page.getByRole("button", { name: /^Revoke write/ });
  await write.click();
  await write.waitFor({ state: "detached" });
  await it.press("Revoke call save");
  await it.see("Nothing has been granted");
  await it.openTool("save");
  await it.press("Run");
  await it.page.getByRole("button", { name: "Allow once" }).waitFor();
  assert.ok(!it.exists("order.json"));
  await it.press("Allow once");
  await it.see('"saved"', "Result");
  assert.equal(JSON.parse(it.read("order.json")).item, "green tea");
}

async function seesSaves(it) {
  const file = ".toolhost/tools/greet.ts";
  const good = it.read(file);
  await it.openTool("greet");
  it.write(file, `${good} }`);
  await it.see("The last save did not load");
  await it.open("Problems");
  await it.see("syntax error");
  it.write(file, good.replace("({})", "({ name: z.string() })").replace('() => "Hello"', "({ input }) => `Hello, ${input.name}`"));
  await it.see("Everything loads");
  await it.openTool("greet");
  await it.type("name", "reader");
  await it.press("Run");
  await it.see("Hello, reader", "Result");
}

async function showsToolTextAsText(it) {
  await it.openTool("odd_markup");
  await it.press("Run");
  await it.see("<img src=x><b>bold</b>\\u{202e}", "Result");
  await it.see("<b>bold</b>", "Timeline");
  assert.equal(await it.page.locator("main img, main b").count(), 0);
}

async function answersAFormAndCancelsACall(it) {
  await it.page.keyboard.press("/");
  await it.page.keyboard.type("odd_f\n");
  await it.page.getByRole("heading", { name: "odd_form" }).waitFor();
  await it.press("Run");
  await it.type("colour", "teal");
  await it.press("Send");
  await it.see("Chose teal", "Result");

  await it.openTool("odd_endless");
  await it.press("Run");
  await it.see("Halfway", "Result");
  await it.press("Cancel");
  await it.see(/^Cancelled$/, "Result");
}

scenario("a tour of the page", {}, async (it) => {
  cpSync(new URL("project", import.meta.url), it.root, { recursive: true });
  await it.start();
  await fillsInAFormAndAnswersItsPrompt(it);
  await filtersTheAuditLogAndReusesAnInput(it);
  await revokesAGrant(it);
  await seesSaves(it);
  await showsToolTextAsText(it);
  await answersAFormAndCancelsACall(it);
});
