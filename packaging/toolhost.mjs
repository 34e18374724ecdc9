#!/usr/bin/env node
// The npm package's command. It runs the binary from the package that npm chose for this platform.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";

const name = `toolhost-${process.platform}-${process.arch}`;

/** @returns {string} */
function findBinary() {
  try {
    return createRequire(import.meta.url).resolve(`${name}/bin/toolhost`);
  } catch {
    console.error(`error: the package ${name} is not installed.`);
    console.error("toolhost runs on macOS and on Linux with glibc. There, install it again without --omit=optional.");
    process.exit(1);
  }
}

const child = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" });
for (const signal of ["SIGTERM", "SIGHUP", "SIGINT"]) {
  // A terminal sends Ctrl-C to both processes, and a second one would cut toolhost's shutdown short.
  process.on(signal, () => (signal === "SIGINT" && process.stdin.isTTY) || child.kill(signal));
}
child.on("error", (error) => {
  console.error(`error: ${error.message}`);
  process.exit(1);
});
child.on("exit", (code, signal) => {
  if (signal === null) process.exit(code);
  process.removeAllListeners(signal).kill(process.pid, signal);
});
