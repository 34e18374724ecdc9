// A mock model on loopback whose answers the scenario supplies, in the wire formats of Anthropic, OpenAI and Google.
import { EventEmitter, on, once } from "node:events";
import { type ServerResponse, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

// oxlint-disable-next-line no-explicit-any -- other programs' messages, read loosely
export type Loose = any;

/** A tool as the client offered it to the model. */
interface Offered {
  name: string;
  namespace?: string;
}

type Answer = { text: string } | (Offered & { id: string; input: object });

interface Format {
  tools(request: Loose): Offered[];
  /** The newest tool result in the conversation. */
  lastResult(request: Loose): unknown;
  events(answer: Answer): Loose[];
}

const anthropic: Format = {
  tools: (request) => request.tools ?? [],
  lastResult: (request) =>
    request.messages.flatMap((message: Loose) => message.content).findLast((block: Loose) => block.type === "tool_result")?.content,
  events(answer) {
    const usage = { input_tokens: 1, output_tokens: 1 };
    const [block, delta, reason] =
      "text" in answer
        ? [{ type: "text", text: "" }, { type: "text_delta", text: answer.text }, "end_turn"]
        : [
            { type: "tool_use", id: answer.id, name: answer.name, input: {} },
            { type: "input_json_delta", partial_json: JSON.stringify(answer.input) },
            "tool_use",
          ];
    const message = { id: `msg_${crypto.randomUUID()}`, type: "message", role: "assistant", model: "scripted", content: [], usage };
    return [
      { type: "message_start", message },
      { type: "content_block_start", index: 0, content_block: block },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: reason }, usage },
      { type: "message_stop" },
    ];
  },
};

const responses: Format = {
  tools: (request) =>
    (request.tools ?? []).flatMap((tool: Loose) => tool.tools?.map(({ name }: Offered) => ({ name, namespace: tool.name })) ?? tool),
  lastResult: (request) => request.input.findLast((item: Loose) => item.type === "function_call_output")?.output,
  events(answer) {
    const item =
      "text" in answer
        ? { type: "message", role: "assistant", content: [{ type: "output_text", text: answer.text }] }
        : { type: "function_call", call_id: answer.id, name: answer.name, namespace: answer.namespace, arguments: JSON.stringify(answer.input) };
    const response = { id: `resp_${crypto.randomUUID()}` };
    return [
      { type: "response.created", response },
      { type: "response.output_item.done", item },
      { type: "response.completed", response },
    ];
  },
};

const chat: Format = {
  tools: (request) => (request.tools ?? []).map((tool: Loose) => tool.function),
  lastResult: (request) => request.messages.findLast((message: Loose) => message.role === "tool")?.content,
  events(answer) {
    if ("text" in answer) return [{ choices: [{ index: 0, delta: { content: answer.text }, finish_reason: "stop" }] }];
    const call = { index: 0, id: answer.id, type: "function", function: { name: answer.name, arguments: JSON.stringify(answer.input) } };
    return [{ choices: [{ index: 0, delta: { tool_calls: [call] }, finish_reason: "tool_calls" }] }];
  },
};

const gemini: Format = {
  tools: (request) => (request.tools ?? []).flatMap((tool: Loose) => tool.functionDeclarations ?? []),
  lastResult: (request) =>
    request.contents.flatMap((content: Loose) => content.parts).findLast((part: Loose) => part.functionResponse)?.functionResponse.response,
  events(answer) {
    const part = "text" in answer ? answer : { functionCall: { name: answer.name, args: answer.input } };
    return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
  },
};

const FORMATS: [RegExp, Format][] = [
  [/\/messages$/, anthropic],
  [/\/responses$/, responses],
  [/\/chat\/completions$/, chat],
  [/:streamGenerateContent$/, gemini],
];

/** One request from the client, which waits for the model's answer. */
export class Turn {
  readonly tools: Offered[];
  /** As JSON. */
  readonly lastResult: string;
  readonly #format: Format;
  readonly #response: ServerResponse;

  constructor(format: Format, request: unknown, response: ServerResponse) {
    this.tools = format.tools(request);
    this.lastResult = JSON.stringify(format.lastResult(request) ?? null);
    this.#format = format;
    this.#response = response;
  }

  /** Every copy of the tool that our server calls `name`, under whatever prefix the client gives it. */
  offered(name: string): Offered[] {
    return this.tools.filter((tool) => tool.name === name || tool.name?.endsWith(`_${name}`));
  }

  answer(answer: Answer): void {
    const frames = this.#format.events(answer).map((event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    this.#response.writeHead(200, { "content-type": "text/event-stream" }).end(frames.join(""));
  }
}

export interface Model {
  url: string;
  /** The client's next request that offers tools. */
  next(): Promise<Turn>;
  close(): void;
}

export async function startModel(signal: AbortSignal): Promise<Model> {
  const arrivals = new EventEmitter();
  const turns = on(arrivals, "turn", { signal });
  const server = createServer(async (request, response) => {
    const format = FORMATS.find(([path]) => path.test(request.url?.split("?")[0] ?? ""))?.[1];
    if (!format || request.method !== "POST") return void response.writeHead(404).end();
    const turn = new Turn(format, await json(request), response);
    // Clients also ask for titles and summaries.
    if (turn.tools.length === 0) turn.answer({ text: "A title" });
    else arrivals.emit("turn", turn);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    next: async () => (await turns.next()).value?.[0],
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
