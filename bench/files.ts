// The tool files that every contender runs.

/** Files by their path in the project. */
export type Files = Record<string, string>;

interface Tool {
  imports?: string;
  args?: string;
  body: string;
}

export function toolFile(name: string, { imports = "", args = "", body }: Tool): Files {
  const source = `import { tool } from "@opencode-ai/plugin";
${imports}
export default tool({
  description: "The ${name} tool of the benchmark",
  args: { ${args} },
  async execute(args): Promise<string> {
    ${body}
  },
});
`;
  return { [`.opencode/tools/${name}.ts`]: source };
}

/** `tool_N` counts words, and puts `label` in its answer so that a reply shows which code produced it. */
export function wordCounter(index: number, label = String(index), keepsCount = false): Files {
  return toolFile(`tool_${index}`, {
    imports: keepsCount ? "let calls = 0;" : "",
    args: `
    text: tool.schema.string().describe("The text whose words tool ${index} counts"),
    minLength: tool.schema.number().int().min(1).default(1).describe("Shorter words are ignored"),
    unit: tool.schema.enum(["words", "terms"]).optional(),
  `,
    body: `${keepsCount ? "calls++;" : ""}
    const words: string[] = args.text.split(" ").filter((word) => word.length >= args.minLength);
    return \`${label}: \${words.length} \${args.unit ?? "words"}\`;`,
  });
}

export const INPUT = { text: "the quick brown fox" };
export const answer = (label: number | string) => `${label}: 4 words`;

/** `count` files: one that reads a file, one that measures its argument, and word counters. */
export function standardFiles(count = 50): Files {
  return Object.assign(
    { "note.txt": "a note" },
    toolFile("read_note", {
      imports: `import { readFileSync } from "node:fs";`,
      args: "path: tool.schema.string()",
      body: `return readFileSync(args.path, "utf8");`,
    }),
    toolFile("measure", { args: "text: tool.schema.string()", body: "return String(args.text.length);" }),
    ...Array.from({ length: count - 2 }, (_, index) => wordCounter(index)),
  );
}

/** 50 word counters that each keep a count of their calls in a top-level `let`. */
export function statefulFiles(): Files {
  return Object.assign({}, ...Array.from({ length: 50 }, (_, index) => wordCounter(index, String(index), true)));
}
