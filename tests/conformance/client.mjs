// toolhost as the client of one authorization scenario: it calls the server's tool, and signs in whenever it is told to.
// Usage: client.mjs TOOLHOST_BINARY SERVER_URL
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const MAX_LOGINS = 3;
const [binary, url] = process.argv.slice(2);
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const home = mkdtempSync(join(tmpdir(), "toolhost-client-"));
process.on("exit", () => rmSync(home, { recursive: true }));

const oauth = { clientId: context.client_id, clientSecret: context.client_secret, clientMetadataUrl: "https://conformance-test.local/client-metadata.json" };
mkdirSync(join(home, ".config/toolhost"), { recursive: true });
writeFileSync(join(home, ".config/toolhost/config.json"), JSON.stringify({ servers: { suite: { url, oauth } } }));

const env = { HOME: home, PATH: process.env.PATH, BROWSER: fileURLToPath(new URL("../mount/browser.mjs", import.meta.url)) };
const toolhost = (...args) => spawnSync(binary, args, { cwd: home, env, encoding: "utf8" });

for (let logins = 0; ; logins++) {
  const called = toolhost("call", "suite_test-tool");
  if (called.status === 0) break;
  const next = logins < MAX_LOGINS && called.stderr.includes("toolhost login") ? toolhost("login", "suite") : called;
  if (next.status !== 0) throw new Error(next.stderr);
}
