// The replacement for `@mastra/core/tools`, used when it is not installed.

export const createTool = <Definition>(definition: Definition): Definition => definition;
