export default { description: 'A tool', args: {}, execute: async () => "ran" };
