// Calls the default tool of a file as opencode does: `bun call.ts FILE`.

import process from "node:process";

const { default: tool } = await import(process.argv[2]!);
console.log(await tool.execute({}, { directory: process.cwd() }));
