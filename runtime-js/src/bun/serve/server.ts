// `Bun.serve`, over Deno's server. Listening is checked in Rust, like any other socket.

import process from "node:process";
import type { Bytes } from "../bytes.ts";
import { unsupported } from "../unsupported.ts";
import { compileRoutes, findHandler, type Handler, type Route, type Routes } from "./routes.ts";
import { ServerWebSocket, type SocketHandlers, Sockets } from "./websocket.ts";

interface Address {
  hostname: string;
  port: number;
}

interface NativeServer {
  addr: Address;
  finished: Promise<void>;
  shutdown(): Promise<void>;
}

declare const Deno: {
  serve(options: object, handler: (request: Request, info: { remoteAddr: Address }) => Promise<Response>): NativeServer;
  upgradeWebSocket(request: Request, options?: { protocol?: string }): { socket: WebSocket; response: Response };
};

interface Options {
  port?: number | string;
  hostname?: string;
  fetch?: Handler<Server>;
  routes?: Routes<Server>;
  error?(error: unknown): Response | undefined | Promise<Response | undefined>;
  websocket?: SocketHandlers;
  development?: unknown;
  unix?: unknown;
  tls?: unknown;
}

const DEFAULT_PORT = 3000;
/** Bun's default is every interface, which a tool's callback or preview page seldom needs. */
const DEFAULT_ADDRESS = "127.0.0.1";

const describeAddress = ({ hostname, port }: Address) => ({ address: hostname, family: hostname.includes(":") ? "IPv6" : "IPv4", port });

class Server {
  readonly hostname: string;
  readonly protocol = "http";
  pendingRequests = 0;
  #options: Options;
  #routes: Route<Server>[];
  readonly #native: NativeServer;
  readonly #stopped = new AbortController();
  readonly #sockets = new Sockets();
  readonly #exchanges = new WeakMap<Request, { peer: Address; upgrade?: Response }>();

  constructor(options: Options) {
    for (const name of ["unix", "tls"] as const) if (options[name]) throw unsupported(`The ${name} option of Bun.serve`);
    if (!options.fetch && !options.routes) throw new TypeError("Bun.serve() needs either a routes object or a fetch handler");
    this.#options = options;
    this.#routes = compileRoutes(options.routes ?? {});
    this.hostname = options.hostname ?? DEFAULT_ADDRESS;
    const port = Number(options.port ?? process.env.BUN_PORT ?? process.env.PORT ?? process.env.NODE_PORT ?? DEFAULT_PORT);
    const settings = { hostname: this.hostname, port, signal: this.#stopped.signal, onListen() {} };
    this.#native = Deno.serve(settings, (request, { remoteAddr }) => this.#answer(request, remoteAddr));
  }

  get port(): number {
    return this.#native.addr.port;
  }

  get address(): object {
    return describeAddress(this.#native.addr);
  }

  get url(): URL {
    return new URL(`http://${this.hostname.includes(":") ? `[${this.hostname}]` : this.hostname}:${this.port}`);
  }

  get development(): boolean {
    return Boolean(this.#options.development);
  }

  get pendingWebSockets(): number {
    return this.#sockets.size;
  }

  async #answer(request: Request, peer: Address): Promise<Response> {
    const exchange: { peer: Address; upgrade?: Response } = { peer };
    this.#exchanges.set(request, exchange);
    this.pendingRequests++;
    try {
      const handler = findHandler(this.#routes, request) ?? this.#options.fetch;
      const response = handler ? await handler.call(this, request, this) : new Response(null, { status: 404 });
      return exchange.upgrade ?? response ?? new Response(null, { status: 204 });
    } catch (error) {
      const response = await this.#options.error?.(error);
      if (!response) console.error(error);
      return response ?? new Response("Something went wrong!", { status: 500 });
    } finally {
      this.pendingRequests--;
    }
  }

  async fetch(input: string | Request): Promise<Response | undefined> {
    return this.#options.fetch?.call(this, typeof input === "string" ? new Request(new URL(input, this.url)) : input, this);
  }

  requestIP(request: Request): object | null {
    const exchange = this.#exchanges.get(request);
    return exchange ? describeAddress(exchange.peer) : null;
  }

  upgrade(request: Request, options: { data?: unknown; headers?: ConstructorParameters<typeof Headers>[0] } = {}): boolean {
    const [exchange, handlers] = [this.#exchanges.get(request), this.#options.websocket];
    if (!handlers) throw new TypeError('To enable websocket support, set the "websocket" object in Bun.serve({})');
    if (!exchange || request.headers.get("upgrade")?.toLowerCase() !== "websocket") return false;
    const offered = request.headers.get("sec-websocket-protocol")?.split(",")[0];
    const protocol = new Headers(options.headers).get("sec-websocket-protocol") ?? offered;
    const { socket, response } = Deno.upgradeWebSocket(request, { protocol });
    void new ServerWebSocket(socket, this.#sockets, handlers, options.data, exchange.peer.hostname);
    exchange.upgrade = response;
    return true;
  }

  publish(topic: string, message: Bytes): number {
    return this.#sockets.publish(topic, message);
  }

  subscriberCount(topic: string): number {
    return this.#sockets.subscribers(topic).length;
  }

  reload(options: Options): void {
    if (options.routes) this.#routes = compileRoutes(options.routes);
    this.#options = { ...this.#options, ...options };
  }

  async stop(closeActiveConnections = false): Promise<void> {
    if (closeActiveConnections) {
      for (const socket of this.#sockets) socket.terminate();
      this.#stopped.abort();
    }
    await (closeActiveConnections ? this.#native.finished : this.#native.shutdown());
  }

  /** No request times out here, and the host decides how long a sandbox lives. */
  timeout(): void {}
  ref(): void {}
  unref(): void {}

  [Symbol.dispose](): void {
    void this.stop(true);
  }
}

export function serve(options: Options): Server {
  return new Server(options);
}
