import { defineTool, z } from "toolhost";

const MARKUP = "<img src=x><b>bold</b>";

export const markup = defineTool({
  description: MARKUP,
  input: z.object({ [MARKUP]: z.string().optional().describe(MARKUP) }),
  run({ ctx }) {
    ctx.log.info(MARKUP);
    return `${MARKUP}\u202e`;
  },
});

export const form = defineTool({
  description: "Asks for a colour",
  run: async ({ ctx }) => `Chose ${(await ctx.elicit("Which colour?", z.object({ colour: z.string() }))).content?.colour}`,
});

export const endless = defineTool({
  description: "Runs until it is cancelled",
  run({ ctx }) {
    ctx.progress(1, 2, "Halfway");
    return new Promise((resolve) => ctx.signal.addEventListener("abort", resolve));
  },
});
