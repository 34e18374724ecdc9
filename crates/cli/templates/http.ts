import { defineTool } from "toolhost";
import { z } from "zod";

const Repository = z.object({ description: z.string().nullable(), stargazers_count: z.number() });

export default defineTool({
  description: "Looks up a public GitHub repository",
  input: z.object({
    owner: z.string().describe("The user or organisation"),
    repo: z.string().describe("The repository's name"),
  }),
  // The result is checked against this schema, and clients get it as structured content.
  output: z.object({ description: z.string().nullable(), stars: z.number() }),
  // What the first call asks the person for. No other host can be reached without asking again.
  permissions: { net: ["api.github.com"] },
  async run({ input, ctx }) {
    const path = [input.owner, input.repo].map(encodeURIComponent).join("/");
    // ctx.fetch retries passing failures, and stops when the call is cancelled.
    const response = await ctx.fetch(`https://api.github.com/repos/${path}`, {
      // For an API that needs a token, run `toolhost secrets set github.token` and add:
      //   authorization: `Bearer ${await ctx.secrets.get("github.token")}`
      headers: { accept: "application/json", "user-agent": "toolhost" },
    });
    if (!response.ok) throw new Error(`GitHub answered ${response.status} for ${path}`);
    const repository = Repository.parse(await response.json());
    return { description: repository.description, stars: repository.stargazers_count };
  },
});
