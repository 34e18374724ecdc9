import { defineTool, z } from "toolhost";

export default defineTool({
  description: "Saves an order",
  input: z.object({
    item: z.string(),
    count: z.int().default(1),
    size: z.enum(["small", "large"]).optional(),
    isGift: z.boolean().optional(),
    tags: z.array(z.string()).optional(),
    address: z.object({ town: z.string() }),
  }),
  async run({ input, ctx }) {
    ctx.log.info("about to save");
    await ctx.vault.writeFile("order.json", JSON.stringify(input));
    return { saved: input.item };
  },
});
