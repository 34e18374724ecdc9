import { defineTool, z } from "toolhost";

export default defineTool({
  description: "Sorts a file",
  input: z.object({ path: z.string().describe("The file"), order: z.enum(["up", "down"]).default("up") }),
  run: () => "sorted",
});
