// Two tools, `issues_list` and `issues_create`. Neither knows the tracker's address or token: see ../config.json.

import { type Context, defineTool, z } from "toolhost";

const ISSUES = "https://issues.example/issues";

/** The little that we use of what the tracker sends. */
const Issue = z.object({
  number: z.int(),
  title: z.string(),
  state: z.string(),
  html_url: z.string(),
  labels: z.array(z.object({ name: z.string() })),
  pull_request: z.unknown().optional(),
});

function brief({ number, title, state, labels, html_url }: z.infer<typeof Issue>) {
  return { number, title, state, labels: labels.map(({ name }) => name), url: html_url };
}

async function request(ctx: Context, url: string, init?: RequestInit): Promise<Response> {
  const response = await ctx.fetch(url, init);
  if (!response.ok) throw new Error(`the tracker answered ${response.status}: ${(await response.text()).slice(0, 300)}`);
  return response;
}

export const list = defineTool({
  description: "Lists the project's issues, newest first",
  annotations: { readOnlyHint: true },
  input: z.object({
    state: z.enum(["open", "closed", "all"]).default("open").describe("Only issues in this state"),
    labels: z.array(z.string()).default([]).describe("Only issues that have all of these"),
    page: z.int().min(1).default(1).describe("Ask for the next one while hasMore is true"),
  }),
  async run({ input, ctx }) {
    const query = new URLSearchParams({ state: input.state, page: String(input.page) });
    if (input.labels.length > 0) query.set("labels", input.labels.join(","));
    const response = await request(ctx, `${ISSUES}?${query}`);
    // The tracker counts pull requests as issues.
    const issues = z.array(Issue).parse(await response.json()).filter((issue) => !issue.pull_request);
    return { issues: issues.map(brief), hasMore: response.headers.get("link")?.includes('rel="next"') ?? false };
  },
});

export const create = defineTool({
  description: "Files a new issue",
  input: z.object({
    title: z.string().min(1).describe("One line"),
    body: z.string().default("").describe("Markdown"),
    labels: z.array(z.string()).default([]).describe("Names of the tracker's labels"),
  }),
  async run({ input, ctx }) {
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(input) };
    return brief(Issue.parse(await (await request(ctx, ISSUES, init)).json()));
  },
});
