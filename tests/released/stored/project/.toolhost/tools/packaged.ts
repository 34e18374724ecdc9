import leaf from "leaf"; export default { description: 'A tool', args: {}, execute: async () => leaf };
