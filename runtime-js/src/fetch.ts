// `fetch`, relayed to the host, which checks each hop, routes providers and retries.

import { core } from "ext:core/mod.js";
import {
  op_toolhost_fetch,
  op_toolhost_fetch_abort,
  op_toolhost_fetch_download,
  op_toolhost_fetch_id,
  op_toolhost_fetch_upload,
} from "ext:core/ops";
import { fetchLocal, isLocal } from "./fetch-local.ts";

interface InnerResponse {
  type: string;
  body: unknown;
  headerList: [string, string][];
  urlList: string[];
}

interface DenoResponses {
  newInnerResponse(status: number, statusText: string): InnerResponse;
  fromInnerResponse(inner: InnerResponse, guard: string): Response;
  nullBodyStatus(status: number): boolean;
}

interface DenoBodies {
  InnerBody: new (source: ReadableStream | { body: Uint8Array; consumed: false }) => unknown;
}

/** A response that nobody reads would otherwise hold its connection in the host for good. */
const unread = new FinalizationRegistry(op_toolhost_fetch_abort);

/** `activity` is zero for the global `fetch`; `callSignal` ties `ctx.fetch` to its call. */
export async function fetchThroughHost(
  activity: number,
  callSignal: AbortSignal | undefined,
  input: string | URL | Request,
  init?: RequestInit,
): Promise<Response> {
  const stream = streamOf(init?.body);
  const request = new Request(input, stream ? { ...init, body: stream } : init);
  // A request makes its signal and headers on first use, which costs more than the rest of a plain fetch.
  const isBare = !(input instanceof Request) && init === undefined;
  const signal = isBare ? callSignal : callSignal ? AbortSignal.any([request.signal, callSignal]) : request.signal;
  const headers = isBare ? [] : [...request.headers];
  // A body of known size is sent whole, so that the host can repeat it after a redirect.
  const isStreamed = stream !== undefined;
  const body = request.body === null || isStreamed ? undefined : new Uint8Array(await request.arrayBuffer());
  signal?.throwIfAborted();
  if (isLocal(request.url)) return fetchLocal(request);

  const id = op_toolhost_fetch_id();
  const abort = (): void => op_toolhost_fetch_abort(id);
  const finish = (): void => signal?.removeEventListener("abort", abort);
  let bodyError: unknown;
  const fail = (error: unknown): never => {
    finish();
    throw signal?.aborted ? signal.reason : bodyError ?? withCause(error);
  };
  signal?.addEventListener("abort", abort);
  const { url, redirect } = request;
  // As in Bun. The standard leaves "patch" in lower case, which servers refuse.
  const method = request.method.toUpperCase();
  const sent = op_toolhost_fetch(activity, { id, method, url, headers, body, isStreamed, redirect });
  if (isStreamed && request.body) {
    upload(id, request.body).catch((error) => {
      bodyError = error;
      abort();
    });
  }
  const head = await sent.catch(fail);

  const responses = core.loadExtScript<DenoResponses>("ext:deno_fetch/23_response.js");
  const inner = responses.newInnerResponse(head.status, head.statusText);
  inner.type = "basic";
  inner.headerList = head.headers;
  inner.urlList = head.redirected ? [url, head.url] : [head.url];
  const [bytes, isWhole] = head.arrived;
  const hasBody = method !== "HEAD" && !responses.nullBodyStatus(head.status);
  if (hasBody) {
    const { InnerBody } = core.loadExtScript<DenoBodies>("ext:deno_fetch/22_body.js");
    inner.body = new InnerBody(isWhole ? { body: bytes, consumed: false } : download(id, bytes, finish, fail));
  } else if (!isWhole) {
    abort();
  }
  if (isWhole || !hasBody) finish();
  return responses.fromInnerResponse(inner, "immutable");
}

/** Bun puts a network failure's `code` on the error, and Node on its `cause`. */
function withCause(error: unknown): unknown {
  if (!(error instanceof TypeError && "code" in error)) return error;
  const cause = Object.assign(new Error(error.message), { code: error.code });
  return Object.defineProperty(error, "cause", { value: cause, writable: true, configurable: true });
}

/** Bun takes any async iterable as a body, or a function that makes one, and its chunks may be text. */
function streamOf(body: unknown): ReadableStream | undefined {
  const source: AsyncIterable<unknown> = typeof body === "function" ? body() : body;
  if (!(Symbol.asyncIterator in Object(source))) return undefined;
  return source instanceof ReadableStream ? source : (ReadableStream as unknown as { from(source: unknown): ReadableStream }).from(source);
}

/** Rejects only with the body's own error. If the host takes no more, the response or its failure tells why. */
async function upload(id: number, body: ReadableStream<Uint8Array | string>): Promise<void> {
  const send = (bytes?: Uint8Array) => op_toolhost_fetch_upload(id, bytes).then(() => true, () => false);
  for await (const chunk of body) {
    if (typeof chunk !== "string" && !ArrayBuffer.isView(chunk)) throw new TypeError("a body's chunks must be text or bytes");
    if (!await send(typeof chunk === "string" ? core.encode(chunk) : chunk)) return;
  }
  await send();
}

function download(id: number, first: Uint8Array, finish: () => void, fail: (error: unknown) => never): ReadableStream<Uint8Array> {
  const stream = new ReadableStream<Uint8Array>({
    start(controller) {
      if (first.length > 0) controller.enqueue(first);
    },
    async pull(controller) {
      const [bytes, isLast] = await op_toolhost_fetch_download(id).catch(fail);
      if (bytes.length > 0 || !isLast) controller.enqueue(bytes);
      if (!isLast) return;
      unread.unregister(stream);
      finish();
      controller.close();
    },
    cancel() {
      finish();
      op_toolhost_fetch_abort(id);
    },
  });
  unread.register(stream, id, stream);
  return stream;
}
