// The Problems and Grants views are accurate, and agree with `toolhost list`, `check` and `permissions`.

import assert from "node:assert/strict";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { scenario, tool } from "./harness.mjs";

const ECHO = tool("z.object({})", "return 'ran';");
const HOOK = ".toolhost/hooks/guard.ts";
const GUARD = "export function beforeTool() {}";

/** The page lists the same files, in the same order, as `toolhost check`. */
async function showsWhatCheckFinds(it, ...sources) {
  await it.open("Problems");
  for (const source of sources) await it.page.getByRole("region", { name: source }).waitFor();
  const { diagnostics } = JSON.parse(it.cli("check", "--no-types", "--json").stdout);
  const found = diagnostics.filter(({ code }) => ["load", "audit", "trust", "unused"].includes(code)).map(({ source }) => source);
  assert.deepEqual(await it.page.getByRole("region").getByRole("heading").allTextContents(), found);
}

async function everyCallIsRefused(it, cause) {
  await it.see(new RegExp(`Every call is refused.*${cause}`));
  assert.match(it.cli("list").stderr, new RegExp(`every call is refused.*${cause}`));
  assert.match(it.ok("permissions"), /echo: refused/);
  assert.match(it.cli("call", "echo").stderr, new RegExp(cause));
}

scenario("Problems names each file, and says when calls are refused", { echo: ECHO, idle: ECHO.replace("export default", "") }, async (it) => {
  await it.start();
  await showsWhatCheckFinds(it, "idle.ts");
  await it.see("it exports no tool");
  it.remove(".toolhost/tools/idle.ts");
  await it.see("Everything loads");

  it.write(HOOK, GUARD);
  await showsWhatCheckFinds(it, HOOK);
  await everyCallIsRefused(it, "waits for trust");
  it.ok("trust", "--yes");
  await it.see("Everything loads");
  it.write(HOOK, `${GUARD} }`);
  await showsWhatCheckFinds(it, HOOK);
  await everyCallIsRefused(it, "did not load");
  it.remove(HOOK);

  it.write(".toolhost/config.json", "{ nonsense");
  await showsWhatCheckFinds(it, "config.json");
  await everyCallIsRefused(it, "config.json");
  it.remove(".toolhost/config.json");
  await it.see("Everything loads");

  const log = it.ok("audit", "--path");
  rmSync(log);
  mkdirSync(log);
  await showsWhatCheckFinds(it, "audit.jsonl");
  await everyCallIsRefused(it, "audit log");
  await it.openTool("echo");
  await it.see("Every call is refused");
});

scenario("a file that is broken at the start is listed, with its fault", { echo: ECHO, broken: `${ECHO} }` }, async (it) => {
  await it.start();
  await it.open("broken");
  await it.see("syntax error");
  await it.page.getByRole("link", { name: "See Problems" }).click();
  await it.see("Did not load");
  assert.equal(await it.page.getByText("The last good version").count(), 0);
  it.saveTool("echo", `${ECHO} }`);
  await it.see("The last good version is serving", ".toolhost/tools/echo.ts");
});

const revoke = async (it, source, text) => {
  const row = it.page.getByRole("region", { name: source }).getByRole("button", { name: `Revoke ${text}`, exact: true });
  await row.first().click();
  return row;
};

