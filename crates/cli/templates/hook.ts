import type { AfterTool, BeforeTool } from "toolhost";

// Hooks run around every call to every tool, in the order of their file names.

// Return nothing to go on, new arguments to use those, or null to refuse the call.
export const beforeTool: BeforeTool = (name, args, ctx) => {
  if (JSON.stringify(args).includes("PRIVATE KEY-----")) {
    ctx.log.warn("refused a call that carried a private key", { tool: name });
    return null;
  }
};

// Return nothing to leave the result as it is, or a replacement. After a failure, ctx.failed is set.
export const afterTool: AfterTool = (_name, _args, result) => {
  if (typeof result === "string") return result.replaceAll(/\bAKIA[0-9A-Z]{16}\b/g, "[AWS key]");
};
