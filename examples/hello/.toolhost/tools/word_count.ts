import { defineTool } from "toolhost";
import { z } from "zod";

export default defineTool({
  description: "Counts the words in a note",
  input: z.object({ path: z.string().describe("The note, relative to the project") }),
  output: z.object({ words: z.number() }),
  async run({ input, ctx }) {
    const text = await ctx.vault.readFile(input.path);
    return { words: text.match(/\S+/g)?.length ?? 0 };
  },
});
