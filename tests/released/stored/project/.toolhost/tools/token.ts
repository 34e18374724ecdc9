export default { description: 'A tool', args: {}, execute: async (_, ctx) => (await ctx.secrets.get("api.token")) === "tok_0123456789abcdef" };
