export const afterTool = (name, _, result) => (name === "greet" ? `${result}, hooked` : undefined);