scenario("revoking takes back one answer, and says what still allows the same", { echo: ECHO, other: ECHO, hidden: ECHO }, async (it) => {
  it.ok("allow", "*", "--net", "example.com");
  it.ok("allow", "echo", "--net", "example.com", "--write", "out/a.txt", "--write", "logs/b.txt");
  it.ok("allow", "echo", "--write", "out", "--write", "logs");
  it.ok("deny", "hidden");
  const held = () => JSON.parse(it.ok("permissions", "echo", "--json"))[0].grants.map(({ may }) => may.replace(`${it.root}/`, ""));
  await it.start();
  await it.open("Grants");

  await revoke(it, "echo.ts", `write ${it.root}/out/a.txt`);
  await it.see(/it may still write .*out \(you allowed it\)/);
  await revoke(it, "echo.ts", "call echo");
  await it.see("echo is still allowed (you allowed '*')");
  assert.equal(await it.page.getByText("Revoked").count(), 0);
  await revoke(it, "echo.ts", `write ${it.root}/logs`);
  await it.see("Revoked");
  assert.deepEqual(held().filter((may) => may.startsWith("write")), ["write logs/b.txt", "write out"]);

  const row = await revoke(it, "other.ts", "call other");
  await it.press("Revoke");
  await row.waitFor({ state: "detached" });
  const permissions = JSON.parse(it.ok("list", "--json")).tools.map(({ name, permission }) => `${name} ${permission}`);
  assert.deepEqual(permissions, ["echo ask", "hidden deny", "other ask"]);
  assert.equal(held().filter((may) => may.includes("example.com")).length, 2);
});

const ASKS = `export default { description: "Asks", args: {}, async execute(_args, context) {
  await context.ask({ permission: "deploy", patterns: ["staging"], always: ["staging"], metadata: {} });
  return "deployed";
} };`;
const MATH = "export const add = { description: 'Adds', args: {}, execute: () => 'sum' };";

scenario("Grants shows every stored answer, and each can be taken back", { asks: ASKS, gone: ECHO, math: MATH }, async (it) => {
  it.write(HOOK, GUARD);
  it.ok("deny", "guard");
  it.ok("deny", "math");
  it.ok("allow", "gone", "--env", "EDITOR_THEME");
  it.ok("deny", "asks", "--read", ".env");
  it.remove(".toolhost/tools/gone.ts");
  await it.start();
  await it.press("Run");
  await it.press("Always allow for this tool");
  await it.see("deployed", "Result");

  await it.open("Grants");
  await it.see("Deleted", ".toolhost/tools/gone.ts");
  const listed = it.ok("permissions");
  for (const text of ["yes to its question `deploy` for staging", "switched off", "call gone", "EDITOR_THEME", "may not read"]) {
    await it.see(text);
    assert.ok(listed.includes(text), `${text} in ${listed}`);
  }
  const buttons = it.page.getByRole("button", { name: /^Revoke / });
  for (let left = await buttons.count(); left > 0; left--) {
    await buttons.last().click();
    await buttons.nth(left - 1).waitFor({ state: "detached" });
  }
  await it.see("Nothing has been granted");
  assert.doesNotMatch(it.ok("permissions"), /you (allowed|denied|answered|chose)/);
});

scenario("a damaged store is not an empty one", { echo: ECHO }, async (it) => {
  it.ok("allow", "echo");
  await it.start();
  await it.open("Grants");
  await it.see("call echo");
  const store = `${process.env.HOME}/.local/share/toolhost/grants.json`;
  try {
    writeFileSync(store, "{ nonsense");
    await it.see("Your answers cannot be shown");
    assert.ok(!(await it.page.getByText("Nothing has been granted").isVisible()));
    assert.match(it.cli("permissions").stderr, /your answers are not shown.*damaged/);
  } finally {
    rmSync(store);
  }
});

const READS_AT_LOAD = `import { readFileSync } from "node:fs";\nconst text = readFileSync(".env", "utf8");\n${tool("z.object({})", "return text.length;")}`;

scenario("a tool asks again for a file that it reads at load, once that is revoked", { reads: READS_AT_LOAD }, async (it) => {
  it.write(".env", "A=1");
  it.ok("allow", "reads", "--read", ".env");
  await it.start();
  assert.equal(await it.run(), "3");
  await it.open("Grants");
  await revoke(it, "reads.ts", `read ${it.root}/.env`);
  await it.see("Revoked");
  await it.openTool("reads");
  await it.press("Run");
  await it.button("Always allow for this tool").waitFor();
  assert.equal(await it.page.getByText("Calls run the version before it").count(), 0);
  await it.press("Always allow for this tool");
  await it.see(/^3$/, "Result");
});
