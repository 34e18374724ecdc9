// A browser, and for each test a project of its own with `toolhost dev` running in it. mod.rs runs each test file in a
// scratch home.

import assert from "node:assert/strict";
import { execSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

/** A tool file. By default it returns its input, so that a test sees what the form sent. */
export function tool(input, body = "return input;") {
  return `import { defineTool, z } from "toolhost";
export default defineTool({ description: "A test", input: ${input}, async run({ input, ctx }) { ${body} } });`;
}

class Console {
  root = mkdtempSync(join(process.cwd(), "project "));
  /** Script errors, breaches of the content policy, and requests to anywhere else. */
  faults = [];

  write(path, text) {
    const file = join(this.root, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
  }

  saveTool = (name, text) => this.write(`.toolhost/tools/${name}.ts`, text);
  read = (path) => readFileSync(join(this.root, path), "utf8");
  exists = (path) => existsSync(join(this.root, path));
  remove = (path) => rmSync(join(this.root, path), { recursive: true });
  cli = (...args) => spawnSync("toolhost", args, { cwd: this.root, encoding: "utf8" });

  /** The output of a command that must work. */
  ok(...args) {
    const { status, stdout, stderr } = this.cli(...args);
    assert.equal(status, 0, stderr);
    return stdout.trim();
  }

  /** Starts `toolhost dev`, in place of one that is running, and opens it in a browser that remembers nothing. */
  async start(...args) {
    await this.stop();
    this.dev = spawn("toolhost", ["dev", ...args], { cwd: this.root, stdio: ["ignore", "pipe", "ignore"] });
    [this.url] = await once(createInterface(this.dev.stdout), "line");
    this.context = await browser.newContext();
    this.page = await this.newTab();
  }

  async newTab() {
    const page = await this.context.newPage();
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => this.faults.push(error.message));
    page.on("console", (message) => message.type() === "error" && this.faults.push(message.text()));
    page.on("request", (request) => [this.url, "data:"].some((start) => request.url().startsWith(start)) || this.faults.push(request.url()));
    await page.goto(this.url);
    return page;
  }

  async stop() {
    await this.context?.close();
    if (this.dev?.kill()) await once(this.dev, "exit");
  }

  region = (name) => this.page.getByRole("region", { name, exact: true });
  box = (name) => this.page.getByRole("textbox", { name, exact: true });
  button = (name) => this.page.getByRole("button", { name, exact: true });
  open = (name) => this.page.getByRole("navigation").getByRole("link", { name }).first().click();
  openTool = (name) => this.open(name).then(() => this.page.getByRole("heading", { name }).first().waitFor());
  press = (name) => this.button(name).click();
  type = (name, text) => this.box(name).fill(text);
  see = (text, region) => (region ? this.region(region) : this.page).getByText(text).filter({ visible: true }).first().waitFor();

  choose(name, group) {
    return (group ? this.page.getByRole("radiogroup", { name: group, exact: true }) : this.page).getByRole("radio", { name, exact: true }).click();
  }

  /** Runs the tool that is open, and gives its result as text. */
  async run() {
    await this.press("Run");
    await this.region("Result").getByRole("button", { name: "Copy" }).waitFor();
    return this.region("Result").locator("pre").first().textContent();
  }

  sent = async () => JSON.parse(await this.run());

  /** Presses a button that copies, and gives what it copied. */
  async copied(name) {
    await this.page.evaluate(() => {
      globalThis.copied = null;
      navigator.clipboard.writeText = async (text) => void (globalThis.copied = text);
    });
    await this.press(name);
    return this.page.evaluate(() => globalThis.copied);
  }
}

/** Defines a test in a project with these tools. `body` must call `start`, after any setup of its own. */
export function scenario(name, tools, body) {
  test(name, async () => {
    const it = new Console();
    it.write(".toolhost/tools/.keep", "");
    for (const [toolName, text] of Object.entries(tools)) it.saveTool(toolName, text);
    try {
      await body(it);
      assert.deepEqual(it.faults, []);
    } catch (error) {
      console.error(it.faults, await it.page?.locator("body").ariaSnapshot());
      throw error;
    } finally {
      await it.stop();
    }
  });
}
