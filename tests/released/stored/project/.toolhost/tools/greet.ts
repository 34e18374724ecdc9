export default { description: 'A tool', args: {}, execute: async (_, ctx) => "hello" };
