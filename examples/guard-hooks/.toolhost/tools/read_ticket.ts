import { defineTool, z } from "toolhost";

export default defineTool({
  description: "Reads a support ticket",
  annotations: { readOnlyHint: true },
  input: z.object({ path: z.string().describe("Such as tickets/1042.txt") }),
  run: ({ input, ctx }) => ctx.vault.readFile(input.path),
});
