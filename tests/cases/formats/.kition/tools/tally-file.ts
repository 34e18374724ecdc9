import { defineTool } from "@kition/tools";
import { z } from "zod";

export default defineTool({
  name: "tally",
  title: "Tally",
  description: "Counts the parts of a text",
  input: z.object({ text: z.string().min(1), separator: z.string().default(" "), label: z.string().trim().optional() }),
  output: z.object({ parts: z.number(), label: z.string().optional() }),
  async run({ input, ctx }) {
    const parts = input.text.split(input.separator).length;
    ctx.log.debug("splitting");
    ctx.log.info("tallied", { parts });
    return { parts, label: input.label };
  },
});
