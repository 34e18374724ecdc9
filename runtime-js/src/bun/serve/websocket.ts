// The server's end of a WebSocket, as `Bun.serve` hands it out.

import { Buffer } from "node:buffer";
import { type Bytes, toBuffer } from "../bytes.ts";

export interface SocketHandlers {
  open?(socket: ServerWebSocket): unknown;
  message?(socket: ServerWebSocket, message: string | Buffer): unknown;
  close?(socket: ServerWebSocket, code: number, reason: string): unknown;
}

/** The open sockets of one server. */
export class Sockets extends Set<ServerWebSocket> {
  subscribers(topic: string): ServerWebSocket[] {
    return [...this].filter((socket) => socket.isSubscribed(topic));
  }

  /** Returns the size of the message, or zero if nobody got it. */
  publish(topic: string, message: Bytes, sender?: ServerWebSocket): number {
    return this.subscribers(topic).reduce((size, socket) => (socket === sender ? size : socket.send(message)), 0);
  }
}

export class ServerWebSocket {
  data: unknown;
  readonly remoteAddress: string;
  readonly #native: WebSocket;
  readonly #all: Sockets;
  readonly #topics = new Set<string>();

  constructor(native: WebSocket, all: Sockets, handlers: SocketHandlers, data: unknown, remoteAddress: string) {
    [this.#native, this.#all, this.data, this.remoteAddress] = [native, all, data, remoteAddress];
    native.binaryType = "arraybuffer";
    native.addEventListener("open", () => {
      all.add(this);
      handlers.open?.(this);
    });
    native.addEventListener("message", (event) => {
      handlers.message?.(this, typeof event.data === "string" ? event.data : Buffer.from(event.data as ArrayBuffer));
    });
    native.addEventListener("close", ({ code, reason }) => {
      all.delete(this);
      handlers.close?.(this, code, reason);
    });
  }

  get readyState(): number {
    return this.#native.readyState;
  }

  get subscriptions(): string[] {
    return [...this.#topics];
  }

  send(message: Bytes): number {
    if (this.readyState !== WebSocket.OPEN) return 0;
    this.#native.send(message);
    return toBuffer(message).length;
  }

  sendText(message: string): number {
    return this.send(message);
  }

  sendBinary(message: Bytes): number {
    return this.send(message);
  }

  close(code = 1000, reason?: string): void {
    this.#native.close(code, reason);
  }

  terminate(): void {
    this.close();
  }

  subscribe(topic: string): void {
    this.#topics.add(topic);
  }

  unsubscribe(topic: string): void {
    this.#topics.delete(topic);
  }

  isSubscribed(topic: string): boolean {
    return this.#topics.has(topic);
  }

  publish(topic: string, message: Bytes): number {
    return this.#all.publish(topic, message, this);
  }
}
