import { defineTool, z } from "toolhost";

export default defineTool({
  description: "Greets the world",
  input: z.object({}),
  run: () => "Hello",
});
