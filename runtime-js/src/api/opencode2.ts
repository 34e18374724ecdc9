// What `import ... from "@opencode/plugin"` gives. The types are in `types/opencode2.d.ts`.

export const Plugin = { define: <Definition>(plugin: Definition): Definition => plugin };
