// The tab's one connection to `toolhost dev`. The server side is ../src/tab.rs.
//
// It is a WebSocket, because a browser allows only six open HTTP requests to one address, across all of its tabs.

import type { CallEvent } from "./api.ts";
import { approvals, auditWrittenAt, isConnected, project } from "./state.ts";

const STOPPED = "toolhost dev has stopped";
const socket = new WebSocket(new URL("api/socket", location.href.replace(/^http/, "ws")));
const calls = new Map<number, (event: CallEvent) => void>();
let callsMade = 0;
let stored = new Map<string, unknown>();

function send(message: object): void {
  if (socket.readyState !== WebSocket.OPEN) throw new Error(STOPPED);
  socket.send(JSON.stringify(message));
}

/** Resolves when the project has arrived, or the connection has closed. */
export function connect(): Promise<void> {
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "stored") stored = new Map(Object.entries(message.value));
    else if (message.type === "project") project.value = message.value;
    else if (message.type === "approvals") approvals.value = message.value;
    else if (message.type === "audit") auditWrittenAt.value = message.value;
    else calls.get(message.call)?.(message);
  };
  socket.onclose = () => {
    isConnected.value = false;
    for (const listener of calls.values()) listener({ type: "done", status: "started", durationMs: null, error: `${STOPPED} before the call ended` });
  };
  return new Promise((resolve) => [project, isConnected].forEach((source) => source.onChange(resolve)));
}

/** Starts a call, whose last event is `done`. Gives a function that cancels it. */
export function call(tool: string, json: string, listener: (event: CallEvent) => void): () => void {
  const id = ++callsMade;
  send({ type: "call", call: id, tool, input: json });
  calls.set(id, (event) => {
    if (event.type === "done") calls.delete(id);
    listener(event);
  });
  return () => send({ type: "cancel", call: id });
}

export function answer(question: number, value: unknown): void {
  send({ type: "answer", question, value });
}

/** Saves a value on the host. The browser's storage is tied to the port, which changes with each run. */
export function store(key: string, value: unknown): void {
  stored.set(key, value);
  if (socket.readyState === WebSocket.OPEN) send({ type: "store", key, value });
}

export function restore<T>(key: string): T | undefined {
  return stored.get(key) as T | undefined;
}
