import { $ } from "bun";
import { defineTool, z } from "toolhost";

export default defineTool({
  description: "Describes the columns of a CSV file: the range and averages of numbers, and the commonest of other values",
  annotations: { readOnlyHint: true },
  permissions: { run: ["python3"] },
  input: z.object({
    file: z.string().describe("A CSV file in the project, with a header row"),
    columns: z.array(z.string()).default([]).describe("All of them if empty"),
  }),
  async run({ input }) {
    // With `=` and `--`, a value that starts with a dash is still only a value.
    const options = input.columns.map((name) => `--column=${name}`);
    const script = await $`python3 scripts/column_stats.py ${options} -- ${input.file}`.quiet().nothrow();
    if (script.exitCode !== 0) throw new Error(script.stderr.toString().trim());
    return script.json();
  },
});
