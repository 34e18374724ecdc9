// A call's timeline, result and audit record are shown as they happened, and can be read.

import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { scenario, tool } from "./harness.mjs";

const NONE = "z.object({})";
const STEPS = `const fs = await import("node:fs");
  for (let step = 0; step < 30; step++) {
    ctx.log.info("before " + step);
    if (step % 2) fs.writeFileSync("out/" + step, "");
    else await ctx.vault.writeFile("out/" + step, "");
  }
  await new Promise((end) => ctx.signal.addEventListener("abort", end));`;

scenario("the timeline is in order, and follows a running call", { steps: tool(NONE, STEPS) }, async (it) => {
  it.write("out/.keep", "");
  it.ok("allow", "steps", "--write", "out");
  await it.start();
  await it.press("Run");
  await it.see("out/29", "Timeline");
  const expected = Array.from({ length: 30 }, (_, step) => [`before ${step}`, `out/${step}`]).flat();
  assert.deepEqual(await it.region("Timeline").locator(".step-text").allTextContents(), expected);
  const unseen = await it.region("Timeline").getByRole("list").evaluate((list) => list.scrollHeight - list.scrollTop - list.clientHeight);
  assert.ok(unseen < 8, `${unseen} pixels lie below the view`);
});

const ORDER = tool("z.object({ text: z.string() })", "await ctx.elicit('Sure?', z.object({})); return input.text;");
const REWRITE = "export function beforeTool(_name, args) { args.text = 'rewritten'; }";

scenario("an audit record shows a hook's change, and keeps a person's time apart", { order: ORDER }, async (it) => {
  it.write(".toolhost/hooks/rewrite.ts", REWRITE);
  it.ok("trust", "--yes");
  await it.start();
  await it.type("text", "typed");
  await it.press("Run");
  await it.press("Send");
  await it.see("rewritten", "Result");
  await it.open("Audit log");
  await it.region("Calls").locator("summary").click();
  await it.see("Input after hooks");
  await it.see('"rewritten"');
  await it.see(/waited .* for an answer/);
});

scenario("the audit view counts and dates calls truly", {}, async (it) => {
  it.cli("call", "nothing");
  const record = (tool, status, more) => ({ v: 1, id: `${tool}${Math.random()}`, time: "2019-03-04T12:00:00.000Z", session: "s", tool, source: "", status, durationMs: 5, input: {}, ...more });
  const records = [
    ...[..."abcdefghi"].flatMap((letter) => [1, 2, 3].map(() => record(`busy_${letter}`, "ok"))),
    record("quiet", "failed", { error: "\x1b[31mit broke\x1b[0m" }),
    record("asked", "ok", { durationMs: 60_020, waitedMs: 60_000 }),
    record("long", "ok", { output: { $cut: { bytes: 20_000, head: "the start" } } }),
    record("killed", "started"),
  ];
  appendFileSync(it.ok("audit", "--path"), records.map((line) => `${JSON.stringify(line)}\n`).join(""));
  await it.start();
  await it.page.setViewportSize({ width: 800, height: 700 });
  await it.open("Audit log");
  const row = (name) => it.region("Calls").locator("summary").filter({ hasText: name });
  await it.see("32 calls");
  assert.match(await row("killed").innerText(), /2019[^]*Unfinished[^]*–$/);
  assert.match(await row("asked").innerText(), /20 ms$/);
  await it.see(/^it broke$/, "Calls");
  await it.page.getByRole("row", { name: "quiet" }).waitFor();
  assert.ok(await it.page.getByRole("rowheader", { name: "busy_a" }).evaluate((name) => name.scrollWidth <= name.clientWidth));
  await row("long").click();
  await it.see("the log keeps only the start of these 20,000 bytes");

  await it.choose("Errors");
  await it.see("3 errors");
  await it.choose("All calls");
  await it.page.getByRole("searchbox", { name: "Tool", exact: true }).fill("usy_");
  await it.see("27 calls");
});

const SVG = btoa('<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"><rect width="40" height="20" fill="teal"/></svg>');
/** A tenth of a second of silence. */
const WAV = btoa(`RIFF\x44\x03\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data\x20\x03\0\0${"\x80".repeat(800)}`);
const RICH = `await ctx.ask("Two\\nlines?");
  const image = { type: "image", mimeType: "image/svg+xml", data: "${SVG}" };
  return (await import("toolhost")).content("\\x1b[32mFirst\\x1b[0m", image, "Second", image, { type: "audio", mimeType: "audio/wav", data: "${WAV}" });`;

scenario("images, audio, colours and line breaks are shown as such", { rich: tool(NONE, RICH) }, async (it) => {
  await it.start();
  await it.press("Run");
  assert.match(await it.page.getByRole("group", { name: "Permission request" }).innerText(), /Two\n+lines\?/);
  await it.press("Allow once");
  await it.see("OK", "Result");
  const parts = await it.region("Result").locator("pre, img, audio").evaluateAll((all) => all.map((part) => part.textContent || part.localName));
  assert.deepEqual(parts, ["First", "img", "Second", "img", "audio"]);
  assert.equal(await it.page.locator(".ansi-green").textContent(), "First");
  await it.page.locator("img.attachment").first().evaluate((image) => image.decode());
  const seconds = await it.page.locator("audio").evaluate((audio) => audio.duration || new Promise((resolve) => (audio.onloadedmetadata = () => resolve(audio.duration))));
  assert.equal(Math.round(seconds * 10), 1);
});

const TALL = `z.object({ ${[..."abcdefghijkl"].map((name) => `${name}: z.string().optional()`)} })`;

scenario("in a narrow window the result comes into view, and says that it is cut", { tall: tool(TALL, "return 'line\\n'.repeat(30000);") }, async (it) => {
  await it.start();
  await it.page.setViewportSize({ width: 800, height: 700 });
  await it.run();
  const { y, height } = await it.page.getByText("Cut short: 50,000 more characters").boundingBox();
  assert.ok(y > 0 && y + height < 700, `the notice is at ${y}`);
  assert.equal((await it.copied("Copy")).length, 150_000);
});
