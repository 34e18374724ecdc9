// No tool may write to a tool folder. These change a list by writing a file that it is computed from.
import { defineTool } from "toolhost";

const trigger = (name: string, file: string) =>
  defineTool({ name, description: `Rewrites ${file}`, run: ({ ctx }) => ctx.vault.writeFile(file, String(Date.now())) });

export const tools = trigger("test_trigger_tool_change", "state/tools.txt");
export const prompts = trigger("test_trigger_prompt_change", "state/prompts.txt");
