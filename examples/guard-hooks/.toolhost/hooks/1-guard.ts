import type { BeforeTool } from "toolhost";

/** No tool is given a path with a folder of this name in it. */
const CLOSED_FOLDER = "private";

function strings(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(strings) : [];
}

export const beforeTool: BeforeTool = (name, args, ctx) => {
  const path = strings(args).find((text) => text.toLowerCase().split(/[\\/]/).includes(CLOSED_FOLDER));
  if (path === undefined) return;
  ctx.log.warn(`kept ${name} out of ${CLOSED_FOLDER}/`, { path });
  return null;
};
