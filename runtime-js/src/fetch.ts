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
  const request = new Request(input, init);
  // A request makes its signal and headers on first use, which costs more than the rest of a plain fetch.
  const isBare = !(input instanceof Request) && init === undefined;
  const signal = isBare ? callSignal : callSignal ? AbortSignal.any([request.signal, callSignal]) : request.signal;
  const headers = isBare ? [] : [...request.headers];
  // A body of known size is sent whole, so that the host can repeat it after a redirect.
  const isStreamed = request.body !== null && typeof init?.body === "object" && Symbol.asyncIterator in Object(init.body);
  const body = request.body === null || isStreamed ? undefined : new Uint8Array(await request.arrayBuffer());
  signal?.throwIfAborted();
  if (isLocal(request.url)) return fetchLocal(request);

  const id = op_toolhost_fetch_id();
  const abort = (): void => op_toolhost_fetch_abort(id);
  const finish = (): void => signal?.removeEventListener("abort", abort);
  const fail = (error: unknown): never => {
    finish();
    throw signal?.aborted ? signal.reason : error;
  };
  signal?.addEventListener("abort", abort);
  const { method, url, redirect } = request;
  const sent = op_toolhost_fetch(activity, { id, method, url, headers, body, isStreamed, redirect });
  if (isStreamed && request.body) upload(id, request.body).catch(abort);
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

async function upload(id: number, body: ReadableStream<Uint8Array>): Promise<void> {
  for await (const chunk of body) await op_toolhost_fetch_upload(id, chunk);
  await op_toolhost_fetch_upload(id, undefined);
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
