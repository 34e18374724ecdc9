// The replacement for `eve/tools`, `eve/tools/approval` and `eve/context`.

import { eveResolvers, eveTools } from "../formats/agents.ts";
import { fixedPolicies } from "../formats/approval.ts";
import { currentCall } from "../running.ts";

export function defineTool<Definition extends object>(definition: Definition): Definition {
  eveTools.add(definition);
  return definition;
}

export function defineDynamic<Definition extends object>(definition: Definition): Definition {
  eveResolvers.add(definition);
  return definition;
}

/** Does nothing. In eve it disables a built-in tool, and toolhost has none of those. */
export const disableTool = (): object => ({});

/** Returns a callable policy, because a tool's own policy may call it. */
function policy(kind: "always" | "once" | "never"): () => string {
  const decide = (): string => (kind === "never" ? "not-applicable" : "user-approval");
  fixedPolicies.set(decide, kind);
  return decide;
}

export const always = (): unknown => policy("always");
export const once = (): unknown => policy("once");
export const never = (): unknown => policy("never");
/** eve lets a model decide, and asks if it cannot. toolhost has no model, so it always asks. */
export const auto = always;
/** eve asks only in turns that other people steered. toolhost has no such turns. */
export const steered = never;

export const toolOutput = {
  text: (value: string) => ({ type: "text", value }),
  errorText: (value: string) => ({ type: "error-text", value }),
  json: (value: unknown) => ({ type: "json", value }),
  content: (value: unknown[]) => ({ type: "content", value }),
};

export const toolOutputPart = {
  text: (text: string) => ({ type: "text", text }),
  file: (data: string, options: object) => ({ ...options, type: "file", data }),
  fileUrl: (url: string, options: object) => ({ ...options, type: "file", url }),
};

/** One value for each session, which lasts as long as the sandbox. */
export function defineState<State>(_name: string, initial: () => State): { get(): State; update(change: (state: State) => State): void } {
  const bySession = new Map<string | undefined, State>();
  const get = (): State => {
    const session = currentCall()?.session.id;
    if (!bySession.has(session)) bySession.set(session, initial());
    return bySession.get(session)!;
  };
  return { get, update: (change) => void bySession.set(currentCall()?.session.id, change(get())) };
}
