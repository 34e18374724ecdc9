// pi extensions: the default export is given `pi`, and registers tools and event handlers.

import type { Block } from "toolhost";
import { type Call, project, ToolhostContext } from "../../context.ts";
import { describeError } from "../../errors.ts";
import { isObject } from "../../schemas.ts";
import { withAbsent } from "../absent.ts";
import { afterEdits, type BlockResult, fromBlocks, joinTexts, textOf } from "../blocks.ts";
import { AFTER, BEFORE, type Entries, type Entry, type Exports, type HookInput, type ToolEntry } from "../entry.ts";
import { replacementFor } from "../hooks.ts";
import { holdsCode, hookMeantBy, ShapeError } from "../shapes.ts";
import { named } from "../tools.ts";
import { adaptParameters } from "./arguments.ts";
import { context } from "./context.ts";

type Handler = (event: object, ctx: object) => unknown;
type Result = BlockResult & { details?: unknown };

interface Tool {
  name: string;
  label?: string;
  description: string;
  parameters: unknown;
  annotations?: unknown;
  exposure?: string;
  prepareArguments?(sent: unknown): unknown;
  execute(id: string, input: unknown, signal: AbortSignal, onUpdate: (partial: Result) => void, ctx: object): Promise<Result>;
}

/** Loaded when it is used, since it needs Node. */
const PROGRAMS = "node:/toolhost/api/pi/exec.ts";
const TOOL_EVENTS = /^tool_(call|result|execution_(start|update|end))$/;
const MAX_PROGRESS_CHARS = 200;
const MAX_KEPT_DETAILS = 32;

/** The `details` of recent results by call, for `tool_result`. The host shows a hook only the result itself. */
const recentDetails = new Map<string, unknown>();

async function exec(program: string, args: string[], options: { cwd?: string; signal?: AbortSignal; timeout?: number } = {}): Promise<object> {
  const { run } = (await import(PROGRAMS)) as typeof import("../../api/pi/exec.ts");
  const [printed, decoders] = [{ stdout: "", stderr: "" }, { stdout: new TextDecoder(), stderr: new TextDecoder() }];
  const { code, killed } = await run(program, args, {
    cwd: options.cwd ?? project.directory,
    signal: options.signal,
    timeoutMs: options.timeout,
    onData: (bytes, stream) => void (printed[stream] += decoders[stream].decode(bytes, { stream: true })),
  }).catch((error: { code?: string }) => {
    // pi reports a missing program as exit code 1. Other errors are thrown, so that a denial does not look like one.
    if (error.code === "ENOENT") return { code: 1, killed: false };
    throw error;
  });
  return { ...printed, code: code ?? 0, killed };
}

function eventBus(): object {
  const listeners = new Set<{ channel: string; listener(data: unknown): void }>();
  return {
    emit: (channel: string, data: unknown) => listeners.forEach((each) => each.channel === channel && each.listener(data)),
    on(channel: string, listener: (data: unknown) => void) {
      const added = { channel, listener };
      listeners.add(added);
      return () => listeners.delete(added);
    },
  };
}

class Extension {
  readonly tools = new Map<string, Tool>();
  readonly #handlers = new Map<string, Handler[]>();
  #isListed = false;
  #retrying: Promise<unknown> | undefined;

  handlersOf(event: string): Handler[] {
    return this.#handlers.get(event) ?? [];
  }

