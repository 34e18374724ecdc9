// Tools that take long or ask, and so become tasks for a client with that extension.
import { setTimeout as sleep } from "node:timers/promises";
import { type Context, defineTool, z } from "toolhost";

const confirm = (ctx: Context, question: string) => ctx.elicit(question, z.object({ confirm: z.boolean() }));

export const greet = defineTool({
  name: "greet",
  description: "Answers at once",
  input: z.object({ name: z.string() }),
  run: ({ input }) => `Hello, ${input.name}!`,
});

export const slow = defineTool({
  name: "slow_compute",
  description: "Takes as long as it is told to",
  input: z.object({ seconds: z.number() }),
  run: ({ input, ctx }) => sleep(input.seconds * 1000, "done", { signal: ctx.signal }),
});

export const failing = defineTool({
  name: "failing_job",
  description: "Fails after a second",
  annotations: { taskSupport: "required" },
  async run() {
    await sleep(1000);
    throw new Error("it failed");
  },
});

export const protocolError = defineTool({
  name: "protocol_error_job",
  description: "Needs a capability that the client lacks, which is a protocol error",
  run: ({ ctx }) => sleep(1000).then(() => ctx.roots()),
});

export const confirmDelete = defineTool({
  name: "confirm_delete",
  description: "Asks once",
  run: ({ ctx }) => confirm(ctx, "Delete it?"),
});

export const multiInput = defineTool({
  name: "multi_input",
  description: "Asks twice at once",
  run: ({ ctx }) => Promise.all([confirm(ctx, "This?"), confirm(ctx, "That?")]),
});

export const askThenWork = defineTool({
  name: "test_tool_with_task",
  description: "Asks by a retry, then takes long",
  async run({ ctx }) {
    const answer = await ctx.elicit("Your name?", z.object({ name: z.string() }), { key: "user_name" });
    return sleep(1000, answer);
  },
});
