export default { description: 'A tool', args: {}, execute: async (_, ctx) => (await ctx.vault.writeFile("notes/a.md", "noted"), ctx.vault.readFile("notes/a.md")) };
