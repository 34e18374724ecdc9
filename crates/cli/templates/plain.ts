import { defineTool } from "toolhost";
import { z } from "zod";

// The file's name is the tool's name. Each save takes effect at once, in every client.
export default defineTool({
  // The model reads this to decide when to call the tool.
  description: "Greets someone by name",
  // Arguments are checked against this schema, which also gives `input` its type.
  input: z.object({
    name: z.string().describe("Who to greet"),
    excited: z.boolean().default(false).describe("Whether to end with an exclamation mark"),
  }),
  // `ctx` also has vault, fetch, secrets and progress. Return a string, or anything that JSON can hold.
  async run({ input, ctx }) {
    ctx.log.debug("greeting", { name: input.name });
    return `Hello, ${input.name}${input.excited ? "!" : "."}`;
  },
});
