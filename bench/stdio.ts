// An MCP client on raw pipes. It blocks in read and write, encodes before the clock starts and decodes after it stops,
// so that on two cores it takes next to nothing from the server.
import { closeSync, openSync, readSync, writeSync } from "node:fs";
import { join } from "node:path";
import { type Contender, scratch } from "./contenders.ts";
import { expect, INITIALIZE, message, type Reply, textOf } from "./messages.ts";
import { Server } from "./server.ts";

const NEWLINE = 10;
const PIPES = [join(scratch, "requests"), join(scratch, "replies")];
Bun.spawnSync(["mkfifo", ...PIPES]);
const received = Buffer.alloc(64 << 20);

function openPipe(path: string): [read: number, write: number] {
  // Opening one end blocks until the other is open, unless something already holds both.
  const both = openSync(path, "r+");
  const ends: [number, number] = [openSync(path, "r"), openSync(path, "w")];
  closeSync(both);
  return ends;
}

export class Client {
  readonly server: Server;
  private readonly requests: number;
  private readonly replies: number;
  private nextId = 1;
  /** When the last reply arrived, by `performance.now()`. */
  private answered = 0;

  private constructor(contender: Contender, command: string[]) {
    const [[stdin, requests], [replies, stdout]] = PIPES.map(openPipe);
    this.server = new Server(contender, command, stdin, stdout);
    closeSync(stdin);
    closeSync(stdout);
    this.requests = requests;
    this.replies = replies;
  }

  /** Starts `command`, hands `use` a client for it, and stops it again. */
  static async raw<T>(contender: Contender, command: string[], use: (client: Client) => T | Promise<T>): Promise<T> {
    const client = new Client(contender, command);
    try {
      return await use(client);
    } finally {
      const stopped = client.server.stop();
      closeSync(client.requests);
      await stopped;
      closeSync(client.replies);
    }
  }

  /** Like `raw`, but starts the contender's MCP server and completes the handshake first. */
  static session<T>(contender: Contender, use: (client: Client) => T | Promise<T>): Promise<T> {
    return Client.raw(contender, contender.stdioCommand(), (client) => {
      client.exchange("initialize", INITIALIZE);
      client.write(Buffer.from(`${message(undefined, "notifications/initialized")}\n`));
      return use(client);
    });
  }

  /** Milliseconds from `start`, by default the spawn, to the arrival of the last reply. */
  elapsed(start = this.server.started): number {
    return this.answered - start;
  }

  /** How many tools the server lists. */
  list(cursor?: string): number {
    const { result } = this.exchange("tools/list", { cursor }).replies[0];
    return (result?.tools?.length ?? 0) + (result?.nextCursor ? this.list(result.nextCursor) : 0);
  }

  call(name: string, input: object = {}): string {
    return textOf(this.exchange("tools/call", { name, arguments: input }).replies[0]);
  }

  /** Milliseconds per call over `count` calls, each of which must answer `expected`. */
  timeCalls(name: string, input: object, expected: string, count: number, inFlight = 1): number {
    const { replies, milliseconds } = this.exchange("tools/call", { name, arguments: input }, count, inFlight);
    for (const reply of replies) expect(textOf(reply), expected);
    return milliseconds / count;
  }

  /** Sends a request `count` times, keeping `inFlight` of them unanswered. */
  exchange(method: string, params: object, count = 1, inFlight = 1): { replies: Reply[]; milliseconds: number } {
    const lines = Array.from({ length: count }, () => Buffer.from(`${message(this.nextId++, method, params)}\n`));
    const outgoing = Buffer.concat(lines);
    const offsets = [0];
    for (const line of lines) offsets.push(offsets.at(-1)! + line.length);

    // Collect the garbage from encoding first, or the collector would use the other core during the measurement.
    if (count > 1) Bun.gc(true);
    const start = performance.now();
    let [sent, done, length, lineStart] = [0, 0, 0, 0];
    while (done < count || lineStart < length) {
      const upTo = Math.min(count, done + inFlight);
      if (upTo > sent) this.write(outgoing, offsets[sent], offsets[upTo]);
      sent = upTo;
      const read = readSync(this.replies, received, length, received.length - length, null);
      if (read === 0) throw this.server.failure(`the server ended during ${method}`);
      const filled = received.subarray(0, length + read);
      for (let end = filled.indexOf(NEWLINE, length); end >= 0; end = filled.indexOf(NEWLINE, lineStart)) {
        if (!isNotification(lineStart, end)) done++;
        lineStart = end + 1;
      }
      length += read;
    }
    this.answered = performance.now();

    const messages = received.toString("utf8", 0, length - 1).split("\n");
    const replies = messages.map((line): Reply => JSON.parse(line)).filter((reply) => reply.id !== undefined);
    expect(new Set(replies.map((reply) => reply.id)).size, count);
    return { replies, milliseconds: this.answered - start };
  }

  private write(bytes: Buffer, from = 0, to = bytes.length): void {
    while (from < to) from += writeSync(this.requests, bytes, from, to - from);
  }
}

const NOTIFICATION = Buffer.from('"method":"notifications/');

function isNotification(start: number, end: number): boolean {
  return received.subarray(start, Math.min(end, start + 64)).includes(NOTIFICATION);
}
