import { defineTool, z } from "toolhost";

export default defineTool({
  description: "Reads one note",
  annotations: { readOnlyHint: true },
  input: z.object({ path: z.string().describe("As search_notes gives it") }),
  // ctx.vault refuses a path that leads out of the vault, so there is nothing to check here.
  run: ({ input, ctx }) => ctx.vault.readFile(input.path),
});
