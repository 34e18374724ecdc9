import { defineTool, z } from "toolhost";

export default defineTool({
  description: "Breaks its own output schema",
  output: z.object({ count: z.number() }),
  run: () => ({ count: "many" }) as never,
});
