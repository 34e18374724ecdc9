// Tools that need something from the client. The same code serves both protocol eras.
import { type Context, defineTool, z } from "toolhost";

const asking = (name: string, ask: (ctx: Context) => Promise<unknown>) =>
  defineTool({ name, description: "Asks the client, and returns its answer", run: async ({ ctx }) => JSON.stringify(await ask(ctx)) });

const askName = (ctx: Context, key = "user_name") => ctx.elicit("Your name?", z.object({ name: z.string() }), { key });
const confirm = (ctx: Context) => ctx.elicit("Go on?", z.object({ ok: z.boolean() }));

export const sampling = defineTool({
  name: "test_sampling",
  description: "Asks the client's model",
  input: z.object({ prompt: z.string() }),
  run: ({ input, ctx }) => ctx.sample(input.prompt),
});

export const elicitation = defineTool({
  name: "test_elicitation",
  description: "Asks the person",
  input: z.object({ message: z.string() }),
  run: ({ input, ctx }) => ctx.elicit(input.message, z.object({ username: z.string(), email: z.string() })),
});

export const defaults = asking("test_elicitation_sep1034_defaults", (ctx) =>
  ctx.elicit(
    "Check these",
    z.object({
      name: z.string().default("John Doe"),
      age: z.int().default(30),
      score: z.number().default(95.5),
      status: z.enum(["active", "inactive", "pending"]).default("active"),
      verified: z.boolean().default(true),
    }),
  ),
);

const options = ["option1", "option2", "option3"];
const titled = ["value1", "value2", "value3"].map((value) => ({ const: value, title: value.toUpperCase() }));

export const enums = asking("test_elicitation_sep1330_enums", (ctx) =>
  ctx.elicit("Choose", {
    type: "object",
    properties: {
      untitledSingle: { type: "string", enum: options },
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { type: "string", enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
      untitledMulti: { type: "array", items: { type: "string", enum: options } },
      titledMulti: { type: "array", items: { anyOf: titled } },
    },
  }),
);

export const missing = asking("test_missing_capability", (ctx) => ctx.sample("Hello"));
export const streaming = asking("test_streaming_elicitation", askName);
export const name = asking("test_input_required_result_elicitation", askName);
export const sample = asking("test_input_required_result_sampling", (ctx) => ctx.sample("Hello"));
export const roots = asking("test_input_required_result_list_roots", (ctx) => ctx.roots());
export const state = asking("test_input_required_result_request_state", async (ctx) => [await confirm(ctx), "state-ok"]);
export const tampered = asking("test_input_required_result_tampered_state", confirm);

export const together = asking("test_input_required_result_multiple_inputs", (ctx) =>
  Promise.all([askName(ctx), ctx.sample("Hello"), ctx.roots()]),
);

export const inTurn = asking("test_input_required_result_multi_round", async (ctx) => [
  await askName(ctx, "step1"),
  await ctx.elicit("Your colour?", z.object({ color: z.string() }), { key: "step2" }),
]);

export const whatever = asking("test_input_required_result_capabilities", (ctx) =>
  Promise.allSettled([askName(ctx), ctx.sample("Hello")]),
);
