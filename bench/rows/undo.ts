// What it costs to save files before they change.
import { truncateSync } from "node:fs";
import { join } from "node:path";
import { Contender, type Name } from "../contenders.ts";
import { type Files, toolFile } from "../files.ts";
import type { Row, Sample } from "../row.ts";
import { Client } from "../stdio.ts";

const FILES = 1000;
/** Undo saves nothing in a folder that holds this file. */
const CACHE_TAG = { "notes/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n" };

/** Times the second call of a tool that runs `body` with `node:fs`, and may write `notes`. */
function timeWriter(contender: Contender, body: string): Sample {
  contender.write(toolFile("change", { imports: `import fs from "node:fs";`, body: `${body}\n    return "done";` }));
  contender.setUp("allow", "change", "--write", "notes");
  return () =>
    Client.session(contender, (client) => {
      const time = () => client.timeCalls("change", {}, "done", 1);
      time();
      return time();
    });
}

function timeRewrites(name: Name, extra: Files = {}): Sample {
  const notes = Array.from({ length: FILES }, (_, index) => [`notes/${index}.md`, "A first draft.\n"]);
  const body = `const stamp = crypto.randomUUID();
    for (let index = 0; index < ${FILES}; index++) fs.writeFileSync(\`notes/\${index}.md\`, \`\${index} \${stamp}\\n\`.repeat(20));`;
  return timeWriter(new Contender(name, { ...Object.fromEntries(notes), ...extra }), body);
}

export const UNDO: Row[] = [
  {
    name: "rewrite",
    title: "Rewriting 1,000 small files",
    unit: "ms",
    rounds: 7,
    prepare: (name) => timeRewrites(name),
  },
  {
    name: "rewrite-undo",
    title: "The same, against a folder that undo does not save",
    unit: "x",
    rounds: 7,
    limit: 1.5,
    prepare(name) {
      if (name !== "toolhost") return undefined;
      const [saved, unsaved] = [timeRewrites(name), timeRewrites(name, CACHE_TAG)];
      return async () => (await saved()) / (await unsaved());
    },
  },
  {
    name: "append",
    title: "Appending a line to a 1 GB file",
    unit: "ms",
    rounds: 7,
    limit: 5,
    prepare(name) {
      const contender = new Contender(name, { "notes/log": "" });
      truncateSync(join(contender.root, "notes/log"), 2 ** 30);
      return timeWriter(contender, `fs.appendFileSync("notes/log", "One more line\\n");`);
    },
  },
];
