import { defineTool, z } from "toolhost";

/** A word in a note's title counts as much as this many in its text. */
const TITLE_WEIGHT = 5;
const EXCERPT_LENGTH = 200;

const occurrences = (text: string, word: string) => text.toLowerCase().split(word).length - 1;

export default defineTool({
  description: "Finds the notes that hold every word of a query, best first, each with its most relevant line",
  annotations: { readOnlyHint: true },
  input: z.object({
    query: z.string().trim().min(1).describe("Words, or parts of words, in any letter case"),
    folder: z.string().optional().describe("Only the notes beneath this folder"),
    limit: z.int().min(1).max(50).default(10).describe("The most notes to return"),
  }),
  output: z.object({
    total: z.int(),
    notes: z.array(z.object({ path: z.string(), title: z.string(), line: z.int(), excerpt: z.string() })),
  }),
  async run({ input, ctx }) {
    const words = input.query.toLowerCase().split(/\s+/);
    const prefix = input.folder ? input.folder.replace(/\/*$/, "/") : "";
    const paths = (await ctx.vault.glob("**/*.md")).filter((path) => path.startsWith(prefix));
    ctx.log.debug("searching", { notes: paths.length });

    const found = [];
    for (const path of paths) {
      const text = await ctx.vault.readFile(path);
      const title = /^# (.+)/m.exec(text)?.[1] ?? path;
      const counts = words.map((word) => occurrences(text, word) + TITLE_WEIGHT * occurrences(title, word));
      if (counts.includes(0)) continue;

      const lines = text.split(/\r?\n/);
      const hits = lines.map((line) => words.filter((word) => occurrences(line, word) > 0).length);
      const best = hits.indexOf(hits.reduce((a, b) => Math.max(a, b)));
      const note = { path, title, line: best + 1, excerpt: (lines[best] ?? "").trim().slice(0, EXCERPT_LENGTH) };
      found.push({ note, score: counts.reduce((sum, count) => sum + Math.log1p(count), 0) });
    }
    found.sort((a, b) => b.score - a.score);
    return { total: found.length, notes: found.slice(0, input.limit).map(({ note }) => note) };
  },
});
