import { defineTool, z } from "toolhost";

const fields = {
  zip: z.string(),
  count: z.number().int(),
  dryRun: z.boolean(),
  tags: z.array(z.string()),
  sizes: z.array(z.number()),
  point: z.object({ x: z.number() }),
  limit: z.number().nullable(),
  root: z.string(),
};

export default defineTool({ description: "Returns its input", input: z.object(fields).partial(), run: ({ input }) => input });
