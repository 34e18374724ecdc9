import { defineTool, z } from "toolhost";

export default defineTool({
  description: "Counts the words in a text.",
  input: z.object({ text: z.string().describe("The text to count") }),
  run: ({ input }) => ({ words: input.text.match(/\S+/g)?.length ?? 0 }),
});
