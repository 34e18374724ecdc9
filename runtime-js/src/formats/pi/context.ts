// pi's `ctx`, as in its RPC mode: questions reach a person, and there is no screen to draw on.

import { project, ToolhostContext } from "../../context.ts";
import { currentCall } from "../../running.ts";
import { absent, refuseInCall, withAbsent } from "../absent.ts";

/** `undefined` is pi's answer when a dialog is dismissed, and when there is nobody to show it to. */
async function askFor(message: string, field: object): Promise<string | undefined> {
  const call = currentCall();
  if (!call) return undefined;
  const form = { type: "object", properties: { answer: { type: "string", title: "Answer", ...field } }, required: ["answer"] };
  const reply = await new ToolhostContext(call).elicit(message, form);
  return reply.action === "accept" ? (reply.content as { answer?: string }).answer : undefined;
}

const questions = {
  async select(title: string, options: string[]): Promise<string | undefined> {
    const answer = await askFor(title, { enum: options });
    return options.find((option) => option === answer);
  },
  input: (title: string, description?: string) => askFor(title, { description }),
  editor: (title: string, prefill?: string) => askFor(title, { default: prefill }),
  /** Through `ctx.ask`, which a terminal and the console can answer too. */
  async confirm(title: string, message?: string): Promise<boolean> {
    const call = currentCall();
    if (!call) return false;
    return new ToolhostContext(call).ask([title, message].filter(Boolean).join("\n")).then(() => true, () => false);
  },
  notify: (message: string) => console.info(message),
};

/** A theme whose style functions return their text unchanged. */
const theme = new Proxy({}, { get: (_, key) => (key === "then" ? undefined : (...given: unknown[]) => given.at(-1)) });

/** Members that only change the screen do nothing, since no result depends on them. */
const ui = new Proxy(withAbsent({ ...questions, theme }, "pi's ctx.ui."), {
  get: (known, key) => (typeof key === "string" && /^(set|add|on)[A-Z]/.test(key) ? () => () => {} : Reflect.get(known, key)),
});

/** Returns an empty history while the extension loads. Throws in a call, which would need the real conversation. */
const history = (name: string) => (): unknown[] => (refuseInCall(`pi's ctx.sessionManager.${name}`), []);

const sessionManager = withAbsent(
  {
    getCwd: () => project.directory,
    getSessionId: () => currentCall()?.session.id ?? "toolhost",
    getSessionFile: () => undefined,
    getSessionName: () => undefined,
    getEntries: history("getEntries"),
    getBranch: history("getBranch"),
  },
  "pi's ctx.sessionManager.",
);

/** One object serves every call, since extensions keep the one that `session_start` gave them. */
export const context = withAbsent(
  {
    ui,
    sessionManager,
    mode: "rpc",
    model: undefined,
    thinkingLevel: undefined,
    modelRegistry: absent("pi's ctx.modelRegistry"),
    get cwd() {
      return project.directory;
    },
    get hasUI() {
      return currentCall() !== undefined;
    },
    get signal() {
      return currentCall()?.controller.signal;
    },
    isIdle: () => currentCall() === undefined,
    isProjectTrusted: () => true,
    hasPendingMessages: () => false,
    getContextUsage: () => undefined,
  },
  "pi's ctx.",
);