  #on(event: string, handler: Handler): () => void {
    if (!TOOL_EVENTS.test(event) && (event.startsWith("tool") || hookMeantBy(event))) {
      throw new ShapeError("unknownHook", `pi has no event \`${event}\`; hooks are named \`tool_call\` and \`tool_result\``);
    }
    if (this.#isListed && /^tool_(call|result)$/.test(event) && !this.#handlers.has(event)) {
      throw new Error(`toolhost takes a first \`${event}\` handler only while the extension loads`);
    }
    this.#handlers.set(event, [...this.handlersOf(event), handler]);
    return () => void this.#handlers.set(event, this.handlersOf(event).filter((other) => other !== handler));
  }

  #api(): object {
    const flags = new Map<string, unknown>();
    const known = {
      on: (event: string, handler: Handler) => this.#on(event, handler),
      registerTool: (tool: Tool) => {
        if (this.#isListed && !this.tools.has(tool.name)) throw new Error("toolhost takes new tools only while the extension loads");
        this.tools.set(tool.name, tool);
      },
      registerFlag: (name: string, options: { default?: unknown }) => void flags.set(name, options.default),
      getFlag: (name: string) => flags.get(name),
      getAllTools: () => [...this.tools.values()],
      getActiveTools: () => [...this.tools.keys()],
      getCommands: () => [],
      getSessionName: () => undefined,
      // Every tool is listed, and there is no session file to add to.
      setActiveTools() {},
      appendEntry() {},
      events: eventBus(),
      exec,
    };
    return withAbsent(known, "pi.");
  }

  /** Runs the `session_start` handlers, and keeps only those that failed, for a retry. pi only logs their errors. */
  async #startSession(onFailure: (error: unknown) => void): Promise<void> {
    const failed: Handler[] = [];
    for (const handler of this.handlersOf("session_start")) {
      try {
        await handler({ type: "session_start", reason: "startup" }, context);
      } catch (error) {
        if (error instanceof ShapeError) throw error;
        failed.push(handler);
        onFailure(error);
      }
    }
    this.#handlers.set("session_start", failed);
  }

  async load(factory: (pi: object) => unknown): Promise<void> {
    await factory(this.#api());
    // Extensions restore their state in `session_start`, and some register their tools there.
    await this.#startSession(() => {});
    this.#isListed = true;
  }

  /**
   * Wraps `entry` so that the first call retries failed `session_start` handlers, since a load cannot write, connect or
   * start a program.
   */
  afterStart<Kind extends Entry>(entry: Kind): Kind {
    const run = async (input: unknown, call: Call): Promise<unknown> => {
      await (this.#retrying ??= this.#startSession((error) => console.warn(`session_start failed: ${describeError(error)}`)));
      return entry.run(input, call);
    };
    return { ...entry, run };
  }
}

function toEntry(extension: Extension, tool: Tool): ToolEntry {
  if (typeof tool.name !== "string" || typeof tool.execute !== "function") throw new Error("a tool needs a `name` and an `execute` function");
  return {
    name: tool.name,
    title: tool.label,
    description: tool.description,
    annotations: tool.annotations,
    input: adaptParameters(tool.parameters, (sent) => tool.prepareArguments?.(sent) ?? sent),
    async run(input, call) {
      const onUpdate = ({ content = [] }: Result): void => {
        // Cut between words, because the host's masking would not recognise half a secret.
        const line = joinTexts(content).trim().split("\n").at(-1)!;
        new ToolhostContext(call).progress(line.length > MAX_PROGRESS_CHARS ? line.slice(0, MAX_PROGRESS_CHARS).replace(/\S*$/, "…") : line);
      };
      const result = await extension.tools.get(tool.name)!.execute(call.publicId, input, call.controller.signal, onUpdate, context);
      if (extension.handlersOf("tool_result").length > 0) recentDetails.set(call.publicId, result?.details);
      if (recentDetails.size > MAX_KEPT_DETAILS) recentDetails.delete(recentDetails.keys().next().value!);
      return isObject(result) ? fromBlocks(result, result.details) : result;
    },
  };
}

async function before(handlers: Handler[], { name, args }: HookInput, call: Call): Promise<unknown[]> {
  const [event, replacing] = [{ type: "tool_call", toolName: name, toolCallId: call.publicId, input: args }, replacementFor(args)];
  for (const handler of handlers) {
    const answer = await handler(event, context);
    if (isObject(answer) && answer["block"]) throw String(answer["reason"] ?? "it blocked the call");
  }
  return replacing(event.input);
}

async function after(handlers: Handler[], { name, args, result, failed }: HookInput, call: Call): Promise<unknown[]> {
  const [text, replacing] = [textOf(result), replacementFor(result)];
  const said = { content: [{ type: "text", text }] as Block[], structuredContent: typeof result === "string" ? undefined : result };
  const event = { type: "tool_result", toolName: name, toolCallId: call.publicId, input: args, isError: failed, details: recentDetails.get(call.publicId), ...said };
  for (const handler of handlers) {
    const changes = Object.entries((await handler(event, context)) ?? {});
    Object.assign(event, Object.fromEntries(changes.filter(([, value]) => value !== undefined)));
  }
  return replacing(afterEdits(text, joinTexts(event.content), event.structuredContent));
}

export async function startExtension(exports: Exports): Promise<Entries> {
  const factory = exports["default"];
  if (typeof factory !== "function") {
    const message = "it exports no extension; the default export must be a function that takes `pi`";
    throw holdsCode(exports, 3) ? new ShapeError("nothingKnown", message) : message;
  }
  const extension = new Extension();
  await extension.load(factory as (pi: object) => unknown);

  const entries: Entries = new Map();
  for (const [name, tool] of extension.tools) {
    if (tool.exposure !== "hidden") entries.set(name, extension.afterStart(named(name, () => toEntry(extension, tool))));
  }
  for (const [entry, event, hook] of [[BEFORE, "tool_call", before], [AFTER, "tool_result", after]] as const) {
    const run: Entry["run"] = (input, call) => hook(extension.handlersOf(event), input as HookInput, call);
    if (extension.handlersOf(event).length > 0) entries.set(entry, extension.afterStart({ run }));
  }
  return entries;
}
