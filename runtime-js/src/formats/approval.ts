// The settings with which other frameworks' tools require a person to approve a call.

import { type Call, ToolhostContext } from "../context.ts";
import { encodeResult } from "../results.ts";
import { isObject } from "../schemas.ts";

/** `always` is a rule that the host applies. The others depend on the call, so they are worked out here. */
export type Approval = "always" | { approvedIn: Set<string> } | ((input: unknown, call: Call) => unknown);

/** What eve's helpers mean, by the function that they returned. */
export const fixedPolicies = new WeakMap<object, "always" | "once" | "never">();

/**
 * Reads an approval setting. `argumentsOf` gives the arguments for a setting that is a function. An unknown setting
 * means always ask.
 */
export function readApproval(setting: unknown, argumentsOf: (input: unknown, call: Call) => unknown[]): Approval | undefined {
  if (typeof setting !== "function") return setting ? "always" : undefined;
  const fixed = fixedPolicies.get(setting);
  if (fixed === undefined) return (input, call) => setting(...argumentsOf(input, call));
  return fixed === "once" ? { approvedIn: new Set() } : fixed === "always" ? fixed : undefined;
}

/** Throws unless the call may go on. */
export async function approve(approval: Approval | undefined, name: string, input: unknown, call: Call): Promise<void> {
  if (approval === undefined || approval === "always") return;
  const ask = (): Promise<void> => new ToolhostContext(call).ask(`Run ${name} with ${encodeResult(input)}?`);
  if (typeof approval !== "function") {
    if (!approval.approvedIn.has(call.session.id)) await ask();
    approval.approvedIn.add(call.session.id);
    return;
  }
  const answer = await approval(input, call);
  const { type, reason } = isObject(answer) ? answer : { type: answer, reason: undefined };
  if (type === "denied") throw `its approval policy denied the call${reason ? `: ${String(reason)}` : ""}`;
  if (answer && type !== "approved" && type !== "not-applicable") await ask();
}
