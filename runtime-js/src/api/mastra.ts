// What `@mastra/core/tools` gives where it is not installed.

export const createTool = <Definition>(definition: Definition): Definition => definition;
