// Uses the console as a person would. Run by mod.rs in a copy of ./project, with the console's address as its argument.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [url] = process.argv.slice(2);
const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage();
page.setDefaultTimeout(60_000);

/** Script errors, breaches of the content policy, and requests to anywhere else. */
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));

const open = (name) => page.getByRole("link", { name }).first().click();
const openTool = (name) => open(name).then(() => page.getByRole("heading", { name }).waitFor());
const press = (name) => page.getByRole("button", { name, exact: true }).click();
const type = (name, text) => page.getByRole("textbox", { name, exact: true }).fill(text);
const choose = (name) => page.getByRole("radio", { name, exact: true }).check();
const see = (text, region) => (region ? page.getByRole("region", { name: region }) : page).getByText(text).first().waitFor();
const savedOrder = () => JSON.parse(readFileSync("order.json", "utf8"));

async function fillsInAFormAndAnswersItsPrompt() {
  await openTool("save");
  await press("Run");
  await see("Invalid", "Result");

  await type("item", "green tea");
  await type("count", "3");
  await choose("large");
  await choose("false");
  await press("Add to tags");
  await page.keyboard.type("loose");
  await type("town", "Oban");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Deny" }).waitFor();
  assert.equal(await page.getByRole("group", { name: "Permission request" }).getByRole("button").count(), 4);
  await press("Deny");
  await see("Denied", "Timeline");
  assert.ok(!existsSync("order.json"));

  await page.keyboard.press("Control+Enter");
  await press("Always allow for this tool");
  await see('"saved": "green tea"', "Result");
  await see("about to save", "Timeline");
  await see("order.json", "Timeline");
  const order = { item: "green tea", count: 3, size: "large", isGift: false, tags: ["loose"], address: { town: "Oban" } };
  assert.deepEqual(savedOrder(), order);

  await choose("JSON");
  assert.deepEqual(JSON.parse(await page.getByLabel("Arguments as JSON").inputValue()), order);
}

async function carriesJsonThroughTheFormUnchanged() {
  const json = '{"item":"two\\nlines","address":{"town":7},"id":12345678901234567890}';
  await type("Arguments as JSON", json);
  await choose("Form");
  await type("count", "2");
  await choose("JSON");
  const shown = await page.getByLabel("Arguments as JSON").inputValue();
  assert.equal(shown.replace(/\s/g, ""), json.replace(/}$/, ',"count":2}'));
}

async function filtersTheAuditLogAndReusesAnInput() {
  await page.keyboard.press("l");
  const rows = page.getByRole("region", { name: "Calls" }).locator("summary");
  await see("greet", "Calls");
  await page.getByRole("searchbox", { name: "Tool", exact: true }).fill("sa*");
  await rows.filter({ hasText: "greet" }).waitFor({ state: "detached" });
  const figures = await page.getByRole("row", { name: "save" }).getByRole("cell").allTextContents();
  assert.deepEqual(figures.slice(0, 2), ["3", "2"]);
  await choose("Errors");
  await rows.nth(2).waitFor({ state: "detached" });
  assert.deepEqual(await rows.locator(".badge").allTextContents(), ["Refused", "Invalid"]);
  await rows.first().click();
  await press("Open with this input");
  assert.match(await page.getByLabel("Arguments as JSON").inputValue(), /green tea/);
}

async function revokesAGrant() {
  rmSync("order.json");
  await open("Grants");
  const write = page.getByRole("button", { name: /^Revoke write/ });
  await write.click();
  await write.waitFor({ state: "detached" });
  await press("Revoke call save");
  await press("Revoke");
  await see("Nothing has been granted");
  await openTool("save");
  await press("Run");
  await page.getByRole("button", { name: "Allow once" }).waitFor();
  assert.ok(!existsSync("order.json"));
  await press("Allow once");
  await see('"saved"', "Result");
  assert.equal(savedOrder().item, "green tea");
}

async function approvesAServersRequest() {
  await open("Approvals");
  await see("Allow greet");
  await press("Always allow for this tool");
  await see("Nothing is waiting");
  await open("Grants");
  await see("call greet");
}

async function seesSaves() {
  const file = ".toolhost/tools/greet.ts";
  const good = readFileSync(file, "utf8");
  await openTool("greet");
  writeFileSync(file, `${good} }`);
  await see("The last save did not load");
  await open("Problems");
  await see("syntax error");
  writeFileSync(file, good.replace("({})", "({ name: z.string() })").replace('() => "Hello"', "({ input }) => `Hello, ${input.name}`"));
  await see("Everything loads");
  await openTool("greet");
  await type("name", "reader");
  await press("Run");
  await see("Hello, reader", "Result");
}

async function showsToolTextAsText() {
  await openTool("odd_markup");
  await press("Run");
  await see("<img src=x><b>bold</b>\\u{202e}", "Result");
  await see("<b>bold</b>", "Timeline");
  assert.equal(await page.locator("main img, main b").count(), 0);
}

async function answersAFormAndCancelsACall() {
  await page.keyboard.press("/");
  await page.keyboard.type("odd_f\n");
  await page.getByRole("heading", { name: "odd_form" }).waitFor();
  await press("Run");
  await type("colour", "teal");
  await press("Send");
  await see("Chose teal", "Result");

  await openTool("odd_endless");
  await press("Run");
  await see("Halfway", "Result");
  await press("Cancel");
  await see(/^Cancelled$/, "Result");
}

try {
  await page.goto(url);
  await fillsInAFormAndAnswersItsPrompt();
  await carriesJsonThroughTheFormUnchanged();
  await filtersTheAuditLogAndReusesAnInput();
  await revokesAGrant();
  await approvesAServersRequest();
  await seesSaves();
  await showsToolTextAsText();
  await answersAFormAndCancelsACall();
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(faults, await page.locator("body").ariaSnapshot());
  throw error;
} finally {
  await browser.close();
}
