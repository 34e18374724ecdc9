// `ctx`, and opencode's `context` as a view of the same object.
//
// Members are getters that make their value on first use: most calls use none, and tools destructure them freely.

import { op_toolhost_client, op_toolhost_progress, op_toolhost_secret } from "ext:core/ops";
import type { AskInput, ToolContext } from "@opencode-ai/plugin";
import type { Context, ElicitResult, Keyed, Parsed, SampleResult, Schema, Session } from "toolhost";
import { fetchThroughHost } from "./fetch.ts";
import { createLog } from "./logging.ts";
import { adaptSchema } from "./schemas.ts";
import { vault } from "./vault.ts";

const DEFAULT_SAMPLE_TOKENS = 1024;

export const project = { directory: "", worktree: "" };

/** Most calls come from the same session as the one before. */
let lastSession: { json: string; parsed: Session } | undefined;

/** The state of one call that its context reads and the host's cancellation writes. */
export class Call {
  readonly id: number;
  readonly #number: number;
  readonly #session: string;
  #controller: AbortController | undefined;

  constructor(id: number, number: number, session: string) {
    this.id = id;
    this.#number = number;
    this.#session = session;
  }

  get session(): Session {
    if (lastSession?.json !== this.#session) {
      lastSession = { json: this.#session, parsed: Object.freeze(JSON.parse(this.#session) as Session) };
    }
    return lastSession.parsed;
  }

  /** opencode's `callID`, by which a plugin pairs its before and after hooks. */
  get publicId(): string {
    return `${this.session.id}-${this.#number}`;
  }

  get controller(): AbortController {
    return (this.#controller ??= new AbortController());
  }

  async askClient<Answer>(method: string, params: object): Promise<Answer> {
    return JSON.parse(await op_toolhost_client(this.id, method, JSON.stringify(params))) as Answer;
  }
}

export class ToolhostContext implements Context {
  readonly directory = project.directory;
  readonly worktree = project.worktree;
  readonly vault = vault;
  readonly #call: Call;

  constructor(call: Call) {
    this.#call = call;
  }

  get log(): Context["log"] {
    return createLog(this.#call.id);
  }

  get secrets(): Context["secrets"] {
    return { get: (key) => op_toolhost_secret(this.#call.id, String(key)) };
  }

  get fetch(): Context["fetch"] {
    return (input, init) => fetchThroughHost(this.#call.id, this.signal, input, init);
  }

  get session(): Session {
    return this.#call.session;
  }

  get signal(): AbortSignal {
    return this.#call.controller.signal;
  }

  get progress(): Context["progress"] {
    return (progress, total, message) => {
      const update = typeof progress === "string" ? { message: progress } : { progress, total, message };
      op_toolhost_progress(this.#call.id, JSON.stringify(update));
    };
  }

  readonly ask = (question: string | AskInput): Promise<void> => {
    if (typeof question === "string") return this.#call.askClient("ask", { message: question });
    const { permission, patterns, always } = question;
    return this.#call.askClient("ask", { message: [permission, ...(patterns ?? [])].join(" "), permission, patterns, always });
  };

  get elicit(): Context["elicit"] {
    return async <S extends Schema>(message: string, schema: S, options?: Keyed) => {
      const form = adaptSchema(schema, "the form");
      const params = { key: options?.key, message, requestedSchema: await form.describe("input") };
      const answer = await this.#call.askClient<ElicitResult<Parsed<S>>>("elicit", params);
      if (answer.action !== "accept") return answer;
      const parsed = await form.parse(answer.content ?? {});
      if (parsed.problems) throw new Error(`the form came back invalid: ${parsed.problems}`);
      return { action: answer.action, content: parsed.value as Parsed<S> };
    };
  }

  get sample(): Context["sample"] {
    return (request) => {
      const params = typeof request === "string" ? { messages: [{ role: "user", content: { type: "text", text: request } }] } : request;
      return this.#call.askClient<SampleResult>("sample", { maxTokens: DEFAULT_SAMPLE_TOKENS, ...params });
    };
  }

  get roots(): Context["roots"] {
    return async (options) => (await this.#call.askClient<{ roots: { uri: string }[] }>("roots", { ...options })).roots;
  }
}

const SIGNAL_ON_DEMAND: PropertyDescriptor = {
  enumerable: true,
  get(this: ToolhostContext) {
    return this.signal;
  },
};

/** opencode's `context`. Its members are own properties, because tools spread this object and pass it on. */
export class OpencodeContext extends ToolhostContext implements ToolContext {
  readonly sessionID: string;
  readonly messageID: string;
  readonly callID: string;
  readonly agent: string;
  declare readonly abort: AbortSignal;
  readonly metadata: ToolContext["metadata"] = (update) => this.progress(update?.title ?? "working");

  constructor(call: Call) {
    super(call);
    const { id, agent } = call.session;
    this.sessionID = id;
    this.messageID = this.callID = call.publicId;
    this.agent = agent;
    Object.defineProperty(this, "abort", SIGNAL_ON_DEMAND);
  }
}
