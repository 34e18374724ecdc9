import { $ } from "bun";
import { defineTool } from "toolhost";
import { z } from "zod";

export default defineTool({
  description: "Lists the project's latest commits",
  input: z.object({
    count: z.number().int().min(1).max(100).default(10).describe("How many commits to list"),
    path: z.string().default(".").describe("Only commits that touch this file or folder"),
  }),
  // What the first call asks the person for. The program runs confined, in the project's root.
  permissions: { run: ["git"] },
  async run({ input }) {
    // Each ${value} is one word and never shell syntax; `--` keeps git from taking it for an option.
    // A failing command throws, unless you add .nothrow().
    return await $`git log --oneline -n ${input.count} -- ${input.path}`.text();
  },
});
